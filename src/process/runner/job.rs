//! One job in a runner: sending it, telling it to stop, and reading its answers.

use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::exchange::{Event, Exchange};
use super::pool::{Loss, Pool};
use super::{Protocol, Reply};
use crate::handler::{Context, Reason, Remark, Seat};
use crate::job::{Failure, JobResult, Payload, Verdict};
use crate::json::Raw;
use crate::log::LogLevel;
use crate::process::answer::BAD_ANSWER;
use crate::process::limits::Limits;
use crate::process::{blame, persistent};
use crate::util::threads::lock;

/// How long a job has to stop before its runner is killed. Memory runs out fast.
const GRACE: Duration = Duration::from_secs(3);
const SHORT_GRACE: Duration = Duration::from_secs(1);

struct Run<'a> {
    cx: &'a Context<'a>,
    pool: &'a Pool,
    exchange: Exchange<'a>,
    limits: Limits<'a>,
    /// The job's own process, if the runner has named one.
    own_pid: Option<u32>,
    knows_of_shutdown: bool,
    stop: Option<Stop>,
    /// The job fails of this when it ends. Until then it may write more.
    bad_note: Option<Failure>,
}

/// The job has been told to stop.
struct Stop {
    failure: Failure,
    kill_at: Instant,
}

pub(super) fn run(pool: &Pool, cx: &Context) -> JobResult {
    let begin = |seat: Seat| Some((seat, pool.begin_job(seat.process)?));
    let Some((seat, exchange)) = cx.host.seat().and_then(begin) else {
        return Err(never_started(cx, Failure::of_verdict(Verdict::PutBack)));
    };
    exchange.send(&match pool.settings.protocol {
        Protocol::Public => describe_in_full(cx, exchange.id),
        Protocol::Adapter { .. } => describe_for_an_adapter(cx, exchange.id, seat.row),
    });
    let mut run = Run {
        cx,
        pool,
        exchange,
        limits: Limits::new(cx),
        own_pid: None,
        knows_of_shutdown: false,
        stop: None,
        bad_note: None,
    };
    loop {
        match run.exchange.inbox.receive(run.limits.pause()) {
            Some(Event::Answer(line)) => {
                if let Some(result) = run.apply(&line) {
                    return run.conclude(result);
                }
            }
            Some(Event::Lost(loss)) => return Err(run.failure_after(loss)),
            None => {}
        }
        run.enforce_limits();
    }
}

fn never_started(cx: &Context, failure: Failure) -> Failure {
    cx.host.remark(Remark::NeverStarted);
    failure
}

/// A queue's name, in memory that is kept once for each.
fn kept(queue: &str) -> &'static str {
    static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut names = lock(&NAMES);
    if let Some(name) = names.iter().find(|name| **name == queue) {
        return name;
    }
    let name = &*queue.to_owned().leak();
    names.push(name);
    name
}

/// A runner's payload for a job, with the jid and stdq's fields as the worker has them. Its lock,
/// its order and its batch go by those.
fn with_own_fields(new: &Payload, old: &Payload) -> Option<Payload> {
    let is_own = |(name, _): &(Raw, Raw)| name.as_word().starts_with("stdq_");
    let mut draft = new.edit();
    for (name, _) in new.raw().members().filter(is_own) {
        draft.remove(&[&name.as_word()]);
    }
    for (name, value) in old.raw().members().filter(is_own) {
        draft.set_text(&name.as_word(), value.text().into());
    }
    draft.set("jid", &old.jid());
    Payload::parse_any_size(draft.finish().into()).ok()
}

fn describe_in_full(cx: &Context, id: u64) -> String {
    let mut job = persistent::describe(cx);
    job.set("id", &id)
        .set_text("payload", cx.payload.raw().text().into());
    // JSON has line breaks only where a space does as well.
    job.finish().replace(['\r', '\n'], " ") + "\n"
}

/// The fields go between tabs, which spares quoting and parsing the payload. A job that would be
/// misread so goes as an object.
fn describe_for_an_adapter(cx: &Context, id: u64, row: u32) -> String {
    const ROOM_FOR_THE_REST: usize = 256;
    let (class, queue, payload) = (cx.class(), cx.queue(), cx.payload.text());
    let has_control = |name: &str| name.bytes().any(|byte| byte < b' ');
    if has_control(class) || has_control(queue) || payload.contains('\n') {
        let job = crate::json!({
            "id": id,
            "row": row,
            "class": class,
            "queue": queue,
            "payload": payload,
        });
        return format!("{job}\n");
    }
    // The line gets its room at once, since glibc would keep each outgrown buffer in this thread's cache.
    let mut line = String::with_capacity(payload.len() + ROOM_FOR_THE_REST);
    let _ = writeln!(line, "{id}\t{row}\t{class}\t{queue}\t{payload}");
    line
}

impl Run<'_> {
    /// It returns the job's result, unless the line lets the job go on.
    fn apply(&mut self, line: &str) -> Option<JobResult> {
        let failure = match Reply::parse(line) {
            Reply::Answer(answer) if answer.is_final() => return Some(answer.apply(self.cx)),
            Reply::Answer(note) => {
                if let Err(failure) = note.apply(self.cx) {
                    self.bad_note.get_or_insert(failure);
                }
                return None;
            }
            Reply::Pid(pid) => {
                self.own_pid = Some(pid);
                return None;
            }
            Reply::Requeue if self.was_asked_to_leave() => Failure::of_verdict(Verdict::PutBack),
            Reply::Interrupted => Failure::of_verdict(Verdict::PutBack),
            // It would come straight back, perhaps for ever.
            Reply::Requeue => Failure::of_verdict(Verdict::Postpone(SHORT_GRACE)),
            Reply::Declined => self.hand_back(Failure::of_verdict(Verdict::PutBack)),
            Reply::Deferred(queue) => {
                self.hand_back(Failure::deferred(kept(queue), self.cx.payload.clone()))
            }
            Reply::Dropped => self.hand_back(self.cx.interrupt(Reason::Cancel).into()),
            Reply::Unknown => {
                let message = format!(
                    "runner {} has no {}",
                    self.pool.settings.name,
                    self.cx.class()
                );
                Failure::never_ran("UnknownJob", message)
            }
        };
        Some(Err(failure))
    }

    fn was_asked_to_leave(&self) -> bool {
        self.stop.is_some() || self.knows_of_shutdown
    }

    /// Whatever it was told since, the job is not to blame.
    fn hand_back(&mut self, failure: Failure) -> Failure {
        self.stop = None;
        self.note_that_its_end_is_logged();
        never_started(self.cx, failure)
    }

    fn note_that_its_end_is_logged(&self) {
        if self.pool.settings.protocol.logs_jobs() {
            self.cx.host.remark(Remark::EndLogged);
        }
    }

    fn conclude(self, result: JobResult) -> JobResult {
        let Err(failure) = result else {
            if self.bad_note.is_none() {
                self.note_that_its_end_is_logged();
            }
            return self.bad_note.map_or(Ok(()), Err);
        };
        if failure.class() == BAD_ANSWER {
            self.exchange.retire_the_process();
        }
        if let (Verdict::Decided(decision), Some(new)) = (failure.verdict(), failure.new_payload())
        {
            self.note_that_its_end_is_logged();
            let payload = with_own_fields(new, self.cx.payload);
            return Err(payload.map_or(failure, |payload| Failure::decided(decision, payload)));
        }
        match (self.stop, failure.verdict()) {
            (Some(stop), Verdict::Retry | Verdict::PutBack) => Err(stop.failure),
            _ => Err(failure),
        }
    }

    fn failure_after(self, loss: Loss) -> Failure {
        let cx = self.cx;
        let has_timed_out = cx.interruption() == Some(Reason::Timeout);
        // A neighbour that hangs the whole process makes every job in it time out.
        let may_be_a_victim = has_timed_out && matches!(loss, Loss::Hung { had_one_job: false });
        match (self.stop.filter(|_| !may_be_a_victim), &loss) {
            // It may have hung before it read the job.
            (Some(stop), Loss::Hung { .. }) => stop.failure.before_the_job_ran(),
            (Some(stop), _) => stop.failure,
            (None, Loss::Killed) => Failure::of_verdict(Verdict::PutBack),
            (
                None,
                Loss::Crashed {
                    status: Some(status),
                    ..
                },
            ) if blame::was_stopped_with_the_worker(cx, *status) => {
                cx.interrupt(Reason::Shutdown).into()
            }
            (None, _) => {
                let message = format!("runner {} {}", self.pool.settings.name, loss.how());
                cx.say(LogLevel::Info, None, format_args!("{message}"));
                Failure::new(Verdict::RunnerCrash, "RunnerCrash".into(), message)
            }
        }
    }

    fn enforce_limits(&mut self) {
        let cx = self.cx;
        let last_grace = self.pool.settings.shutdown_grace;
        if let Some(stop) = &mut self.stop {
            if cx.host.wants(Reason::Deadline) {
                stop.kill_at = stop.kill_at.min(Instant::now() + last_grace);
            }
            if Instant::now() >= stop.kill_at {
                self.exchange.kill_the_process();
            }
            return;
        }
        let timeout = cx.options.timeout;
        let pid = self.own_pid.or(self.exchange.pid);
        if cx.host.wants(Reason::Cancel) {
            self.interrupt("cancel", Reason::Cancel, GRACE);
        } else if timeout.is_some_and(|limit| cx.started.elapsed() >= limit) {
            self.interrupt("timeout", Reason::Timeout, GRACE);
        } else if cx.host.wants(Reason::Kill) {
            self.interrupt("kill", Reason::Kill, GRACE);
        } else if cx.host.wants(Reason::Deadline) {
            self.interrupt("deadline", Reason::Deadline, last_grace);
        } else if let Some(failure) = pid.and_then(|pid| self.limits.memory_breach(pid)) {
            if self.own_pid.is_none() {
                self.exchange.retire_the_process();
            }
            self.order_a_stop("memory", failure, SHORT_GRACE);
        } else if cx.host.wants(Reason::Shutdown) && !self.knows_of_shutdown {
            self.knows_of_shutdown = true;
            cx.interrupt(Reason::Shutdown);
            self.tell("shutdown");
        }
    }

    fn interrupt(&mut self, word: &str, reason: Reason, grace: Duration) {
        self.order_a_stop(word, self.cx.interrupt(reason).into(), grace);
    }

    fn order_a_stop(&mut self, word: &str, failure: Failure, grace: Duration) {
        self.tell(word);
        self.stop = Some(Stop {
            failure,
            kill_at: Instant::now() + grace,
        });
    }

    fn tell(&self, word: &str) {
        let id = self.exchange.id;
        self.exchange
            .send(&format!("{{\"id\":{id},\"stop\":\"{word}\"}}\n"));
    }
}
