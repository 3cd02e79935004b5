//! A producer that has no client of stdq's, and only does `LPUSH` and `ZADD`. Its jobs are ordered
//! and unique only because workers admit them.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use stdq::json;

use crate::reliability::app::{FOREIGN_ORDERED, FOREIGN_UNIQUE};
use crate::reliability::journal::{Entry, Journal};
use crate::support::{Connection, Dice, Redis};

/// Above those of the other producer.
pub const FIRST_ID: u32 = 1 << 30;
const BETWEEN_PUSHES: Duration = Duration::from_millis(10);
const ORDER_KEYS: usize = 5;
const JOBS_IN_A_PUSH: u32 = 3;

/// One command that Redis confirmed. Its jobs share a key.
#[derive(Debug)]
pub struct Push {
    first_id: u32,
    key: u32,
    is_ordered: bool,
    is_scheduled: bool,
}

pub struct Producer {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Vec<Push>>,
}

impl Producer {
    pub fn start(redis: &Redis, mut dice: Dice) -> Self {
        let (socket, (stop, stopped)) = (redis.socket(), mpsc::channel());
        let thread = thread::spawn(move || {
            let (mut confirmed, mut next_id) = (Vec::new(), FIRST_ID);
            while stopped.recv_timeout(BETWEEN_PUSHES) == Err(RecvTimeoutError::Timeout) {
                let push = Push::new(next_id, &mut dice);
                next_id += JOBS_IN_A_PUSH;
                let reply = Connection::open(&socket).and_then(|mut it| it.try_call(&push.words()));
                if reply.is_ok_and(|reply| reply["error"].is_null()) {
                    confirmed.push(push);
                }
            }
            confirmed
        });
        Self { stop, thread }
    }

    pub fn finish(self) -> Vec<Push> {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}

impl Push {
    fn new(first_id: u32, dice: &mut Dice) -> Self {
        let (is_ordered, is_scheduled) = (dice.one_in(4), dice.one_in(3));
        // A scheduled job takes its place only when it is due, so it shares no key with a queued one.
        let order_key = 2 * dice.below(ORDER_KEYS) as u32 + u32::from(is_scheduled);
        Self {
            first_id,
            key: if is_ordered { order_key } else { first_id },
            is_ordered,
            is_scheduled,
        }
    }

    fn ids(&self) -> impl Iterator<Item = u32> + use<> {
        self.first_id..self.first_id + JOBS_IN_A_PUSH
    }

    fn words(&self) -> Vec<String> {
        let class = match self.is_ordered {
            true => FOREIGN_ORDERED.class(),
            false => FOREIGN_UNIQUE.class(),
        };
        let mut words = match self.is_scheduled {
            true => vec!["ZADD".to_owned(), "schedule".to_owned()],
            false => vec!["LPUSH".to_owned(), "queue:default".to_owned()],
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        for id in self.ids() {
            if self.is_scheduled {
                let due = now + Duration::from_millis((100 + id - self.first_id).into());
                words.push(due.as_secs_f64().to_string());
            }
            let jid = format!("foreign{id}");
            let job =
                json!({"class": class, "args": [id, self.key], "queue": "default", "jid": jid});
            words.push(job.to_string());
        }
        words
    }
}

/// Checks that no job is lost, that each key keeps its order, and that equal jobs run once. It
/// returns the number of jobs.
pub fn each_option_holds(redis: &Redis, pushes: &[Push]) -> usize {
    let journal = Journal::read(redis);
    let mut stories = HashMap::<u32, Vec<Entry>>::new();
    for entry in journal.entries().filter(|entry| entry.id >= FIRST_ID) {
        stories.entry(entry.id).or_default().push(entry);
    }
    // From its first sign of life to its first success.
    let span = |id: u32| {
        let story = stories.get(&id)?;
        let done = story.iter().find(|entry| entry.event == "done");
        Some(story[0].place..done.unwrap_or_else(|| panic!("lost: {story:?}")).place)
    };
    let mut last_of_key = HashMap::new();
    for push in pushes {
        let mut runs: Vec<_> = push.ids().filter_map(span).collect();
        if push.is_ordered {
            assert_eq!(runs.len(), JOBS_IN_A_PUSH as usize, "lost: {push:?}");
            let last = runs.last().unwrap().clone();
            runs.splice(..0, last_of_key.insert(push.key, last));
        } else {
            // Scheduled ones may reach the queue one by one, and so after their equal has ended.
            let most = if push.is_scheduled { runs.len() } else { 1 };
            assert!((1..=most).contains(&runs.len()), "{runs:?} for {push:?}");
            runs.sort_by_key(|run| run.start);
        }
        let take_turns = runs.is_sorted_by(|one, next| one.end < next.start);
        assert!(take_turns, "{runs:?} for {push:?}");
    }
    assert!(!last_of_key.is_empty());
    pushes.len() * JOBS_IN_A_PUSH as usize
}
