//! The least program that runs a job, by which `run` weighs each Cargo feature.

use stdq::{Handlers, Job, json::Value};

const NOTHING: Job<Vec<Value>> = Job::new("BenchJob").queue("bench");

fn main() -> std::process::ExitCode {
    stdq::cli::main(Handlers::new(()).on(&NOTHING, |_, _, _| Ok(())))
}
