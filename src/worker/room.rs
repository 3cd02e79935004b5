//! What a worker does while Redis is full. Acks that only move jobs go on, so that it can drain. One
//! that would add to it waits in the worker, and its class's other jobs are put off unstarted.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Shared;
use crate::store::Ack;
use crate::util::threads::lock;

pub(super) const PUT_OFF_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Room(Mutex<Shortage>);

#[derive(Default)]
struct Shortage {
    classes: Vec<String>,
    /// When the last of their jobs that were put off is due.
    until: Option<Instant>,
}

impl Room {
    pub(super) fn classes_to_put_off(&self) -> Vec<String> {
        let mut shortage = lock(&self.0);
        if !shortage.classes.is_empty() {
            shortage.until = Some(Instant::now() + PUT_OFF_FOR);
        }
        shortage.classes.clone()
    }

    pub(super) fn has_put_off_jobs(&self) -> bool {
        lock(&self.0).until.is_some_and(|it| it > Instant::now())
    }
}

impl Shared {
    /// For a sync that had acks which add to Redis. These are the ones that found no room.
    pub(super) fn note_room(&self, refused: &[Ack]) {
        let mut shortage = lock(&self.room.0);
        if refused.is_empty() {
            shortage.classes.clear();
        }
        let is_news = shortage
            .until
            .is_none_or(|it| it.elapsed() > 10 * PUT_OFF_FOR);
        for class in refused
            .iter()
            .flat_map(|ack| &ack.job)
            .map(|job| job.class())
        {
            if !shortage.classes.iter().any(|known| known == class) {
                shortage.classes.push(class.to_owned());
                if is_news {
                    self.log.warn(format_args!(
                        "Redis is full, so the jobs of {class} wait for room for their follow-ups or results"
                    ));
                }
            }
        }
    }
}
