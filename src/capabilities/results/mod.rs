//! Kept jobs: a job has a status, with its progress and its result, which the moves that the job
//! makes anyway keep up to date. `steps.lua` is the other half of each hook.

#[cfg(feature = "testing")]
pub(crate) mod stand_in;
mod status;

pub use status::{State, Status};

use std::time::Duration;

use super::{Acked, Admission, Capability, Fate, Start, Started};
use crate::clock::{Moment, milliseconds};
use crate::error::Result;
use crate::job::{Entry, Options, Payload, Progress};
use crate::json::Raw;
use crate::redis::{Reply, Word};
use crate::store::{ADD, JOBS, Moves, Packed, Part, Store, keys, lua};

/// For how many milliseconds its status stays after its end.
pub(crate) const FIELD: &str = "stdq_keep";

/// How long a status outlasts its job's last move while the job has not ended. Only a job that Ruby
/// has run or deleted leaves one behind for so long.
const UNTIL_THE_END: Duration = Duration::from_secs(30 * 86_400);

pub(super) static LUA: Part = Part {
    needs: &[&JOBS, &ADD],
    source: lua!("steps.lua"),
};

keys! {
    /// Hash of a kept job's status.
    status(jid) = own "job:";
}

pub(super) struct KeptJobs;

impl Capability for KeptJobs {
    fn field(&self) -> Option<&'static str> {
        Some(FIELD)
    }

    fn admission(&self, options: &Options) -> Admission {
        options
            .keep
            .map_or(Admission::Needless, |_| Admission::BeforeItRuns)
    }

    fn pushed(&self, moves: &mut Moves, jobs: &[Entry]) {
        let mut rows = Packed::new();
        for (number, entry) in (1..).zip(jobs) {
            if let Some(span) = span_of(&entry.payload) {
                let lifetime = lifetime_until_the_end(span, entry.at, moves.now);
                rows.row(number, &[&entry.payload.class(), &lifetime]);
            }
        }
        moves.bulk_step(&LUA, &[&"open_statuses"], &rows);
    }

    fn start(&self, job: &Payload) -> Start {
        span_of(job).map_or(Start::Unrecorded, |_| Start::Soon)
    }

    /// A job counts as running only while it is held under this id.
    fn started(&self, moves: &mut Moves, held: &str, jobs: &[Started]) {
        let mut rows = Packed::new();
        for (number, Started { id, job, progress }) in (1..).zip(jobs) {
            let Some(span) = span_of(job) else { continue };
            let (class, state) = (job.class(), State::Running.name());
            let mut fields: Vec<&dyn Word> = vec![&"state", &state, &"class", &class];
            fields.extend([&"queue" as &dyn Word, &id.queue, &"held", &held, &"id", id]);
            fields.extend(progress.iter().flat_map(progress_fields));
            let lifetime = lifetime_until_the_end(span, None, moves.now);
            rows.row(number, &[&moves.keys.status(job.jid()), &lifetime, &""])
                .list(&fields);
        }
        moves.bulk_step(&LUA, &[&"update_statuses"], &rows);
    }

    fn acked(&self, moves: &mut Moves, jobs: &[Acked]) {
        let mut rows = Packed::new();
        for ack in jobs {
            if let Some(span) = span_of(ack.job) {
                add_acked(&mut rows, ack, span, moves);
            }
        }
        moves.bulk_step(&LUA, &[&"update_statuses"], &rows);
    }
}

fn add_acked(rows: &mut Packed, ack: &Acked, span: Duration, moves: &Moves) {
    let (state, due) = State::after(ack.fate);
    let (class, state_name, result) = (ack.job.class(), state.name(), ack.result());
    let failure = ack.effects.and_then(|effects| effects.failure.as_ref());
    let error = failure.map(|failure| [failure.class(), failure.message()]);

    let mut fields: Vec<&dyn Word> = vec![&"state", &state_name, &"class", &class];
    if !state.has_ended() {
        fields.extend([&"queue" as &dyn Word, &ack.queue]);
    }
    if let Some(due) = &due {
        fields.extend([&"due" as &dyn Word, due]);
    }
    if let Some(progress) = ack.effects.and_then(|effects| effects.progress.as_ref()) {
        fields.extend(progress_fields(progress));
    }
    if let Some(result) = &result {
        fields.extend([&"result" as &dyn Word, result]);
    }
    if let Some([class, message]) = &error {
        fields.extend([
            &"error_class" as &dyn Word,
            class,
            &"error_message",
            message,
        ]);
    }
    let lifetime = match state.has_ended() {
        true => milliseconds(span),
        false => lifetime_until_the_end(span, due, moves.now),
    };
    let ends_its_error =
        ack.fate == Fate::Succeeded && error.is_none() && ack.job.has("error_class");
    let (key, ends_its_error) = (moves.keys.status(ack.job.jid()), u32::from(ends_its_error));
    rows.row(ack.number, &[&key, &lifetime, &ends_its_error])
        .list(&fields);
}

fn progress_fields(progress: &Progress) -> [&dyn Word; 4] {
    [&"done", &progress.done, &"total", &progress.total]
}

fn lifetime_until_the_end(span: Duration, due: Option<Moment>, now: Moment) -> u64 {
    let wait = due.unwrap_or(now) - now;
    milliseconds(wait.saturating_add(UNTIL_THE_END).saturating_add(span))
}

/// How long its status stays after its end, if it is kept.
pub(crate) fn span_of(job: &Payload) -> Option<Duration> {
    job.number(FIELD).map(Duration::from_millis)
}

impl Store {
    pub(crate) fn status(&self, jid: &str) -> Result<Option<Status>> {
        let mut look = self.moves();
        let fields = look.using(&LUA).step(&[&"read_status", &jid]).apply_one()?;
        let [
            state,
            class,
            queue,
            done,
            total,
            result,
            error_class,
            error_message,
        ] = fields.into_parts();
        let text = |field: &Reply| (*field != Reply::Nil).then(|| field.text().to_owned());
        let count = |field: &Reply| field.text().parse().ok();
        Ok(State::named(state.text()).map(|state| Status {
            progress: count(&done)
                .zip(count(&total))
                .map(|(done, total)| Progress { done, total }),
            result: Raw::new(result.text()).ok().map(Raw::to_value),
            error_class: text(&error_class),
            error_message: text(&error_message),
            ..Status::new(jid, class.text(), queue.text(), state)
        }))
    }
}
