//! Taking back the jobs of a worker whose lease has run out.

use super::{HeldId, Moves, Store};
use crate::clock::Moment;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{MAX_PAYLOAD, Payload};
use crate::redis::Reply;

/// The most jobs that one call recovers. The script that reads them also stops at a number of bytes.
const MAX_JOBS: usize = 128;

impl Store {
    /// Puts a lapsed worker's jobs at the front of their queues, forgets the worker, and returns
    /// how many jobs moved. Each move checks the lease again, so a worker that returns keeps the rest.
    pub(crate) fn recover(&self, worker: &str) -> Result<usize> {
        let recovered = self.requeue_all_held(worker);
        let mut moves = self.moves();
        let now = moves.now;
        moves.require_lapsed(worker).forget(worker).end();
        // If it still holds something, other lapsed workers get their turn first.
        moves
            .require_lapsed(worker)
            .sorted_update(&self.keys.leases(), now, &worker);
        let outcome = moves.apply().and(recovered);
        outcome.map_err(|error| error.within(&format_args!("cannot recover {worker}")))
    }

    /// Recovers every worker whose lease has run out, and returns how many jobs moved.
    #[cfg(feature = "admin")]
    pub(crate) fn recover_lapsed(&self) -> Result<usize> {
        let started = self.read_pulse()?.now;
        let mut recovered = 0;
        while let Some((worker, _)) = self
            .read_pulse()?
            .first_lease
            .filter(|(_, ends)| *ends < started)
        {
            recovered += self.recover(&worker)?;
        }
        Ok(recovered)
    }

    /// Ends the lease of a worker that is known to be dead, so that it can be recovered at once.
    #[cfg(all(feature = "process", feature = "cli-work"))]
    pub(crate) fn end_lease(&self, worker: &str) -> Result<()> {
        self.moves().end_lease(worker).apply().map(drop)
    }

    fn requeue_all_held(&self, worker: &str) -> Result<usize> {
        let held = self.keys.held(worker);
        let mut ids = HeldId::parse_all(self.moves().read_hash_names(&held).apply_one()?);
        if !ids.is_empty() {
            match self.keys.peer().before_recovery(self, worker) {
                Err(error) if error.kind() == ErrorKind::Refused => self.complain(error),
                outcome => outcome?,
            }
        }
        // Newest first, so that the oldest ends up at the very front.
        ids.reverse();
        let mut rest = &ids[..];
        let mut recovered = 0;
        while !rest.is_empty() {
            let mut look = self.moves();
            look.require_lapsed(worker)
                .read_held(&held, &rest[..rest.len().min(MAX_JOBS)]);
            let found: Vec<_> = look.apply_one()?.into_pairs().collect();
            if found.is_empty() {
                break;
            }
            let (piece, later) = rest.split_at(found.len().min(rest.len()));
            recovered += self.requeue_piece(worker, piece, found)?;
            rest = later;
        }
        Ok(recovered)
    }

    /// `found` has the payload and its digest for each id.
    fn requeue_piece(
        &self,
        worker: &str,
        ids: &[HeldId],
        found: Vec<(Reply, Reply)>,
    ) -> Result<usize> {
        let held = self.keys.held(worker);
        let mut moves = self.moves();
        for (id, (payload, digest)) in ids.iter().zip(found) {
            moves
                .require_lapsed(worker)
                .require_unchanged(&held, id, digest.text());
            match Payload::parse_any_size(payload.into_bytes())
                .map(|job| job.recovered_from(worker))
            {
                Ok(counted) if counted.len() <= MAX_PAYLOAD => {
                    moves
                        .enqueue_first(&id.queue, counted.as_bytes())
                        .hash_delete(&held, &[id])
                        .count_return(&id.queue);
                }
                Ok(oversized) => {
                    let problem =
                        "a recovered job goes to the dead set: it is over the limit of 16 MiB";
                    self.complain(Error::invalid(problem));
                    moves.bury_held(&held, id).died_unrun(oversized.as_bytes());
                }
                // The worker that fetches it will say what is wrong with it.
                Err(_) => {
                    moves.requeue_held(&held, id).count_return(&id.queue);
                }
            }
            moves.increment(&self.keys.recovered(), 1).end();
        }

        let results = moves.apply_each()?;
        drop(moves);
        let mut recovered = 0;
        for (id, result) in ids.iter().zip(results) {
            match result.checked() {
                Ok(result) => recovered += usize::from(result == Reply::Nil),
                Err(refusal) => {
                    self.bury_recovered(worker, id)?;
                    self.complain(refusal.within(&"a recovered job goes to the dead set"));
                }
            }
        }
        Ok(recovered)
    }

    /// A job whose queue is no list has nowhere else to go.
    fn bury_recovered(&self, worker: &str, id: &HeldId) -> Result<()> {
        let held = self.keys.held(worker);
        let [payload] = self
            .moves()
            .read_held(&held, std::slice::from_ref(id))
            .apply_one()?
            .into_parts();
        let mut moves = self.moves();
        moves
            .require_lapsed(worker)
            .bury_held(&held, id)
            .died_unrun(payload.bytes());
        moves.apply().map(drop)
    }
}

impl Moves<'_> {
    /// A lease of zero needs no grace.
    pub(super) fn end_lease(&mut self, worker: &str) -> &mut Self {
        self.sorted_update(&self.keys.leases(), Moment::default(), &worker)
    }
}
