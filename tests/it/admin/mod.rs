//! Operating: the `admin` API, and the commands on top of it.

mod bulk;
mod check;
mod commands;
mod completions;
mod config;
mod holdings;
mod listing;
mod logs;
mod ordered;
mod reordering;
mod resque;
mod secrets;
mod top;
mod tutorial;
mod waiting;
mod workers;

use stdq::admin::{Admin, Filter, Place};
use stdq::json::Value;
use stdq::{Client, Format};

use crate::support::{Finished, Redis, stdq};

fn admin(redis: &Redis, format: Format) -> Admin {
    Admin::new(client(redis, format))
}

fn client(redis: &Redis, format: Format) -> Client {
    Client::builder()
        .url(redis.url())
        .format(format)
        .build()
        .unwrap()
}

fn default_queue() -> Place {
    Place::Queue("default".into())
}

/// Runs `stdq` with these words, which must have no spaces of their own.
fn attempt(redis: &Redis, line: &str) -> Finished {
    Finished::run(&mut stdq(redis, &Vec::from_iter(line.split(' '))))
}

#[track_caller]
fn run(redis: &Redis, line: &str) -> String {
    attempt(redis, line).success()
}

#[track_caller]
fn json_lines(redis: &Redis, line: &str) -> Vec<Value> {
    run(redis, &format!("{line} --json"))
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

/// The first argument of each match.
#[track_caller]
fn numbers(admin: &Admin, place: &Place, filter: &Filter) -> Vec<u32> {
    admin
        .list(place, filter)
        .unwrap()
        .iter()
        .map(|job| job.get("args").unwrap()[0].to().unwrap())
        .collect()
}

fn payload(class: &str, number: usize) -> String {
    format!(r#"{{"class":"{class}","args":[{number}],"queue":"default","jid":"{number:024x}"}}"#)
}

/// The queue `default`, as Ruby's producers and workers use it.
struct List<'a> {
    redis: &'a Redis,
    key: &'static str,
    back: &'static str,
    front: &'static str,
}

impl<'a> List<'a> {
    fn of(redis: &'a Redis, format: Format) -> Self {
        match format {
            Format::Resque => Self {
                redis,
                key: "resque:queue:default",
                back: "R",
                front: "L",
            },
            _ => Self {
                redis,
                key: "queue:default",
                back: "L",
                front: "R",
            },
        }
    }

    fn push(&self, payloads: &[String]) {
        self.add(self.back, payloads);
    }

    fn put_back(&self, payloads: &[String]) {
        self.add(self.front, payloads);
    }

    fn add(&self, end: &str, payloads: &[String]) {
        if !payloads.is_empty() {
            self.redis
                .call(&[&[format!("{end}PUSH"), self.key.to_owned()], payloads].concat());
        }
    }

    fn pop(&self, count: usize) -> Vec<String> {
        let popped =
            self.redis
                .call(&[&*format!("{}POP", self.front), self.key, &count.to_string()]);
        popped.to::<Option<_>>().unwrap().unwrap_or_default()
    }

    /// In the order that they run.
    fn jobs(&self) -> Vec<String> {
        let items = self.redis.items(self.key).into_iter();
        if self.front == "L" {
            items.collect()
        } else {
            items.rev().collect()
        }
    }
}

/// A seeded source of numbers below a bound.
fn dice(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    }
}
