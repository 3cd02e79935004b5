//! Ruby apps under `-r`. They run on whichever Ruby and gems `PATH` and `RUBYLIB` lead to.

mod connections;
mod lifecycle;
mod options;
mod plugins;
mod rails;
mod resque;
mod sidekiq;

use std::process::Command;

use stdq::json::Value;

use crate::process::{await_end, await_number, stop};
use crate::support::{Finished, Program, Redis, beside, ruby, stdq, wait_until};

/// What each small app begins with. What happens in it is noted in the list "events".
const PRELUDE: &str = r#"
require "sidekiq"
Redis.silence_deprecations = true if defined?(Redis) && Redis.respond_to?(:silence_deprecations=)
def note(*words) = Sidekiq.redis { |redis| redis.rpush("events", words.join(" ")) }
def await(file) = (sleep 0.01 until File.exist?(file))
def settings = Sidekiq::VERSION >= "7" ? Sidekiq.default_configuration : (Sidekiq::VERSION >= "6.5" ? Sidekiq : Sidekiq.options)
def use_fetcher(type) = Sidekiq::VERSION >= "7" ? settings[:fetch_class] = type : settings[:fetch] = type.new
def server(&block) = Sidekiq.configure_server(&block)
class Base; include Sidekiq::Worker; end
class Note < Base; def perform(*words) = note(*words); end
"#;

/// Writes app.rb, and runs a script with that loaded.
fn set_up(redis: &Redis, app: &str, script: &str) {
    redis.folder.write("app.rb", [PRELUDE, app].concat());
    ruby(redis, &format!("require './app'\n{script}"));
}

/// A command of stdq's, for app.rb.
fn for_app(redis: &Redis, command: &str, flags: &[&str]) -> Command {
    let mut command = stdq(redis, &[command, "-r", "./app.rb"]);
    command.args(flags);
    command
}

fn start(redis: &Redis, flags: &[&str]) -> Program {
    Program::start(&mut for_app(redis, "work", flags))
}

#[track_caller]
fn drain(redis: &Redis, flags: &[&str]) -> String {
    Finished::run(for_app(redis, "work", flags).arg("--until-empty")).success()
}

/// Has a test pass under Sidekiq itself, and then under stdq. It is given a way to start the worker.
fn under_both(test: impl Fn(&Redis, &dyn Fn(&[&str]) -> Program)) {
    let theirs = Redis::start();
    test(&theirs, &|flags| {
        Program::start(beside(&theirs, "sidekiq".as_ref(), &["-r", "./app.rb"]).args(flags))
    });
    let ours = Redis::start();
    test(&ours, &|flags| start(&ours, flags));
}

#[track_caller]
fn await_events(redis: &Redis, count: usize) -> Vec<String> {
    wait_until("the app's events", || redis.items("events").len() >= count);
    redis.items("events")
}

fn source(path: &str) -> String {
    format!("{}/tests/apps/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Each job as text, in order, with the fields that differ from run to run reduced to their presence.
fn comparable(jobs: Vec<Value>, varying: &[&str]) -> Vec<String> {
    let describe = |job: &Value| {
        let fields = job.as_object().unwrap().iter();
        let describe_field = |(name, value)| match varying.contains(&name) {
            true => String::from(name),
            false => format!("{name}={value}"),
        };
        sorted(fields.map(describe_field).collect()).join(" ")
    };
    sorted(jobs.iter().map(describe).collect())
}

fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}
