//! Adding jobs.

use super::upkeep::DEADLINES;
use super::{Answer, Answers, Moves, Packed, Part, Store, lua, naming_key};
use crate::capabilities::{self, Capability};
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Entry, Place};
use crate::redis::{Command, Reply};

pub(crate) static ADD: Part = Part {
    needs: &[&DEADLINES],
    source: lua!("lua/add.lua"),
};

/// The handle to what became of a push.
pub(crate) struct Pushing {
    refusal: Answer<Reply>,
    duplicates: Duplicates,
}

/// The handle to the result of a move that added jobs.
pub(super) struct Duplicates {
    found: Answer<Reply>,
    jobs: usize,
}

impl Duplicates {
    /// For each job `None`, or the jid of the job that it duplicates.
    pub(super) fn originals(self, answers: &mut Answers) -> Result<Vec<Option<String>>> {
        let mut originals = vec![None; self.jobs];
        for found in answers.take(self.found)?.into_items() {
            let [number, jid] = found.into_parts();
            if let Some(original) = originals.get_mut(number.integer() as usize - 1) {
                *original = Some(jid.text().to_owned());
            }
        }
        Ok(originals)
    }
}

/// For a guard of a push that ended its move with this result.
pub(super) fn why_refused(result: &Reply) -> Error {
    Error::invalid(match result {
        Reply::Integer(1) => "its batch exists already",
        _ => "its batch does not exist, or has expired",
    })
}

impl Store {
    /// Adds all of the jobs or none. For each the result is `None`, or the jid of the job that it
    /// duplicates.
    pub(crate) fn push(&self, jobs: &[Entry], replicas: u32) -> Result<Vec<Option<String>>> {
        let is_bare = |job: &Entry| !job.payload.marked && go_to_one_queue(job, &jobs[0]);
        if jobs.len() > 1 && replicas == 0 && jobs.iter().all(is_bare) {
            return self.push_bare(jobs).map(|()| vec![None; jobs.len()]);
        }
        let mut moves = self.adding_moves();
        moves.check_places(jobs);
        for capability in capabilities::ALL {
            capability.check_push(&mut moves, &mut jobs.iter());
        }
        let pushing = moves.push(jobs);
        self.finish_push(&moves, pushing, replicas)
    }

    /// Many jobs that only go into one queue need no script, which would triple what they cost
    /// Redis. They touch no key of stdq's own, so its layout does not matter either.
    fn push_bare(&self, run: &[Entry]) -> Result<()> {
        let keys = &self.keys;
        let queue = &*run[0].queue;
        let mut push = Command::new(&[&keys.push_back(), &keys.queue(queue)]);
        for entry in run {
            push.push(&[entry.payload.text().as_bytes()]);
        }
        // On both sides, in case the call is cut short or someone empties the queue meanwhile.
        let list = Command::new(&[&"SADD", &keys.queues(), &queue]);
        let commands = [list.clone(), push, list];
        self.with(|connection| {
            let [_, pushed] = Reply::Array(connection.pipeline(&commands)?).into_parts();
            connection
                .accept(naming_key(pushed, &keys.queue(queue)))
                .map(drop)
        })
    }

    pub(crate) fn finish_push(
        &self,
        moves: &Moves,
        pushing: Pushing,
        replicas: u32,
    ) -> Result<Vec<Option<String>>> {
        let mut answers = self.replicated(moves, replicas)?;
        match answers.take(pushing.refusal)? {
            Reply::Nil => {}
            refusal => return Err(why_refused(&refusal)),
        }
        let originals = pushing.duplicates.originals(&mut answers)?;
        answers.other_errors().next().map_or(Ok(originals), Err)
    }

    /// Sends the moves, and waits until so many replicas have them.
    pub(crate) fn replicated(&self, moves: &Moves, replicas: u32) -> Result<Answers> {
        let patience = (self.server.timeout.as_millis() as u64 / 2).max(1);
        let unconfirmed = |problem| Error::new(ErrorKind::Unconfirmed, problem);
        self.with(|connection| {
            let answers = moves.send(connection)?;
            if replicas == 0 {
                return Ok(answers);
            }
            match connection
                .call(&[&"WAIT", &replicas, &patience])
                .map(|copies| copies.integer())
            {
                Ok(copies) if copies >= replicas.into() => Ok(answers),
                Ok(copies) => Err(unconfirmed(format!(
                    "only {copies} of {replicas} replicas confirmed it"
                ))),
                Err(error) => Err(unconfirmed(format!("no replica confirmed it: {error}"))),
            }
        })
    }
}

fn go_to_one_queue(a: &Entry, b: &Entry) -> bool {
    a.at.is_none()
        && b.at.is_none()
        && a.queue == b.queue
        && a.payload.is_for_the_front() == b.payload.is_for_the_front()
}

/// Whether a capability may have to hear of one of them.
fn any_marked(jobs: &[Entry]) -> bool {
    jobs.iter().any(|job| job.payload.has_a_mark())
}

impl Moves<'_> {
    /// Ends the move under way, which is the push's precondition, and adds the jobs in the next.
    pub(crate) fn push(&mut self, jobs: &[Entry]) -> Pushing {
        let refusal = self.answer(|reply| reply);
        Pushing {
            refusal,
            duplicates: self.add(jobs).duplicates_among(jobs),
        }
    }

    /// Ends the move that has added them.
    pub(super) fn duplicates_among(&mut self, jobs: &[Entry]) -> Duplicates {
        Duplicates {
            found: self.read_duplicates(jobs).answer(|reply| reply),
            jobs: jobs.len(),
        }
    }

    /// For the jobs that were just added. The result is the number and the original's jid of each
    /// duplicate, or nil.
    pub(crate) fn read_duplicates(&mut self, jobs: &[Entry]) -> &mut Self {
        match any_marked(jobs) {
            true => self.step(&[&"read_duplicates"]),
            false => self,
        }
    }

    /// Starts the precondition of a push.
    pub(crate) fn check_places(&mut self, jobs: &[Entry]) -> &mut Self {
        self.precondition().expect_places(jobs);
        if jobs.iter().any(|job| job.at.is_none()) {
            self.expect_set(&self.keys.queues());
        }
        self
    }

    /// Fails if one of the jobs is bound for a key of the wrong type.
    pub(crate) fn expect_places(&mut self, jobs: &[Entry]) -> &mut Self {
        let keys = self.keys;
        let go_together = |a: &Entry, b: &Entry| go_to_one_queue(a, b) || a.at.and(b.at).is_some();
        for job in jobs.chunk_by(go_together).map(|run| &run[0]) {
            match job.at {
                None => self.expect_list(&keys.queue(&job.queue)),
                Some(_) => self.expect_sorted_set(&keys.peer().due_sets(keys)[0]),
            };
        }
        self
    }

    /// Adds the jobs that are no duplicates. It does not end the move.
    pub(crate) fn add(&mut self, jobs: &[Entry]) -> &mut Self {
        if any_marked(jobs) {
            return self.add_with(jobs, &capabilities::ALL);
        }
        for run in jobs.chunk_by(go_to_one_queue) {
            let payloads = Vec::from_iter(run.iter().map(|job| job.payload.text()));
            match run[0].at {
                Some(at) => self.place(Place::Schedule(at), payloads[0]),
                None if run[0].payload.is_for_the_front() => {
                    let last_first = payloads.iter().rev();
                    last_first.fold(&mut *self, |moves, job| {
                        moves.enqueue_first(&run[0].queue, job.as_bytes())
                    })
                }
                None => self.enqueue(&run[0].queue, &payloads),
            };
        }
        self
    }

    pub(crate) fn add_with(&mut self, jobs: &[Entry], told: &[&dyn Capability]) -> &mut Self {
        self.begin_adding(jobs);
        for capability in told {
            capability.pushed(self, jobs);
        }
        self.step(&[&"place_added"])
    }

    pub(super) fn begin_adding(&mut self, jobs: &[Entry]) -> &mut Self {
        let mut rows = Packed::new();
        for (number, Entry { payload, queue, at }) in (1..).zip(jobs) {
            let due = at.map(|time| time.to_string()).unwrap_or_default();
            let row = rows.row(number, &[&&**queue, &due, &payload.jid()]);
            self.add_payload(row, payload.text().as_bytes());
        }
        self.bulk_step(&ADD, &[&"begin_adding"], &rows)
    }
}
