//! The `stdq` command line. The feature `cli-work` has `work`, `swarm` and `push` alone, and `cli`
//! adds the commands for operators.

mod call;
pub(crate) mod config;
mod embedded;
mod flags;
mod help;
mod hint;
mod jobs;
mod output;
mod push;
mod setting;
mod work;

#[cfg(all(feature = "cli", feature = "process"))]
mod bench;
#[cfg(feature = "cli")]
mod check;
#[cfg(feature = "cli")]
mod completions;
#[cfg(feature = "cron")]
mod cron;
#[cfg(feature = "cli")]
mod operate;
#[cfg(feature = "process")]
mod programs;
#[cfg(feature = "cli")]
mod status;
#[cfg(feature = "process")]
mod swarm;
#[cfg(feature = "process")]
mod unheeded;
#[cfg(feature = "web")]
mod web;

use std::process::ExitCode;

use crate::error::{Error, ErrorKind, Result};
use crate::handler::{Handlers, Registry};
use crate::sys::own;
use call::Call;
use flags::Flag;

pub use call::configure_client;
#[cfg(feature = "cron")]
pub use cron::main_with_cron;

/// One subcommand.
struct Command {
    name: &'static str,
    /// What follows the name, other than flags. If it is empty, no other word is accepted.
    words: &'static str,
    /// Its first line is the summary.
    about: &'static str,
    example: &'static str,
    /// Besides `flags::EVERYWHERE`.
    flags: &'static [&'static [Flag]],
    run: fn(Call) -> Result<()>,
}

const COMMANDS: &[&[Command]] = &[
    &[work::COMMAND],
    #[cfg(feature = "process")]
    swarm::COMMANDS,
    &[push::COMMAND],
    #[cfg(feature = "cli")]
    &[status::COMMAND, check::COMMAND],
    #[cfg(feature = "cli")]
    operate::COMMANDS,
    #[cfg(all(feature = "cli", feature = "cron"))]
    cron::command::COMMANDS,
    #[cfg(feature = "web")]
    web::COMMANDS,
    #[cfg(all(feature = "cli", feature = "process"))]
    bench::COMMANDS,
    #[cfg(feature = "cli")]
    &[completions::COMMAND],
];

fn commands() -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().copied().flatten()
}

/// Runs the whole `stdq` command line, with these handlers built in. Return its result from
/// `main` at once: after `work`, jobs that ignored the shutdown have been put back, and their
/// threads must end with the process.
///
/// ```no_run
/// use stdq::{Handlers, Job};
///
/// const GREET: Job<String> = Job::new("GreetJob");
///
/// fn main() -> std::process::ExitCode {
///     stdq::cli::main(Handlers::new(()).on(&GREET, |_, cx, name| Ok(cx.log(format!("hello, {name}")))))
/// }
/// ```
pub fn main<S>(handlers: Handlers<S>) -> ExitCode {
    let Err(error) = run(handlers.registry) else {
        return ExitCode::SUCCESS;
    };
    output::remark(format_args!("{}: {error}", own::program()));
    ExitCode::from(if error.kind() == ErrorKind::Invalid {
        2
    } else {
        1
    })
}

fn run(registry: Registry) -> Result<()> {
    let words = std::env::args_os()
        .skip(1)
        .map(|word| word.into_string().map(|word| &*word.leak()));
    let words = words
        .collect::<Result<_, _>>()
        .map_err(|_| Error::invalid("an argument is not UTF-8"))?;
    match flags::parse(words)? {
        flags::Line::Help(command) => output::print(&command.map_or_else(help::overview, help::of)),
        flags::Line::Version => output::print(&(crate::store::version() + "\n")),
        #[cfg(feature = "cli")]
        flags::Line::Run(given) if given.command.name == check::COMMAND.name => {
            start(given, registry).map_err(check::as_fault)
        }
        flags::Line::Run(given) => start(given, registry),
    }
}

fn start(given: flags::Given, registry: Registry) -> Result<()> {
    #[cfg(feature = "ruby")]
    let given = programs::ruby::set_yaml_apart(given);
    #[cfg(feature = "cli")]
    refuse_yaml(&given)?;
    (given.command.run)(Call::new(given, registry)?)
}

#[cfg(any(feature = "cli", feature = "ruby"))]
fn is_yaml(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let endings = [".yml", ".yaml", ".erb"];
    endings.iter().any(|end| path.ends_with(end))
}

/// Only a command that loads a Ruby app takes Sidekiq's file for `-C`.
#[cfg(feature = "cli")]
fn refuse_yaml(given: &flags::Given) -> Result<()> {
    let path = given.only("config")?.unwrap_or_default();
    if !is_yaml(path) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{path}: `{}` does not read Sidekiq's YAML; leave out -C, and name Redis with --redis or REDIS_URL",
        given.command.name
    )))
}
