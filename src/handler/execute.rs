//! The steps of one run. They decide the job's disposition; recording it is the caller's part.

use std::fmt;
use std::time::Duration;

use super::registry::{guarded, panic_in};
use super::{Body, Context, Event, Handler, Reason, Registry, batch};
use crate::capabilities;
use crate::clock::{Moment, Seconds};
use crate::job::{Attempt, Disposition, Failure, JobResult, Place, Verdict};
use crate::log::{Count, LogLevel, RunEvent};
use crate::util::threads::lock;

pub(crate) struct Outcome {
    pub disposition: Disposition,
    /// `None` also for a job that snoozed or was told to leave.
    pub failure: Option<Failure>,
    /// Why the host had no room for the job. It goes back, and the worker slows down.
    pub shortage: Option<Failure>,
    pub elapsed: Duration,
}

/// The rest of the middleware, and then the handler.
pub struct Next<'a> {
    registry: &'a Registry,
    cx: &'a Context<'a>,
    depth: usize,
}

impl Next<'_> {
    /// Runs them.
    ///
    /// # Errors
    /// The job's failure, which may be a panic's.
    pub fn run(self) -> JobResult {
        let Self {
            registry,
            cx,
            depth,
        } = self;
        let body = registry.find(cx.class()).map(|handler| &handler.body);
        guarded(|| match (body, registry.middleware.get(depth)) {
            (Some(Body::Forward(queue)), _) => Err(Failure::of_verdict(Verdict::Forward(queue))),
            (_, Some(middleware)) => {
                let depth = depth + 1;
                middleware(cx, Next { depth, ..self })
            }
            (Some(Body::Function(function)), None) => function(&*registry.state, cx),
            (Some(Body::Command(command)), None) => command.run(cx),
            (None, None) => {
                let message = format!("no handler for {}", cx.class());
                Err(Failure::never_ran("UnknownJob", message))
            }
        })
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Next({})", self.cx.class())
    }
}

impl Registry {
    pub(crate) fn execute(&self, cx: &Context) -> Outcome {
        cx.log_event(RunEvent::Start, LogLevel::Info, None, format_args!("start"));
        let result = match (cx.payload.crash_failure(), &self.isolator) {
            (Some(crash_failure), _) => Err(crash_failure),
            (None, _) if cx.class() == batch::CLASS => guarded(|| batch::run(cx)),
            (None, Some(isolator)) if cx.options.isolate => guarded(|| isolator.run(cx)),
            (None, _) => self.run_here(cx),
        };
        let outcome = classify(cx, result);
        report(cx, &outcome);
        self.call_hooks(cx, &outcome);
        outcome
    }

    /// Runs the middleware and the handler in this process.
    pub(crate) fn run_here(&self, cx: &Context) -> JobResult {
        Next {
            registry: self,
            cx,
            depth: 0,
        }
        .run()
    }

    fn call_hooks(&self, cx: &Context, outcome: &Outcome) {
        let Some(failure) = &outcome.failure else {
            return;
        };
        let is_over = matches!(
            outcome.disposition,
            Disposition::Discarded | Disposition::Moved(Place::Dead, _)
        );
        let died = is_over && failure.verdict() != Verdict::Discard;
        if died
            && !matches!(failure.verdict(), Verdict::Decided(_))
            && let Some(executor) = self.find(cx.class()).and_then(Handler::executor)
        {
            executor.mourn(cx, failure);
        }
        for (event, hook) in self
            .failure_hooks
            .iter()
            .filter(|(event, _)| *event == Event::Error || died)
        {
            if let Some(panic) = panic_in(&|| hook(&*self.state, cx, failure)) {
                cx.say(
                    LogLevel::Error,
                    None,
                    format_args!("the {event:?} hook panicked: {}", panic.message()),
                );
            }
        }
    }
}

impl Outcome {
    fn of(cx: &Context, disposition: Disposition) -> Self {
        Self {
            disposition,
            failure: None,
            shortage: None,
            elapsed: cx.started.elapsed(),
        }
    }

    /// For a job that must not start because its time has passed.
    pub(crate) fn expired(cx: &Context) -> Option<Self> {
        if !capabilities::is_too_late(cx.payload, cx.options, &|| cx.client().store().clock.now()) {
            return None;
        }
        let outcome = Self::of(cx, Disposition::Expired);
        report(cx, &outcome);
        Some(outcome)
    }

    /// For a job whose thread ended without an outcome.
    pub(crate) fn lost_thread(cx: &Context) -> Self {
        classify(
            cx,
            Err(Failure::of_class("Panic", "the job's thread died".into())),
        )
    }
}

fn classify(cx: &Context, result: JobResult) -> Outcome {
    let Err(mut failure) = result else {
        return Outcome::of(cx, Disposition::Succeeded);
    };
    match (cx.interruption(), failure.verdict()) {
        (Some(Reason::Cancel), _) => return Outcome::of(cx, Disposition::Discarded),
        (Some(Reason::Shutdown | Reason::Deadline), Verdict::Retry | Verdict::NeverRan) => {
            return Outcome::of(cx, Disposition::Requeue);
        }
        (_, Verdict::PutBack) => return Outcome::of(cx, Disposition::Requeue),
        (_, Verdict::Forward(queue)) => {
            if let Some(payload) = failure.new_payload().map(|it| it.text().to_owned()) {
                return Outcome::of(cx, Disposition::Forward { queue, payload });
            }
            match cx.payload.forwarded_to(queue) {
                Ok(disposition) => return Outcome::of(cx, disposition),
                Err(endless) => failure = endless,
            }
        }
        (_, Verdict::Snooze(_))
            if cx
                .options
                .max_snoozes
                .is_some_and(|most| cx.snoozes() >= most) =>
        {
            let message = format!(
                "it has snoozed {} already",
                Count(cx.snoozes() as usize, "time")
            );
            failure = Failure::of_class("TooManySnoozes", message);
        }
        (Some(Reason::Timeout), verdict @ (Verdict::Retry | Verdict::NeverRan)) => {
            failure = Failure::new(verdict, "Timeout".into(), failure.message().to_owned());
        }
        _ => {}
    }
    let cursor = lock(&cx.notes).cursor.clone();
    let attempt = Attempt {
        payload: cx.payload,
        queue: cx.queue(),
        options: cx.options,
        format: cx.client().format(),
        cursor: cursor.as_ref(),
        now: cx.client().store().clock.now(),
    };
    let mut outcome = Outcome::of(cx, attempt.disposition_after(&failure));
    match failure.verdict() {
        Verdict::Snooze(_) | Verdict::Postpone(_) => {}
        Verdict::RunnerCrash if !outcome.disposition.ends_the_job() => {}
        Verdict::Shortage if !outcome.disposition.ends_the_job() => {
            outcome.shortage = Some(failure)
        }
        _ => outcome.failure = Some(failure),
    }
    outcome
}

fn report(cx: &Context, outcome: &Outcome) {
    use LogLevel::{Info, Warn};
    let failure = outcome.failure.as_ref();
    let end = |level, name, message: fmt::Arguments| {
        let event = RunEvent::End {
            outcome: name,
            error_class: failure.map(Failure::class),
        };
        cx.log_event(event, level, Some(outcome.elapsed), message);
    };
    // Rounded up, so that a wait of a second does not show as 0.999.
    let wait = |until: &Moment| {
        Seconds(*until + Duration::from_micros(999) - cx.client().store().clock.now())
    };
    if let Some(shortage) = &outcome.shortage {
        return end(
            Info,
            "requeued",
            format_args!("put back: {}", shortage.message()),
        );
    }
    match (&outcome.disposition, failure) {
        (Disposition::Succeeded, _) => end(Info, "succeeded", format_args!("done")),
        (Disposition::Moved(Place::Schedule(at), _), _) => {
            end(Info, "snoozed", format_args!("snoozed for {} s", wait(at)))
        }
        (Disposition::Moved(Place::Retry(at), _), Some(failure)) => {
            end(
                Warn,
                "retrying",
                format_args!("fail, retry in {} s: {failure}", wait(at)),
            );
        }
        (Disposition::Discarded, Some(failure)) => end(
            Warn,
            "discarded",
            format_args!("fail, discarded: {failure}"),
        ),
        (_, Some(failure)) => end(Warn, "dead", format_args!("fail, dead: {failure}")),
        (Disposition::Expired, None) => {
            end(Warn, "expired", format_args!("expired before it started"))
        }
        (Disposition::Discarded, None) => end(Warn, "cancelled", format_args!("cancelled")),
        (Disposition::Forward { queue, .. }, None) => {
            end(Info, "forwarded", format_args!("forwarded to {queue}"))
        }
        (_, None) if matches!(cx.interruption(), Some(Reason::Shutdown | Reason::Deadline)) => {
            end(Info, "requeued", format_args!("put back for the shutdown"))
        }
        (_, None) => end(Info, "requeued", format_args!("put back")),
    }
}
