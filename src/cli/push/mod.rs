//! `stdq push`

mod file;
mod report;
mod stream;
mod wait;

use std::cell::RefCell;
use std::time::Duration;

use super::Command;
use super::call::Call;
use super::flags::Flag;
use super::output::print;
use super::setting::Setting;
use crate::capabilities::batches::Batch;
use crate::cli::output::remark;
use crate::client::Client;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::job::{Options, Request};
use crate::json::{Raw, Style};
use report::{Outcome, Totals};

const MAX_WARNINGS: usize = 100;

pub(super) const COMMAND: Command = Command {
    name: "push",
    words: "CLASS [JSON_ARRAY] | --file JOBS.jsonl",
    about: "Push a job, or a file of them\n\n\
        It prints the job's jid, or the new batch's id. Each line of a file is an object with \"class\" and\n\
        \"args\", and any other fields, such as \"queue\", \"at\" or \"retry\". The file can also be one array of\n\
        such objects. If one of them is bad, nothing is pushed.",
    example: "push ResizeJob '[\"a.png\", 640]' -q images --in 5m\n\
        push AddJob '[2, 3]' --wait --timeout 30s\n\
        push --file pages.jsonl --batch 'the book' --on-success 'BindJob [7]'",
    flags: &[&[
        Flag::new("queue", "NAME", "the queue (the job's own, or default)").short('q'),
        Flag::new("in", "TIME", "run it after a time such as 90, 5m or 2h"),
        Flag::new(
            "at",
            "TIME",
            "run it at a time such as 2030-01-31T09:30:00Z, or in Unix seconds",
        ),
        Flag::new("front", "", "put it at the front of its queue"),
        Flag::new(
            "file",
            "FILE",
            "push the jobs in a file of JSON, or - for standard input",
        )
        .short('f'),
        Flag::new(
            "stream",
            "",
            "push each line of the file as it arrives, and go on past a bad one",
        ),
        Flag::new(
            "json",
            "",
            "print a line of JSON with each job's jid and outcome",
        ),
        Flag::new(
            "unique-key",
            "KEY",
            "compare a unique job by this, not by its arguments",
        ),
        Flag::new(
            "wait",
            "",
            "print its result once it has succeeded, or fail with its error",
        ),
        Flag::new(
            "timeout",
            "TIME",
            "the longest to wait; the job is not cancelled (no limit)",
        ),
        Flag::new("active-job", "", "wrap it for Ruby to run as an Active Job"),
        Flag::new("batch", "DESCRIPTION", "push the jobs as a new batch"),
        Flag::new(
            "on-complete",
            "'CLASS [ARGS]'",
            "a job to run when the new batch's jobs have all ended",
        ),
        Flag::new(
            "on-success",
            "'CLASS [ARGS]'",
            "a job to run when they have all succeeded",
        ),
        Flag::new(
            "into",
            "BATCH_ID",
            "add the jobs, or the new batch, to an existing batch",
        ),
    ]],
    run,
};

fn run(call: Call) -> Result<()> {
    let client = call.client()?;
    let jobs = Converter {
        call: &call,
        client: &client,
        overrides: Overrides::of(&call)?,
        classes: RefCell::default(),
        warnings: RefCell::default(),
    };
    let (file, batch) = (call.text("file")?, batch(&call)?);
    let (waits, json) = (call.is_on("wait")?, call.is_on("json")?);
    let limit = call.read("timeout", Setting::span)?;
    if limit.is_some() && !waits {
        return Err(Error::invalid(
            "--timeout is the limit on --wait, so give that too",
        ));
    }
    let mut requests = match (file, &call.given.words[..], call.is_on("stream")?) {
        (Some(path), [], true) if !waits && batch.is_none() => {
            return stream::push(&client, path, &jobs, json);
        }
        (.., true) => {
            return Err(Error::invalid(
                "--stream is for --file, with no --wait and no new batch",
            ));
        }
        (Some(path), [], _) => file::read(path, &|job| jobs.convert(job))?,
        (None, [class], _) => vec![jobs.finish(request(&call, class, "[]")?)?],
        (None, [class, args], _) => vec![jobs.finish(request(&call, class, args)?)?],
        _ => {
            return Err(Error::invalid(
                "give a class and one JSON array in quotes, or else --file",
            ));
        }
    };
    if waits {
        if requests.len() != 1 || batch.is_some() {
            return Err(Error::invalid("--wait is for one job, and no new batch"));
        }
        let limit = limit.unwrap_or(Duration::MAX);
        return wait::push_and_wait(&client, requests.remove(0), limit, json);
    }
    let id = batch.as_ref().map(|batch| batch.id().to_owned());
    let pushed = match batch {
        Some(batch) => client.push_batch(batch, requests)?,
        None => client.push_all(requests)?,
    };
    let line = |job| match &id {
        Some(id) => Outcome::of(job).with("batch", id).line(),
        None => Outcome::of(job).line(),
    };
    match (&id, &pushed[..]) {
        _ if json => print(&String::from_iter(pushed.iter().map(line))),
        (Some(id), _) => print(&format!("{id}\n")),
        (_, [only]) if file.is_none() => report::one(only),
        (_, all) => print(&Totals::default().add(all).line()),
    }
}

/// Makes requests that are sure to be valid.
struct Converter<'a> {
    call: &'a Call,
    client: &'a Client,
    overrides: Overrides,
    /// The options of each section of the config file so far, since reading them takes memory for good.
    classes: RefCell<Vec<(String, Options)>>,
    warnings: RefCell<Vec<String>>,
}

impl Converter<'_> {
    fn convert(&self, job: Raw) -> Result<Request> {
        let class: String = job.member("class")?;
        self.finish(Request::from_object(job, &self.options(&class)?)?)
    }

    fn finish(&self, request: Request) -> Result<Request> {
        let request = self.overrides.apply(request);
        // A worker's -q drops the spaces around a name, so no worker could serve one that has them.
        let queue = request.queue_name().trim().to_owned();
        let request = request.queue(queue);
        self.client.encode(request.clone())?;
        let class = request.class();
        let mut given = self.warnings.borrow_mut();
        for path in self.options(class)?.missing_paths(request.raw_args()) {
            let warning = format!("warning: {class}: {path}");
            if given.len() < MAX_WARNINGS && !given.contains(&warning) {
                remark(&warning);
                given.push(warning);
            }
        }
        Ok(request)
    }

    fn options(&self, class: &str) -> Result<Options> {
        let name = self.call.name_for_options(class);
        let mut known = self.classes.borrow_mut();
        if let Some((_, options)) = known.iter().find(|(other, _)| other == name) {
            return Ok(*options);
        }
        let options = self.call.own_options(name)?;
        known.push((name.to_owned(), options));
        Ok(options)
    }
}

/// What flags say about every job, over what its class or its line says.
struct Overrides {
    queue: Option<&'static str>,
    delay: Option<Duration>,
    at: Option<Moment>,
    unique_key: Option<&'static str>,
    batch: Option<&'static str>,
    front: bool,
    active_job: bool,
}

impl Overrides {
    fn of(call: &Call) -> Result<Self> {
        let time = |at: Setting| Moment::parse(at.text).ok_or_else(|| at.expected(Moment::FORMS));
        let overrides = Self {
            queue: call.text("queue")?,
            delay: call.read("in", Setting::span)?,
            at: call.read("at", time)?,
            unique_key: call.text("unique-key")?,
            batch: call.text("into")?,
            front: call.is_on("front")?,
            active_job: call.is_on("active-job")?,
        };
        if overrides.delay.is_some() && overrides.at.is_some() {
            return Err(Error::invalid("give --in or --at, not both"));
        }
        Ok(overrides)
    }

    fn apply(&self, mut request: Request) -> Request {
        if let Some(queue) = self.queue {
            request = request.queue(queue);
        }
        if let Some(span) = self.delay {
            request = request.delay(span);
        }
        if let Some(time) = self.at {
            request = request.at(time.into());
        }
        if let Some(key) = self.unique_key {
            request = request.unique_key(key);
        }
        if let Some(id) = self.batch {
            request = request.batch(id);
        }
        if self.front {
            request = request.front();
        }
        if self.active_job {
            request = request.active_job();
        }
        request
    }
}

pub(super) fn request(call: &Call, class: &str, args: &str) -> Result<Request> {
    let cure = "the arguments must be a JSON array, such as '[\"a.png\", 640]'";
    let args = Raw::new(args).map_err(|error| Error::from(error).within(&cure))?;
    if !args.is_array() {
        return Err(Error::invalid(cure));
    }
    let request = Request::from_parts(class.to_owned().into(), args.rewritten(Style::Compact));
    Ok(request.defaults(&call.options(class)?))
}

fn batch(call: &Call) -> Result<Option<Batch>> {
    let description = call.text("batch")?;
    let on_complete = callback(call, "on-complete")?;
    let on_success = callback(call, "on-success")?;
    if description.is_none() && on_complete.is_none() && on_success.is_none() {
        return Ok(None);
    }
    let mut batch = Batch::new(description.unwrap_or_default());
    batch.on_complete = on_complete;
    batch.on_success = on_success;
    if let Some(parent) = call.text("into")? {
        batch = batch.inside(parent);
    }
    Ok(Some(batch))
}

fn callback(call: &Call, flag: &str) -> Result<Option<Request>> {
    let Some(text) = call.text(flag)?.map(str::trim) else {
        return Ok(None);
    };
    let (class, args) = text.split_once(' ').unwrap_or((text, "[]"));
    request(call, class, args).map(Some)
}
