//! A program with Rust handlers behind the stdq command line, for tests that need a process.

use std::process::ExitCode;
use std::time::Duration;
use std::{path::Path, thread};

use stdq::cron::Schedule;
use stdq::json::Value;
use stdq::{Context, Failure, Handlers, Job, JobResult};

/// Logs its arguments.
const ECHO: Job<Vec<Value>> = Job::new("EchoJob");
/// Pushes an `EchoJob` with a client of its own.
const RELAY: Job<()> = Job::new("RelayJob");
const FAIL: Job<Vec<Value>> = Job::new("FailJob");
/// Runs until a file exists, and leaves at a checkpoint.
const POLITE: Job<String> = Job::new("PoliteJob");
/// Runs until a file exists, come what may.
const STUBBORN: Job<String> = Job::new("StubbornJob");
/// Counts from its cursor. At the given step it waits for a file.
const COUNT: Job<(u32, u32, String)> = Job::new("CountJob");

fn await_file(path: &str, meanwhile: impl Fn() -> JobResult) -> JobResult {
    while !Path::new(path).exists() {
        meanwhile()?;
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn echo(_: &(), cx: &Context, args: Vec<Value>) -> JobResult {
    cx.log(format!("echo {}", Value::Array(args)));
    Ok(())
}

fn count(_: &(), cx: &Context, (end, gate, path): (u32, u32, String)) -> JobResult {
    for step in cx.cursor()?.unwrap_or(0)..end {
        cx.log(format!("step {step}"));
        if step == gate {
            await_file(&path, || Ok(cx.checkpoint()?))?;
        }
        cx.save_cursor(step + 1)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    if std::env::var_os("PRODUCE").is_some() {
        let client = stdq::Client::from_env();
        return match client.and_then(|client| client.push(ECHO.with(Vec::new()))) {
            Ok(_) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("{error}");
                ExitCode::FAILURE
            }
        };
    }
    stdq::cli::configure_client(|client| match std::env::var("TENANT") {
        Ok(tenant) => client.middleware(move |job| Some(job.field("tenant", &tenant))),
        Err(_) => client,
    });
    let handlers = Handlers::lazy(|| {
        std::env::var("BROKEN_STATE").map_or(Ok(()), |why| Err(Failure::retry(why)))
    })
    .on(&ECHO, echo)
    .on(&FAIL, |_, _, _| Err("it broke".into()))
    .on(&POLITE, |_, cx, path| {
        await_file(&path, || Ok(cx.checkpoint()?))
    })
    .on(&STUBBORN, |_, _, path| await_file(&path, || Ok(())))
    .on(&COUNT, count)
    .on(&RELAY, |_, _, ()| {
        Ok(stdq::Client::from_env()?
            .push(ECHO.with(Vec::new()))
            .map(drop)?)
    });
    let built_in =
        |expression: String| Schedule::new("echo", &expression, ECHO.with(Vec::new())).unwrap();
    stdq::cli::main_with_cron(handlers, std::env::var("ECHO_AT").map(built_in))
}
