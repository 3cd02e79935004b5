//! The steps of `lua/jobs.lua`, by which one move is about many jobs.

use super::{Answer, HeldId, Moves, Packed, Part, lua};
use crate::capabilities::{self, Acked, Fate, Started};
use crate::job::Payload;
use crate::redis::Reply;

pub(crate) static JOBS: Part = Part {
    needs: &[],
    source: lua!("lua/jobs.lua"),
};

pub(crate) static BACKLOG: Part = Part {
    needs: &[],
    source: lua!("lua/backlog.lua"),
};

pub(crate) fn pack_ids(ids: &mut dyn Iterator<Item = &HeldId>) -> Packed {
    let mut list = Packed::new();
    for id in ids {
        list.words(&[id]);
    }
    list
}

impl Moves<'_> {
    /// Later steps name these jobs by number, from 1, and pass over those that are not held.
    pub(super) fn find_held(&mut self, held: &str, ids: &Packed) -> &mut Self {
        self.bulk_step(&JOBS, &[&"find_held", &held], ids)
    }

    /// For a job that was fetched, and is now back at the front of its queue.
    pub(super) fn count_return(&mut self, queue: &str) -> &mut Self {
        self.using(&BACKLOG).step(&[&"count_return", &queue])
    }

    /// For the one job of a move whose guard has passed. Its number is 1.
    pub(crate) fn find_one(&mut self) -> &mut Self {
        self.using(&JOBS).step(&[&"find_one"])
    }

    /// Tells the capabilities that these jobs run, if they are still held.
    pub(super) fn record_starts(&mut self, held: &str, jobs: &[Started]) -> &mut Self {
        if !jobs.is_empty() {
            self.find_held(held, &pack_ids(&mut jobs.iter().map(|job| job.id)));
            for capability in capabilities::ALL {
                capability.started(self, held, jobs);
            }
        }
        self
    }

    /// If one of the steps fails, the job is left as it is.
    pub(crate) fn for_job(&mut self, number: usize, steps: &mut dyn FnMut(&mut Self)) -> &mut Self {
        self.using(&JOBS).outer_step(&[&"for_job", &number], steps)
    }

    /// If one of the steps fails, the worker only logs it.
    pub(crate) fn try_for_job(&mut self, number: usize, steps: &mut dyn FnMut(&mut Self)) {
        self.using(&JOBS)
            .outer_step(&[&"try_for_job", &number], steps);
    }

    /// The numbers of the jobs that were not found.
    pub(super) fn read_gone(&mut self) -> Answer<Vec<usize>> {
        let numbers = |gone: Reply| gone.into_items().map(|it| it.integer() as usize).collect();
        self.using(&JOBS).step(&[&"read_gone"]).answer(numbers)
    }

    /// Tells the capabilities of a job that this move has taken from somewhere other than a worker.
    pub(crate) fn job_moved(&mut self, job: &Payload, queue: &str, fate: Fate) -> &mut Self {
        if job.marked {
            let moved = [Acked::new(1, job, queue, fate)];
            self.find_one();
            for capability in capabilities::ALL {
                capability.acked(self, &moved);
            }
        }
        self
    }

    /// The same for bytes that go to the dead set unrun, which may be no job.
    pub(super) fn died_unrun(&mut self, bytes: &[u8]) -> &mut Self {
        self.ended_unrun(bytes, Fate::Died)
    }

    pub(super) fn ended_unrun(&mut self, bytes: &[u8], fate: Fate) -> &mut Self {
        if let Ok(job) = Payload::parse_any_size(bytes.to_vec()) {
            self.job_moved(&job, &job.string("queue").unwrap_or_default(), fate);
        }
        self
    }
}
