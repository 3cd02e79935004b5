//! Running a Sidekiq or Resque app as a runner.
//!
//! The adapter is the Ruby beside this file, which is passed to the app's own `ruby`. It loads the
//! app and its gem, and reports their settings. The gem then runs each job, and the adapter answers
//! with what the gem decided. Only the worker moves the job.

mod template;

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::sync::Mutex;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::job::Format;
use crate::json::{self, Object, Value};
use crate::process::runner::{Launched, Launcher};
use crate::process::{Program, ending};
use crate::sys::launch::Launch;
use crate::util::embed::stripped;
use crate::util::threads::lock;
use template::Template;

/// Each file's name in backtraces, and its text.
macro_rules! sources {
    ($($name:literal),*) => {
        &[$(concat!("stdq/", $name), stripped!(include_str!($name), "#")),*]
    };
}

const COMMON: &[&str] = sources!("adapter.rb", "address.rb", "fork.rb");
const SIDEKIQ: &[&str] = sources!(
    "sidekiq/app.rb",
    "sidekiq/classes.rb",
    "sidekiq/desk.rb",
    "sidekiq/fetchers.rb",
    "sidekiq/hand.rb",
    "sidekiq/jobs.rb",
    "sidekiq/outbox.rb",
    "sidekiq/patches.rb",
    "sidekiq/questions.rb"
);
const RESQUE: &[&str] = sources!("resque.rb");
/// The last three arguments are for `Stdq.main`.
const LOADER: &str = "ARGV.shift(ARGV.size - 3).each_slice(2) { |name, text| eval(text, TOPLEVEL_BINDING, name) }; Stdq.main";

crate::json_struct! {
    /// How the app would have had Sidekiq or Resque run. Times are in seconds.
    pub(crate) struct AppSettings {
        pub capsules: Vec<Capsule>,
        pub timeout: Option<f64>,
        /// How long a job then has to stop.
        pub shutdown_grace: f64,
        pub tag: Option<String>,
        pub labels: Vec<String>,
        pub log_level: Option<String>,
        pub logs_json: bool,
        pub max_retries: Option<u32>,
        /// These two are there only if the app has set them.
        pub dead_max_jobs: Option<u32>,
        pub dead_max_age: Option<f64>,
        pub connection: Connection,
        /// The options that classes declare, as the JSON of a config file's `jobs`.
        pub classes: String,
        /// What would not be honoured, though jobs can run.
        pub faults: Vec<String>,
        /// A gem that frees the lock of any job that it cannot find in Sidekiq's own keys.
        pub lock_reaper: Option<String>,
        pub has_startup_hooks: bool,
        pub has_client_middleware: bool,
    }
}

crate::json_struct! {
    pub(crate) struct Capsule {
        pub name: String,
        pub threads: usize,
        /// Each name and weight. It is empty if the app has no say.
        pub queues: Vec<(String, u32)>,
    }
}

crate::json_struct! {
    /// The app's Redis.
    pub(crate) struct Connection {
        /// Values for the flags that name one.
        pub flags: Object,
        /// The contents of the files for more such flags.
        pub pems: Object,
        pub login: Option<(String, String)>,
        /// A setting that the worker cannot follow.
        pub refusal: Option<String>,
    }
}

pub(crate) struct App {
    /// The first Ruby also reports the app's settings.
    first: Program,
    later: Program,
    /// With several processes, one Ruby loads the app and the others are its forks.
    uses_template: bool,
    /// The first Ruby, until it is put to use.
    loaded: Mutex<Option<Launched>>,
    /// The first that runs jobs, likewise.
    started: Mutex<Option<Launched>>,
    template: Mutex<Option<Template>>,
}

impl App {
    /// Starts nothing. `options` are for `Stdq.main` in adapter.rb.
    pub(crate) fn new(
        format: Format,
        options: &Value,
        processes: usize,
        variables: Vec<(&'static str, &'static str)>,
    ) -> Result<Self> {
        let gem = match format {
            Format::Sidekiq => SIDEKIQ,
            Format::Resque => RESQUE,
        };
        let options = options.to_string();
        let uses_template = processes > 1;
        let role = if uses_template { "template" } else { "serve" };
        let program = |report| {
            let words = [
                &["ruby", "-e", LOADER, "--"][..],
                COMMON,
                gem,
                &[&options, role, report],
            ];
            Program::new(Launch {
                words: words.concat().into_iter().map(String::from).collect(),
                variables: variables.clone(),
            })
            .map_err(|_| Error::invalid("a Ruby app needs ruby on PATH"))
        };
        Ok(Self {
            first: program("report")?,
            later: program("")?,
            uses_template,
            loaded: Mutex::default(),
            started: Mutex::default(),
            template: Mutex::default(),
        })
    }

    /// Loads the app. It starts no thread, so that the worker can still fork.
    pub(crate) fn load(&self) -> Result<AppSettings> {
        let cannot = |cause: io::Error| Error::cannot("load the app", &cause);
        let mut ruby = self.first.launch().map_err(cannot)?;
        let report = read_report(&mut ruby, "loaded ").map_err(cannot)?;
        *lock(&self.loaded) = Some(ruby);
        parse_report(&report)
    }

    /// Starts a loaded app. Its start-up hooks may have changed its settings.
    pub(crate) fn start(&self) -> Result<AppSettings> {
        let cannot = |cause: io::Error| Error::cannot("start the app", &cause);
        let mut ruby = self.launch().map_err(cannot)?;
        let report = read_report(&mut ruby, "started ").map_err(cannot)?;
        *lock(&self.started) = Some(ruby);
        parse_report(&report)
    }

    fn next_ruby(&self) -> io::Result<Launched> {
        let Some(mut ruby) = lock(&self.loaded).take() else {
            return self.later.launch();
        };
        // It has waited for this since it loaded.
        ruby.channels.input.write_all(b" ")?;
        Ok(ruby)
    }
}

impl Launcher for App {
    fn launch(&self) -> io::Result<Launched> {
        if let Some(ruby) = lock(&self.started).take() {
            return Ok(ruby);
        }
        if !self.uses_template {
            return self.next_ruby();
        }
        let mut slot = lock(&self.template);
        slot.take_if(Template::has_ended);
        let template = match slot.take() {
            Some(template) => template,
            None => Template::new(self.next_ruby()?),
        };
        slot.insert(template).fork()
    }
}

fn parse_report(report: &str) -> Result<AppSettings> {
    json::parse(report).map_err(|error| Error::from(error).within(&"the app's settings"))
}

/// Ruby writes nothing after it until it is sent something.
fn read_report(ruby: &mut Launched, prefix: &str) -> io::Result<String> {
    const CHECK_INTERVAL: Duration = Duration::from_millis(20);
    let answers = &ruby.channels.answers;
    answers.set_read_timeout(Some(CHECK_INTERVAL))?;
    let mut reader = BufReader::new(answers);
    let mut report = Vec::new();
    while !report.ends_with(b"\n") {
        if let Some(status) = ruby.handle.end() {
            return Err(io::Error::other(format!("Ruby {}", ending(status))));
        }
        match reader.read_until(b'\n', &mut report) {
            Ok(0) => std::thread::sleep(CHECK_INTERVAL),
            Err(cause) if cause.kind() != ErrorKind::WouldBlock => return Err(cause),
            _ => {}
        }
    }
    let report = String::from_utf8(report).map_err(io::Error::other)?;
    Ok(report.strip_prefix(prefix).unwrap_or(&report).to_owned())
}
