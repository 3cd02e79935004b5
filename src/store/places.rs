//! The steps that put a job in a place.

use std::time::Duration;

use super::{HeldId, Keys, Moves};
use crate::clock::Moment;
use crate::job::Place;
use crate::json::Raw;

impl Keys {
    /// What the dead set gets in place of these bytes, if they must not go there as they are.
    pub(crate) fn wrap_for_the_dead(&self, bytes: &[u8]) -> Option<String> {
        if bytes.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        let json = str::from_utf8(bytes)
            .ok()
            .filter(|text| Raw::new(text).is_ok())?;
        self.peer().wrap_non_object(json)
    }
}

impl Moves<'_> {
    /// Whatever puts a job in a queue does this too, since emptying a queue can take it off the list.
    pub(crate) fn list_queue(&mut self, queue: &str) -> &mut Self {
        self.set_add(&self.keys.queues(), queue)
    }

    /// Adds jobs at the back of a queue.
    pub(crate) fn enqueue(&mut self, queue: &str, payloads: &[&str]) -> &mut Self {
        let back = self.keys.peer().front().opposite();
        self.list_queue(queue);
        self.list_push(&self.keys.queue(queue), back, payloads)
    }

    /// Adds a job where it runs next.
    pub(crate) fn enqueue_first(&mut self, queue: &str, payload: &[u8]) -> &mut Self {
        let front = self.keys.peer().front();
        self.list_push(&self.keys.queue(queue), front, &[payload])
            .list_queue(queue)
    }

    /// Adds a job to a place other than a queue. Its payload must name its queue.
    pub(crate) fn place(&mut self, place: Place, payload: &str) -> &mut Self {
        self.keys.peer().place(self, place, payload);
        self
    }

    /// Adds any bytes to the dead set.
    pub(crate) fn bury(&mut self, bytes: &[u8]) -> &mut Self {
        let wrapped = self.keys.wrap_for_the_dead(bytes);
        let entry = wrapped.as_ref().map_or(bytes, String::as_bytes);
        let died_at = self.next_death();
        self.sorted_add(&self.keys.dead(), died_at, &entry)
    }

    /// Moves a held job to the dead set, as it is.
    pub(crate) fn bury_held(&mut self, held: &str, id: &HeldId) -> &mut Self {
        let died_at = self.next_death();
        self.move_held_to_sorted(held, id, &self.keys.dead(), died_at)
    }

    /// Moves a held job to the front of its queue, as it is.
    pub(crate) fn requeue_held(&mut self, held: &str, id: &HeldId) -> &mut Self {
        let front = self.keys.peer().front();
        self.move_held_to_list(held, id, &self.keys.queue(&id.queue), front);
        self.list_queue(&id.queue)
    }

    /// Jobs that die in one call keep their order, in which an operator's retry takes them.
    fn next_death(&mut self) -> Moment {
        self.now = self.now + Duration::from_micros(1);
        self.now
    }
}
