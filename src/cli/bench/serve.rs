//! This build as a contender. `bench serve:WAY` is a worker with the benchmark's jobs, and
//! `serve:once` and `serve:loop` are the commands that such a worker runs.

use std::fmt::Display;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;
use std::{env, thread};

use super::Call;
use super::load::{Load, arguments};
use crate::cli::config::Node;
use crate::cli::work;
use crate::error::{Error, Result};
use crate::handler::{Body, Handler, Handlers};
use crate::job::{Args, Format, JobResult, Options, Request};
use crate::json::{Raw, ToJson, Value};
use crate::store::Queue;
use crate::store::bench::QUEUE;

pub(super) const PREFIX: &str = "serve:";
pub(super) const WAYS: [&str; 4] = ["thread", "fork", "command", "persistent"];

pub(super) const NOTHING: &str = "BenchJob";
pub(super) const SLEEP: &str = "BenchSleep";
pub(super) const PING: &str = "BenchPing";

/// Starts this build as a worker that runs its jobs in this way.
pub(super) fn command_line(program: String, way: &str, call: &Call) -> Result<Vec<String>> {
    let mut line = vec![program, "bench".into(), [PREFIX, way].concat()];
    for name in [
        "concurrency",
        "tokens",
        "prefetch",
        "log-level",
        "log-format",
        "queues",
        "format",
        "namespace",
    ] {
        if let Some(value) = call.text(name)? {
            line.push(["--", name, "=", value].concat());
        }
    }
    line.extend(
        call.all("load")?
            .iter()
            .map(|it| ["--load=", it.text].concat()),
    );
    Ok(line)
}

pub(super) fn run(role: &str, call: Call, queues: &[String]) -> Result<()> {
    let program = format!("/proc/{}/exe", std::process::id()).to_json();
    let command = |role, lives_on| {
        format!(r#""command":[{program},"bench","{PREFIX}{role}"],"persistent":{lives_on}"#)
    };
    let way = match role {
        "thread" => r#""isolate":false"#.into(),
        "fork" => r#""isolate":true"#.into(),
        "command" => command("once", "false"),
        "persistent" => command("loop", "true"),
        "once" | "loop" => return answer(role == "loop"),
        _ => {
            return Err(Error::invalid(format!(
                "there is no way to run a job called {role}"
            )));
        }
    };
    work(call, &way, queues)
}

/// `way` is what the config file would say of how each job runs.
fn work(mut call: Call, way: &str, queues: &[String]) -> Result<()> {
    let classes = [&[NOTHING, SLEEP, PING][..], &Load::ALL.map(Load::name)].concat();
    let (asked, format) = (super::loads(&call)?, call.client()?.format());
    let is_served = |load: &Load| match load {
        // An ordered class has every fetch search for it.
        Load::AdmittedOrdered => asked.contains(load),
        _ => format == Format::Sidekiq,
    };
    let section = |class: &&str| match Load::named(class).filter(is_served).and_then(Load::option) {
        Some(option) => format!(r#""{class}":{{{way},{option}}}"#),
        None => format!(r#""{class}":{{{way}}}"#),
    };
    let sections: Vec<_> = classes.iter().map(section).collect();
    let config = format!(r#"{{"jobs":{{{}}}}}"#, sections.join(","));
    call.config = Node::parse("bench", config.leak())?;
    call.registry = Handlers::new(()).registry;
    // A command, if the section has one, takes the place of these.
    for class in classes {
        let body = Body::Function(Box::new(move |_, cx| {
            if let Some(request) = follow_up(class) {
                cx.then(request)?;
            }
            perform(class, cx.payload.args())
        }));
        call.registry.add(Handler {
            class,
            options: Options::DEFAULT,
            body,
        });
    }
    let mut worker = work::worker(call)?;
    worker.settings.queues.clear();
    for name in queues {
        worker.settings.queues.push(Queue {
            name: name[..].into(),
            weight: 0,
        });
    }
    worker.start()?.wait()
}

/// Runs the jobs that come on standard input.
fn answer(is_persistent: bool) -> Result<()> {
    let cannot = |cause: &dyn Display| Error::cannot("run the job", cause);
    let mut answers = open("/proc/self/fd/3").map_err(|why| cannot(&why))?;
    for line in io::stdin().lock().lines().map_while(io::Result::ok) {
        let input = Raw::new(&line)?;
        let (class, args) = if is_persistent {
            (
                input.member("class")?,
                input.get("args").unwrap_or(Raw::NULL),
            )
        } else {
            (env::var("STDQ_CLASS").unwrap_or_default(), input)
        };
        let mut text = String::new();
        if let Some(request) = follow_up(&class) {
            text = format!("push {}\n", request.to_json());
        }
        match perform(&class, args) {
            Ok(()) => text.push_str("ok\n"),
            Err(failure) => text.push_str(&format!("retry {failure}\n")),
        }
        answers
            .write_all(text.as_bytes())
            .map_err(|why| cannot(&why))?;
    }
    Ok(())
}

/// It goes behind the load, so only its push is timed.
fn follow_up(class: &str) -> Option<Request> {
    let request = || Request::new(NOTHING, arguments("string", 0, "box")).queue(QUEUE);
    (class == Load::FollowUp.name()).then(request)
}

fn perform(class: &str, args: Raw) -> JobResult {
    match class {
        PING => open(&String::from_args(args)?)?.write_all(b".")?,
        SLEEP => thread::sleep(Duration::from_millis(u64::from_args(args)?)),
        // A real handler would at least read its arguments.
        NOTHING => drop(black_box(<(String, u64, Value)>::from_args(args)?)),
        _ => {
            let (text, ..) = black_box(<(String, u64, Value)>::from_args(args)?);
            if text.starts_with('/') {
                open(&text)?.write_all(b".")?;
            }
            if class == Load::Failing.name() {
                return Err("it always fails".into());
            }
        }
    }
    Ok(())
}

/// A ping's path comes from Redis, so it may name nothing but a pipe.
fn open(path: &str) -> io::Result<File> {
    let is_pipe = fs::metadata(path)?.file_type().is_fifo();
    if is_pipe {
        File::options().write(true).open(path)
    } else {
        Err(io::Error::other("it is not a pipe"))
    }
}
