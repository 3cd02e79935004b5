//! Applying a job's options when its client has not. The fetch stops at such a job, and the thread
//! that synced then admits the jobs at the front of that queue. While admissions follow each other
//! closely, each reads the jobs for the next, which is then prepared as Redis serves the fetches.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::Shared;
use crate::capabilities::Admission::{BeforeItIsFetched, BeforeItRuns};
use crate::capabilities::marks_needed;
use crate::error::{Error, Result, catching_panics};
use crate::handler::{ANY_CLASS, Registry};
use crate::job::Payload;
use crate::log::{LogLevel, Subject};
use crate::redis::Connection;
use crate::store::{ADMITTERS_TURN, Admission, AdmissionPlan, Admitting, Decision, Picked, Screen};
use crate::util::threads::lock;

/// A handler for `"*"` can meet any number of classes. Each screen costs Redis a search of each job.
const MAX_SCREENS: usize = 64;
const AFTER_AN_ERROR: Duration = Duration::from_millis(50);
const WHILE_ANOTHER_ADMITS: Duration = Duration::from_millis(2);

pub(super) struct Admitter {
    screens: Mutex<Arc<[Screen]>>,
    /// Held while a thread admits.
    turn: Mutex<Turn>,
    rounds: AtomicU64,
}

#[derive(Default)]
struct Turn {
    last_admission: Option<Instant>,
    prepared: Option<Prepared>,
}

impl Turn {
    fn is_busy(&self) -> bool {
        self.last_admission
            .is_some_and(|time| time.elapsed() < ADMITTERS_TURN)
    }
}

struct Prepared {
    queue: Arc<str>,
    jobs: Vec<(Picked, Decision)>,
    call: Admitting,
}

/// The jobs that are next to be admitted from a queue.
pub(super) struct ReadAhead(Arc<str>, Vec<Picked>);

impl Admitter {
    /// A class is screened only once a worker has met one of its jobs without a mark, and only in that
    /// queue, unless fetching even one such job would do harm.
    pub(super) fn new(registry: &Registry) -> Self {
        let mut screens = Vec::new();
        for handler in &registry.handlers {
            let class = Some(handler.class).filter(|class| *class != ANY_CLASS);
            let marks = marks_needed(&handler.options, BeforeItIsFetched);
            screens.extend(marks.map(|mark| Screen::new(None, class, mark)));
        }
        Self {
            screens: Mutex::new(screens.into()),
            turn: Mutex::default(),
            rounds: AtomicU64::new(0),
        }
    }

    pub(super) fn screens(&self) -> Arc<[Screen]> {
        lock(&self.screens).clone()
    }

    pub(super) fn screen(&self, queue: &Arc<str>, class: &str, mark: &str) {
        let mut screens = lock(&self.screens);
        let class = Some(class).filter(|it| *it != ANY_CLASS && screens.len() < MAX_SCREENS);
        let screen = Screen::new(Some(queue.clone()), class, mark);
        if !screens.contains(&screen) && !screens.contains(&Screen::new(None, class, mark)) {
            *screens = screens.iter().cloned().chain([screen]).collect();
        }
    }

    /// It changes with each admission.
    pub(super) fn round(&self) -> u64 {
        self.rounds.load(Relaxed)
    }
}

impl Shared {
    /// `round` is from before the fetch that stopped. If another thread has admitted since, the next
    /// fetch will get further.
    #[inline(never)]
    pub(super) fn admit(&self, queue: &Arc<str>, round: u64) -> Option<ReadAhead> {
        let mut turn = lock(&self.admitter.turn);
        if self.admitter.round() != round {
            return None;
        }
        let next = self.store().token().and_then(|mut token| {
            self.admit_front(self.store().connection(&mut token)?, queue, &mut turn)
        });
        if let Err(error) = &next {
            let action = format_args!("cannot admit the jobs of {queue}");
            let error = error.clone().within(&action);
            self.outage_log.report(&self.log, &error);
            thread::sleep(AFTER_AN_ERROR);
        }
        self.admitter.rounds.fetch_add(1, Relaxed);
        let next = next.ok().filter(|jobs| !jobs.is_empty())?;
        Some(ReadAhead(queue.clone(), next))
    }

    #[inline(never)]
    pub(super) fn prepare_to_admit(&self, ReadAhead(queue, picked): ReadAhead) {
        let mut turn = lock(&self.admitter.turn);
        turn.prepared = Some(self.prepare(queue.clone(), self.decide_all(picked, &queue), true));
    }

    /// The result is the jobs that were read ahead.
    fn admit_front(
        &self,
        connection: &mut Connection,
        queue: &Arc<str>,
        turn: &mut Turn,
    ) -> Result<Vec<Picked>> {
        let (store, is_busy) = (self.store(), turn.is_busy());
        let mut prepared = match turn.prepared.take() {
            Some(prepared) if is_busy && prepared.queue == *queue => prepared,
            _ => {
                let screens = self.admitter.screens();
                let screens = Screen::words_for(&screens, queue);
                let found = store.read_unadmitted(connection, &self.holder, queue, &screens)?;
                if found.is_none() {
                    thread::sleep(WHILE_ANOTHER_ADMITS);
                }
                let Some(picked) = found.filter(|jobs| !jobs.is_empty()) else {
                    return Ok(Vec::new());
                };
                self.prepare(queue.clone(), self.decide_all(picked, queue), is_busy)
            }
        };
        loop {
            let mut jobs = prepared.jobs;
            match store.admit(connection, prepared.call)? {
                Admission::Written { originals, next } => {
                    turn.last_admission = Some(Instant::now());
                    self.log_admission(&jobs, originals, queue);
                    return Ok(next);
                }
                Admission::Overtaken => return Ok(Vec::new()),
                // The jobs before the one that is to blame go on without it.
                Admission::Refused(_) if jobs.len() > 1 => jobs.truncate(jobs.len() / 2),
                Admission::Refused(cause) if matches!(jobs[0].1, Decision::Admit(..)) => {
                    jobs[0].1 = self.decide(&jobs[0].0, queue, Some(cause));
                }
                Admission::Refused(cause) => return Err(cause),
            }
            prepared = self.prepare(prepared.queue, jobs, false);
        }
    }

    fn prepare(&self, queue: Arc<str>, jobs: Vec<(Picked, Decision)>, reads_on: bool) -> Prepared {
        let screens = self.admitter.screens();
        let plan = AdmissionPlan {
            queue: &queue,
            jobs: &jobs,
            screens: &Screen::words_for(&screens, &queue),
            classes: &self.classes_that_lacked_marks(&jobs),
            reads_on,
        };
        let call = self.store().prepare_admission(&self.holder, &plan);
        Prepared { queue, jobs, call }
    }

    fn classes_that_lacked_marks(&self, jobs: &[(Picked, Decision)]) -> Vec<&'static str> {
        let mut classes = Vec::new();
        for (_, decision) in jobs {
            if let Decision::Admit(job, old_marks) = decision
                && let Some(handler) = self.registry.find(job.payload.class())
                && !classes.contains(&handler.class)
                && marks_needed(&handler.options, BeforeItRuns).any(|it| !old_marks.contains(it))
            {
                classes.push(handler.class);
            }
        }
        classes
    }

    /// Screens what other workers have had to admit.
    pub(super) fn learn_screens(&self) -> Result<()> {
        for (queue, class) in self.store().read_admitted_classes()? {
            for mark in marks_needed(self.registry.options(&class), BeforeItRuns) {
                self.admitter.screen(&queue[..].into(), &class, mark);
            }
        }
        Ok(())
    }

    fn decide_all(&self, picked: Vec<Picked>, queue: &str) -> Vec<(Picked, Decision)> {
        let decide = |job: Picked| {
            let decision = self.decide(&job, queue, None);
            (job, decision)
        };
        let mut jobs = Vec::from_iter(picked.into_iter().map(decide));
        let is_sent_back = |(_, it): &(_, Decision)| matches!(it, Decision::SendBack(_));
        if let Some(index) = jobs.iter().position(is_sent_back) {
            jobs.truncate(index.max(1));
        }
        jobs
    }

    fn decide(&self, picked: &Picked, queue: &str, refusal: Option<Error>) -> Decision {
        let Ok(job) = Payload::parse(picked.bytes.clone()) else {
            return Decision::BuryAsItIs;
        };
        let mut options = *self.registry.options(job.class());
        // What only a class can set is the business of the worker that runs it.
        if !self.registry.runs(job.class()) {
            options.declared = Some("{}");
        }
        // A job with a field from a later version is left whole for a worker of that version.
        if !job.needs_admission(&options) || job.unknown_field().is_some() {
            return Decision::Pass(job.past_the_screen());
        }
        if let Some(in_turn) = job.out_of_turn(&options) {
            return Decision::SendBack(in_turn);
        }
        let (job, now) = (job.identified(), self.store().clock.now());
        // One job must not hold up its queue for ever.
        let admit = || catching_panics("its admission", || job.admitted(queue, &options, now));
        match refusal.map_or_else(admit, Err) {
            Ok(entry) => Decision::Admit(entry, job.marks().collect()),
            Err(cause) => job
                .refused(queue, &cause, now)
                .map_or(Decision::BuryAsItIs, Decision::Bury),
        }
    }

    fn log_admission(
        &self,
        jobs: &[(Picked, Decision)],
        originals: Vec<Option<String>>,
        queue: &str,
    ) {
        let say = |level, job: &Payload, what: &str, detail: &dyn Display| {
            let subject = Some(Subject::job(job.class(), job.jid()));
            self.log
                .line(level, subject, format_args!("{what}{detail}"));
        };
        let mut originals = originals.into_iter();
        for (_, decision) in jobs {
            match decision {
                Decision::Admit(job, _) => {
                    if let Some(jid) = originals.next().flatten() {
                        say(
                            LogLevel::Info,
                            &job.payload,
                            "dropped as a duplicate of ",
                            &jid,
                        );
                    }
                }
                Decision::Bury(job) => {
                    let cause = job.string("error_message").unwrap_or_default();
                    say(
                        LogLevel::Warn,
                        job,
                        "fail, dead: its options are wrong: ",
                        &cause,
                    );
                }
                Decision::BuryAsItIs => self.log.warn(format_args!(
                    "a payload in {queue} goes to the dead set as it is: it is no job"
                )),
                Decision::Pass(_) | Decision::SendBack(..) => {}
            }
        }
    }
}
