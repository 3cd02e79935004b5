//! The `stdq` binary, whose jobs are commands.

fn main() -> std::process::ExitCode {
    stdq::cli::main(stdq::Handlers::new(()))
}
