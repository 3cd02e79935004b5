//! Pushing a batch that is too large for one call, all of it or nothing.
//!
//! Its members are first *staged* in chunks, which no worker sees and which expire by themselves.
//! One call then opens the batch, and from there on it is certain to be whole: the producer adds the
//! chunks one by one, and if it stops, a worker does.

use std::time::Duration;

use super::Opening;
use crate::clock::Moment;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Entry, Payload};
use crate::json::{Raw, ToJson, push_array};
use crate::redis::{Reply, nothing_done};
use crate::store::{Moves, Part, Store, keys, lua};

/// How long the chunks of a batch that was never opened stay after the last of them.
const WHILE_STAGING: Duration = Duration::from_secs(3600);
/// And those of an open one, whose jobs are to run even if the batch itself has expired.
const WHILE_OPEN: Duration = Duration::from_secs(100 * 365 * 86_400);
/// How long after one chunk was added the next is left to the producer.
const PRODUCERS_TURN: Duration = Duration::from_secs(5);

static STAGE: Part = Part {
    needs: &[&super::LUA],
    source: lua!("stage.lua"),
};

keys! {
    /// Hash of a batch's chunks by number, and of the number of the `next`.
    staged(id) = own "staged:";
    /// Sorted set of the open batches that have chunks left, by when a worker is to add the next.
    staging() = own "staging";
}

impl Store {
    pub(super) fn push_in_chunks(
        &self,
        batch: &Opening,
        chunks: &[&[Entry]],
        replicas: u32,
    ) -> Result<Vec<Option<String>>> {
        let staged = self.keys.staged(&batch.id);
        for (number, chunk) in chunks.iter().enumerate() {
            let mut moves = self.adding_moves();
            moves.check_places(chunk);
            moves.require_no_key(&self.keys.batch(&batch.id));
            moves.hash_set(&staged, &[(&number, &to_text(chunk))]);
            let staging = moves.expire_in(&staged, WHILE_STAGING).apply_one();
            if staging.map_err(nothing_done)? != Reply::Nil {
                return Err(Error::invalid("its batch exists already"));
            }
        }

        let members: usize = chunks.iter().map(|chunk| chunk.len()).sum();
        let mut moves = self.adding_moves();
        moves.precondition();
        // The first and the last tell that neither a deadline nor a failover has taken any.
        moves
            .require_field(&staged, &0)
            .require_field(&staged, &(chunks.len() - 1));
        moves.open_batch(batch).expire_in(&staged, WHILE_OPEN);
        moves.using(&STAGE).step(&[&"stage", &batch.id, &members]);
        let pushing = moves.leave_to_the_producer(&batch.id).push(&[]);
        self.finish_push(&moves, pushing, replicas)?;

        let mut originals = Vec::with_capacity(members);
        for (number, chunk) in chunks.iter().enumerate() {
            originals.extend(self.add_chunk(&batch.id, number, chunk).map_err(|error| {
                let problem = format!(
                    "Redis has the batch, and a worker will enqueue the rest of it: {error}"
                );
                Error::new(ErrorKind::Unconfirmed, problem)
            })?);
        }
        Ok(originals)
    }

    /// Adds a chunk of a batch whose producer has stopped. False if there is no such batch.
    pub(super) fn add_abandoned_chunk(&self) -> Result<bool> {
        let mut look = self.moves();
        look.using(&STAGE).step(&[&"read_abandoned_chunk"]);
        let [id, number, text] = look.apply_one()?.into_parts();
        if id == Reply::Nil {
            return Ok(false);
        }
        let chunk = from_text(text.text())?;
        self.add_chunk(id.text(), number.integer() as usize, &chunk)?;
        // The next is due at once, since nobody else is at it.
        let mut moves = self.moves();
        moves.sorted_update(&self.keys.staging(), Moment::default(), &id.text());
        moves.apply().map(|_| true)
    }

    /// It does nothing if another has added the chunk. A full Redis takes it, since it only moves.
    fn add_chunk(&self, id: &str, number: usize, chunk: &[Entry]) -> Result<Vec<Option<String>>> {
        let mut moves = self.moves();
        moves.check_places(chunk).using(&STAGE);
        moves.step(&[&"require_next_chunk", &id, &number]);
        let pushing = moves.leave_to_the_producer(id).push(chunk);
        moves.step(&[&"end_chunk", &id, &number, &chunk.len()]);
        match self.finish_push(&moves, pushing, 0) {
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(vec![None; chunk.len()]),
            outcome => outcome,
        }
    }
}

impl Moves<'_> {
    fn leave_to_the_producer(&mut self, id: &str) -> &mut Self {
        self.sorted_add(&self.keys.staging(), self.now + PRODUCERS_TURN, &id)
    }
}

/// A JSON array with the queue, the time at which it is due, and the payload of each job.
fn to_text(chunk: &[Entry]) -> String {
    let mut text = String::new();
    push_array(&mut text, chunk, |job, text| {
        let due = job.at.map(|at| at.to_string());
        (&*job.queue, due, job.payload.raw()).write_json(text);
    });
    text
}

fn from_text(text: &str) -> Result<Vec<Entry>> {
    let entry = |job: Raw| {
        let mut parts = job.items();
        let mut next = || parts.next().unwrap_or(Raw::NULL);
        let (queue, due, payload) = (next().as_word(), next().as_word(), next().text());
        let mut entry = Entry::new(Payload::parse(payload.into())?, queue.into_owned());
        entry.at = Moment::from_score(&due);
        Ok(entry)
    };
    Raw::new(text)?.items().map(entry).collect()
}
