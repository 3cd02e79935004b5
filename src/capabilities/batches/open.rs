//! Pushing a new batch with its first members.

use super::{LUA, Opening};
use crate::clock::milliseconds;
use crate::error::Result;
use crate::job::Entry;
use crate::store::{Moves, Store};

impl Store {
    /// All of it or nothing, as for [`Store::push`].
    pub(crate) fn push_batch(
        &self,
        batch: &Opening,
        members: &[Entry],
        replicas: u32,
    ) -> Result<Vec<Option<String>>> {
        let chunks = Entry::in_calls(members);
        if chunks.len() > 1 {
            return self.push_in_chunks(batch, &chunks, replicas);
        }
        let mut moves = self.adding_moves();
        moves.check_places(members).open_batch(batch);
        let pushing = moves.push(members);
        // A batch with no members calls back at once.
        moves
            .using(&LUA)
            .step(&[&"conclude", &self.keys.batch(&batch.id)]);
        self.finish_push(&moves, pushing, replicas)
    }
}

impl Moves<'_> {
    /// The move ends with 0 if the batch's parent is missing, and with 1 if the batch exists.
    pub(super) fn open_batch(&mut self, batch: &Opening) -> &mut Self {
        let keys = self.keys;
        let now = self.now;
        let key = keys.batch(&batch.id);
        self.require_no_key(&key);
        if let Some(parent) = &batch.parent {
            let parent = keys.batch(parent);
            self.require_live(&parent);
            self.using(&LUA).step(&[&"join", &parent, &batch.id]);
            self.hash_set(&key, &[(&"parent", &parent)]);
        }
        self.hash_set(
            &key,
            &[
                (&"id", &batch.id),
                (&"description", &batch.description),
                (&"created_at", &now),
            ],
        );
        self.using(&LUA)
            .step(&[&"expire_batch", &key, &milliseconds(batch.ttl)])
            .expire_for_older_workers(&key, batch.ttl);
        for (event, callback) in [
            ("complete", &batch.on_complete),
            ("success", &batch.on_success),
        ] {
            if let Some(callback) = callback {
                self.store_callback(&key, event, callback);
            }
        }
        self.step(&[&"ZREMRANGEBYSCORE", &keys.batches(), &"-inf", &now]);
        self.sorted_add(&keys.batches(), now + batch.ttl, &batch.id)
    }

    fn store_callback(&mut self, batch: &str, event: &str, callback: &Entry) {
        // The script that enqueues it adds the time.
        let payload = callback.payload.edit().remove(&["enqueued_at"]).finish();
        self.hash_set(
            batch,
            &[
                (&event, &payload),
                (&format!("{event}:queue"), &&*callback.queue),
                (&format!("{event}:jid"), &callback.payload.jid()),
            ],
        );
    }
}
