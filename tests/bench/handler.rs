//! The jobs of the programs that `run` weighs, and the ping by which `stdq bench` times them.

use std::time::Duration;
use std::{fs, thread};

use stdq::json::Value;
use stdq::{Handlers, Job};

const NOTHING: Job<Vec<Value>> = Job::new("BenchJob").queue("bench");
const SLOW: Job<String> = Job::new("BenchSlow").queue("bench");
const PING: Job<String> = Job::new("BenchPing").queue("bench");

pub fn handlers() -> Handlers<()> {
    Handlers::new(())
        .on(&NOTHING, |_, _, _| Ok(()))
        .on(&SLOW, |_, _, _text| {
            Ok(thread::sleep(Duration::from_millis(200)))
        })
        .on(&PING, |_, _, path| Ok(fs::write(path, ".")?))
}
