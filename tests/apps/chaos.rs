//! A worker whose jobs write what they do to the file `journal`, which outlives a SIGKILL. All
//! workers append to the same file, so its order is the order in which things happened.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{self, ExitCode};
use std::thread::sleep;
use std::time::Duration;

use stdq::{Context, Handlers, Job, JobResult, Limit, Unique};

/// Every job's argument is its id.
const fn job(class: &'static str) -> Job<u32> {
    Job::new(class).backoff(|_| Duration::from_millis(50))
}

pub(crate) const QUICK: Job<u32> = job("QuickJob");
pub(crate) const SLOW: Job<u32> = job("SlowJob").queue("slow");
/// Fails once.
pub(crate) const FLAKY: Job<u32> = job("FlakyJob");
pub(crate) const DOOMED: Job<u32> = job("DoomedJob").retries(1);
pub(crate) const UNIQUE: Job<u32> =
    job("UniqueJob").unique(Unique::until_done(Duration::from_secs(3600)));
/// Two at once, in different workers.
pub(crate) const LIMITED: Job<u32> = job("LimitedJob")
    .limit(Limit::concurrent(2))
    .limit(Limit::per_process(1));
/// Takes `STEPS` steps, and saves a cursor after each.
pub(crate) const RESUMABLE: Job<u32> = job("ResumableJob").queue("slow");
pub(crate) const STEPS: u32 = 4;
/// Its arguments are an id and a key. Every fourth fails once.
pub(crate) const ORDERED: Job<(u32, u32)> = Job::new("OrderedJob")
    .backoff(|_| Duration::from_millis(50))
    .ordered_by("1");
/// Fails once. Each attempt has its number for a result, and a follow-up.
pub(crate) const PARENT: Job<u32> = job("ParentJob").keep(Duration::from_secs(86_400));
/// Its arguments are its parent's id and attempt. No worker runs it.
const FOLLOW_UP: Job<(u32, u32)> = Job::new("FollowUpJob").queue("follow-ups");
/// The config file has it forked, so that other tests' workers have no template.
pub(crate) const FORK: Job<u32> = job("ForkJob");

/// These two come from another client. Their arguments are an id and a key.
pub(crate) const FOREIGN_ORDERED: Job<(u32, u32)> = Job::new("ForeignOrderedJob")
    .backoff(|_| Duration::from_millis(50))
    .ordered_by("1");
pub(crate) const FOREIGN_UNIQUE: Job<(u32, u32)> = Job::new("ForeignUniqueJob")
    .backoff(|_| Duration::from_millis(50))
    .unique(Unique::until_done(Duration::from_secs(3600)).by("1"));

/// Runs until the file `gate` exists.
pub(crate) const GATED: Job<u32> = job("GatedJob");
/// Their arguments are an id and a key. Each runs until the file `gate-ID` exists.
pub(crate) const STEERED: [Job<(u32, u32)>; 3] = [
    Job::new("FirstSteeredJob"),
    Job::new("SecondSteeredJob"),
    Job::new("ThirdSteeredJob"),
];
/// Fails as many milliseconds after `gate` appears as its id says.
pub(crate) const FAILS_LATE: Job<u32> = Job::new("FailsLateJob");
pub(crate) const ABORT: Job<u32> = job("AbortJob");

/// Which run of a job it is. Only a shutdown repeats one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Run {
    pub attempt: u32,
    /// How often the job was recovered in this attempt.
    pub recoveries: u32,
}

pub(crate) struct Journal(File);

impl Journal {
    pub(crate) fn open(folder: &Path) -> Self {
        Self(
            File::options()
                .create(true)
                .append(true)
                .open(folder.join("journal"))
                .unwrap(),
        )
    }

    pub(crate) fn write(&self, event: &str, id: u32, run: Run) {
        let Run {
            attempt,
            recoveries,
        } = run;
        let line = format!("\n{event} {id} {attempt} {recoveries} {} .", process::id());
        (&self.0).write_all(line.as_bytes()).unwrap();
    }

    fn note(&self, cx: &Context, event: &str, id: u32) -> JobResult {
        let recoveries = cx
            .get("stdq_recoveries")
            .map_or(Ok(0), |count| count.to())?;
        let attempt = cx.attempt();
        self.write(
            event,
            id,
            Run {
                attempt,
                recoveries,
            },
        );
        Ok(())
    }
}

fn quick(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    journal.note(cx, "done", id)
}

fn slow(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    journal.note(cx, "began", id)?;
    sleep(Duration::from_millis(u64::from(id % 20)));
    journal.note(cx, "done", id)
}

fn fail(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    journal.note(cx, "failed", id)?;
    Err("it broke".into())
}

fn flaky(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    if cx.attempt() == 1 {
        fail(journal, cx, id)
    } else {
        quick(journal, cx, id)
    }
}

fn ordered(journal: &Journal, cx: &Context, (id, _key): (u32, u32)) -> JobResult {
    if id.is_multiple_of(4) {
        flaky(journal, cx, id)
    } else {
        slow(journal, cx, id)
    }
}

fn parent(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    cx.set_result(cx.attempt())?;
    cx.then(FOLLOW_UP.with((id, cx.attempt())))?;
    flaky(journal, cx, id)
}

fn resumable(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    for step in cx.cursor()?.unwrap_or(0)..STEPS {
        journal.note(cx, &format!("step{step}"), id)?;
        sleep(Duration::from_millis(5));
        cx.save_cursor(step + 1)?;
        journal.note(cx, &format!("saved{step}"), id)?;
        cx.checkpoint()?;
    }
    journal.note(cx, "done", id)
}

fn gated(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    run_until(journal, cx, id, "gate")
}

fn steered(journal: &Journal, cx: &Context, (id, _key): (u32, u32)) -> JobResult {
    run_until(journal, cx, id, &format!("gate-{id}"))
}

fn run_until(journal: &Journal, cx: &Context, id: u32, gate: &str) -> JobResult {
    journal.note(cx, "began", id)?;
    while !Path::new(gate).exists() {
        sleep(Duration::from_millis(2));
    }
    journal.note(cx, "done", id)
}

fn fails_late(journal: &Journal, cx: &Context, id: u32) -> JobResult {
    gated(journal, cx, id)?;
    sleep(Duration::from_millis(id.into()));
    fail(journal, cx, id)
}

fn main() -> ExitCode {
    let handlers = Handlers::lazy(|| Ok(Journal::open(".".as_ref())))
        .on(&QUICK, quick)
        .on(&SLOW, slow)
        .on(&FLAKY, flaky)
        .on(&ORDERED, ordered)
        .on(&FOREIGN_ORDERED, ordered)
        .on(&FOREIGN_UNIQUE, ordered)
        .on(&PARENT, parent)
        .on(&DOOMED, fail)
        .on(&UNIQUE, slow)
        .on(&LIMITED, slow)
        .on(&RESUMABLE, resumable)
        .on(&FORK, slow)
        .on(&GATED, gated)
        .on(&STEERED[0], steered)
        .on(&STEERED[1], steered)
        .on(&STEERED[2], steered)
        .on(&FAILS_LATE, fails_late)
        .on(&ABORT, |_, _, _| process::abort());
    stdq::cli::main(handlers)
}
