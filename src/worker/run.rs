//! One run of one job, from its handler's call to its ack.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Shared;
use super::held_job::HeldJob;
use super::state::{Counted, Finished};
use crate::capabilities;
use crate::error::{Error, ErrorKind, Result};
use crate::handler::{Context, Host, Outcome, Reason, Remark, Seat};
use crate::job::{
    Disposition, Draft, Effects, Failure, MAX_PAYLOAD, Options, Payload, Place, Progress, Verdict,
    field,
};
use crate::json::Value;
use crate::log::{Count, LogLevel, RunEvent, Subject};
use crate::store::{Ack, Ending};

pub(super) struct Run<'a> {
    shared: &'a Shared,
    job: &'a HeldJob,
}

impl<'a> Run<'a> {
    pub(super) fn new(shared: &'a Shared, job: &'a HeldJob) -> Self {
        Self { shared, job }
    }

    pub(super) fn process(&self) -> Finished {
        if let Some(ack) = self.ack_if_expired() {
            return Finished { ack, counted: None };
        }
        let cx = self.context();
        self.finished(&cx, self.shared.registry.execute(&cx))
    }

    pub(super) fn ack_if_expired(&self) -> Option<Ack> {
        let store = self.shared.store();
        let options = self.shared.options(self.job);
        if !capabilities::is_too_late(&self.job.payload, options, &|| store.clock.now()) {
            return None;
        }
        // Redis's clock may have stepped back since it was read, and the job be from after that.
        if !store.clock.was_set_since(self.job.fetched_at) && store.read_clock().is_err() {
            return Some(self.job.ack_unstarted(Disposition::Requeue));
        }
        let expired = Outcome::expired(&self.context())?;
        Some(self.job.ack_unstarted(expired.disposition))
    }

    /// For a job whose processor died.
    pub(super) fn fail(&self) -> Finished {
        let cx = self.context();
        self.finished(&cx, Outcome::lost_thread(&cx))
    }

    /// The payload to keep in Redis while the job runs. A suspect's says who started it.
    pub(super) fn held_draft(&self) -> Draft<'_> {
        let mut draft = self.job.payload.edit();
        capabilities::once_started(&self.job.payload, self.shared.options(self.job), &mut draft);
        if self.job.payload.is_suspect() {
            draft.set(field::STARTED_BY, &self.shared.identity());
        }
        draft
    }

    fn context(&self) -> Context<'_> {
        let options = self.shared.options(self.job);
        Context::new(
            &self.job.payload,
            &self.job.id.queue,
            options,
            &self.shared.client,
            self,
        )
    }

    fn finished(&self, cx: &Context, outcome: Outcome) -> Finished {
        if let Some(shortage) = &outcome.shortage {
            self.slow_down(shortage);
        }
        if matches!(outcome.disposition, Disposition::Forward { queue, .. } if queue != cx.queue())
        {
            self.shared.advise_on_forward(cx.payload);
        }
        let was_cut_short = matches!(
            outcome.disposition,
            Disposition::Requeue
                | Disposition::RequeueAs(_)
                | Disposition::Forward { .. }
                | Disposition::Discarded
        );
        let was_an_attempt =
            outcome.failure.is_some() || !(was_cut_short || outcome.shortage.is_some());
        let counted = was_an_attempt.then(|| Counted {
            elapsed: outcome.elapsed,
            ending: ending(&outcome),
        });
        let mut ack = self
            .job
            .ack(self.within_size(outcome.disposition), cx.options);
        ack.effects = self.effects(cx, &ack.disposition, outcome.failure);
        Finished { ack, counted }
    }

    /// `None` for the usual job, whose ack only moves it.
    fn effects(
        &self,
        cx: &Context,
        disposition: &Disposition,
        failure: Option<Failure>,
    ) -> Option<Box<Effects>> {
        let mut effects = cx.take_effects();
        if let Some(effects) = &mut effects {
            effects.keep_those_of(disposition);
        }
        let has_died = matches!(
            disposition,
            Disposition::Moved(Place::Dead, _) | Disposition::DeadLetter
        );
        if let Some(failure) = failure.as_ref().filter(|_| has_died)
            && let Some(on_death) = &self.shared.settings.on_death
            && let Some(alert) = on_death.for_death(cx, failure)
        {
            effects.get_or_insert_default().follow_ups.push(alert);
        }
        let progress = self.job.has_a_mark.then(|| self.job.progress()).flatten();
        if self.job.has_a_mark && (progress.is_some() || failure.is_some()) {
            let effects = effects.get_or_insert_default();
            effects.progress = progress;
            effects.failure = failure.or(effects.failure.take());
        }
        effects
    }

    /// An error's fields can push a payload over the limit, and no worker would read it again.
    fn within_size(&self, disposition: Disposition) -> Disposition {
        if disposition
            .payload()
            .is_none_or(|payload| payload.len() <= MAX_PAYLOAD)
        {
            return disposition;
        }
        let problem =
            "it goes to the dead set as it was, since its new payload is over the limit of 16 MiB";
        self.context()
            .say(LogLevel::Error, None, format_args!("{problem}"));
        Disposition::DeadLetter
    }

    fn slow_down(&self, shortage: &Failure) {
        let allowed = self.shared.state().slow_down(Instant::now());
        if let Some(allowed) = allowed {
            self.shared.log.warn(format_args!(
                "slowing down to {} at once, since the host has no room for more: {}",
                Count(allowed, "job"),
                shortage.message()
            ));
        }
    }
}

impl Host for Run<'_> {
    fn wants(&self, reason: Reason) -> bool {
        self.job.was_told(reason)
    }

    /// The call is the job's own, so it takes one of the client's connections and no token.
    fn save(&self, cursor: &Value) -> Result<()> {
        let Self { shared, job } = self;
        let text = self.held_draft().set(field::CURSOR, cursor).finish();
        let rewrite = |new: Payload| {
            shared
                .client
                .store()
                .rewrite(&shared.holder, &job.id, new.text())
        };
        let error = match Payload::parse(text.into()).and_then(rewrite) {
            Ok(true) => {
                job.cursor_saved();
                return Ok(());
            }
            Ok(false) => Error::new(ErrorKind::Other, "this worker no longer holds the job"),
            Err(error) => error,
        };
        Err(error.within(&"cannot save the cursor"))
    }

    fn will_heed_the_deadline(&self) {
        self.job.heeds_deadline.store(true, Relaxed);
    }

    fn seat(&self) -> Option<Seat> {
        self.job.seat
    }

    fn remark(&self, remark: Remark) {
        self.job.remark(remark);
    }

    fn progress(&self, progress: Progress) {
        self.job.set_progress(progress);
    }

    fn options_of(&self, class: &str) -> Options {
        *self.shared.registry.options(class)
    }

    fn log(&self, level: LogLevel, subject: Subject, message: fmt::Arguments) {
        let is_logged_by_its_runner = match subject.run.as_ref().map(|run| &run.event) {
            Some(RunEvent::Start) => self.job.seat_need.is_some_and(|need| need.is_logged),
            Some(RunEvent::End { .. }) => self.job.has_remark(Remark::EndLogged),
            Some(RunEvent::Message) | None => false,
        };
        if !is_logged_by_its_runner {
            self.shared.log.line(level, Some(subject), message);
        }
    }
}

fn ending(outcome: &Outcome) -> Ending {
    let is_last = outcome.disposition.ends_the_job();
    match &outcome.failure {
        None => Ending::Succeeded,
        Some(failure) if is_last && failure.verdict() != Verdict::Discard => Ending::Died,
        Some(_) => Ending::Failed,
    }
}
