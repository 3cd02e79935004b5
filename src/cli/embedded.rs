//! A worker inside a program with a `main` of its own, set up as `stdq work` would be.

use std::path::Path;

use super::call::Call;
use super::flags::Given;
use super::work::{self, Purpose};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::handler::Handlers;
use crate::worker::Worker;

impl Worker {
    /// A worker with all that `stdq work` takes from the environment and from its config file: the
    /// one that `STDQ_CONFIG` names, or else `stdq.json` if there is one. It reads no command line
    /// and takes no signal. Its other methods override the file, or add to its queues and schedules.
    ///
    /// The file's text is never freed, so call it once.
    ///
    /// ```no_run
    /// use stdq::{Handlers, Job, Worker};
    ///
    /// const GREET: Job<String> = Job::new("GreetJob");
    ///
    /// let worker = Worker::from_config(Handlers::new(()).on(&GREET, |_, cx, name| Ok(cx.log(name))))?;
    /// worker.client().push(GREET.with("world".into()))?;
    /// worker.start()?.stop()?;
    /// # Ok::<(), stdq::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a setting is wrong. The error gives its line.
    pub fn from_config<S>(handlers: Handlers<S>) -> Result<Self> {
        configured(handlers, Vec::new())
    }

    /// The same with this file, which must exist.
    ///
    /// # Errors
    /// If it cannot be read, or a setting is wrong.
    pub fn from_config_file<S>(path: impl AsRef<Path>, handlers: Handlers<S>) -> Result<Self> {
        let path = path.as_ref().to_str();
        let path = path.ok_or_else(|| Error::invalid("the config file's path is not UTF-8"))?;
        configured(handlers, vec![("config", path.to_owned().leak())])
    }

    /// Its client, whose pushes reach the Redis and the namespace that it reads.
    pub fn client(&self) -> &Client {
        &self.client
    }
}

fn configured<S>(
    handlers: Handlers<S>,
    flags: Vec<(&'static str, &'static str)>,
) -> Result<Worker> {
    let given = Given {
        command: &work::COMMAND,
        flags,
        words: Vec::new(),
    };
    work::assemble(Call::new(given, handlers.registry)?, Purpose::Embed)
}
