//! The fetch, which moves jobs from queues into a worker's held hash. `lua/fetch.lua` is its other half.

use std::rc::Rc;
use std::sync::Arc;
use std::{iter, vec};

use super::jobs::BACKLOG;
use super::{Answer, HeldId, Holder, MAX_BYTES, Moves, Part, Queue, SyncRequest, lua};
use crate::redis::{Reply, Word};

pub(crate) static SCREEN: Part = Part {
    needs: &[],
    source: lua!("lua/screen.lua"),
};
pub(crate) static FETCH: Part = Part {
    needs: &[&SCREEN, &BACKLOG],
    source: lua!("lua/fetch.lua"),
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Fetch {
    pub wanted: usize,
    /// For the first job's id. The others count up from it.
    pub first_number: u64,
    /// How many jobs the worker has asked for before. Weights are kept by it.
    pub draws: u64,
}

#[derive(Default)]
pub(crate) struct FetchReply {
    /// For `take_jobs`.
    jobs: vec::IntoIter<Reply>,
    /// The queues that had no more jobs that could run.
    pub empty: Vec<Arc<str>>,
    /// Those whose keys are not lists.
    pub broken: Vec<Arc<str>>,
    /// The one at whose waiting jobs it stopped, since the sync had brought no thread or no limits.
    pub stopped_at: Option<Arc<str>>,
    /// The one whose next job may need admission. The fetch stopped there too.
    pub to_admit: Option<Arc<str>>,
}

/// Has the fetch stop at the jobs of a class that lack a mark. Redis tells them by their text.
#[derive(Clone, PartialEq)]
pub(crate) struct Screen {
    /// `None` for every queue. Such a screen is for jobs that must not be fetched unadmitted.
    queue: Option<Arc<str>>,
    name: String,
    mark: String,
}

impl Screen {
    /// Without a class, it is for any.
    pub(crate) fn new(queue: Option<Arc<str>>, class: Option<&str>, mark: &str) -> Self {
        // Clients escape other characters in different ways.
        let is_other = |letter: char| !(letter.is_ascii_alphanumeric() || "_:.-".contains(letter));
        let name = class.map(|class| class.rsplit(is_other).next().unwrap_or_default());
        // A search costs most where its first letter is common, as those of a jid are.
        let name = name.unwrap_or_default();
        let distinct = name.trim_start_matches(['a', 'b', 'c', 'd', 'e', 'f']);
        Self {
            queue,
            name: [if distinct.len() > 4 { distinct } else { name }, "\""].concat(),
            mark: [mark, "\":"].concat(),
        }
    }

    pub(crate) fn words_for<'a>(screens: &'a [Self], queue: &str) -> Vec<&'a str> {
        let applies = |screen: &&Self| screen.queue.as_deref().is_none_or(|own| own == queue);
        let screens = screens.iter().filter(applies);
        let rigour = |it: &Self| if it.queue.is_none() { "strict" } else { "" };
        let words = screens.flat_map(|it| [&*it.name, &*it.mark, rigour(it)]);
        words.collect()
    }
}

/// A job that a sync has moved into the held hash.
pub(crate) struct Fetched {
    pub id: HeldId,
    /// Empty if it was over the limit of size.
    pub payload: Vec<u8>,
    /// The line whose slots it has been handed.
    pub line: Option<Rc<str>>,
}

impl Moves<'_> {
    pub(super) fn begin_sync(&mut self, holder: &Holder, request: &SyncRequest) -> &mut Self {
        let queues = request.queues.iter();
        let queues: Vec<&dyn Word> = queues
            .flat_map(|queue| [&queue.name as &dyn Word, &queue.weight])
            .collect();
        let paused = self.keys.paused();
        let chunk = MAX_BYTES / request.payload_bytes.clamp(1, MAX_BYTES);
        let head: [&dyn Word; 5] = [
            &"begin_sync",
            &holder.held,
            &paused,
            &request.starts,
            &chunk,
        ];
        self.using(&FETCH).long_step(&head, &queues);
        for Queue { name, .. } in request.queues {
            let screens = Screen::words_for(request.screens, name);
            if !screens.is_empty() {
                self.step_with_list(&[&"screen", name], &screens);
            }
        }
        self
    }

    pub(super) fn fetch(&mut self, fetch: Fetch) -> Answer<Reply> {
        let front = self.keys.peer().front().name();
        let prefix = self.keys.queue("");
        self.using(&FETCH).step(&[
            &"fetch",
            &fetch.first_number,
            &fetch.draws,
            &fetch.wanted,
            &front,
            &prefix,
        ]);
        self.answer(|reply| reply)
    }
}

impl FetchReply {
    pub(super) fn read(result: Reply, queues: &[Queue]) -> Self {
        let names = |indexes: Reply| {
            let indexes = indexes.into_items();
            indexes.filter_map(|it| name_at(&it, queues)).collect()
        };
        let [jobs, empty, broken, stopped_at, to_admit] = result.into_parts();
        Self {
            jobs: jobs.into_items(),
            empty: names(empty),
            broken: names(broken),
            stopped_at: name_at(&stopped_at, queues),
            to_admit: name_at(&to_admit, queues),
        }
    }

    /// The newly held jobs, in order.
    pub(crate) fn take_jobs(
        &mut self,
        fetch: Option<Fetch>,
        queues: &[Queue],
    ) -> impl Iterator<Item = Fetched> {
        let mut number = fetch.map_or(0, |fetch| fetch.first_number);
        let mut queue = None;
        let mut line = None;
        iter::from_fn(move || {
            let payload = loop {
                match self.jobs.next()? {
                    Reply::Bytes(payload) => break payload,
                    pair @ Reply::Array(_) => {
                        let [index, name] = pair.into_parts();
                        queue = name_at(&index, queues);
                        line = Some(name.text().into());
                    }
                    index => {
                        queue = name_at(&index, queues);
                        line = None;
                    }
                }
            };
            let id = HeldId {
                number,
                queue: queue.clone()?,
            };
            number += 1;
            Some(Fetched {
                id,
                payload,
                line: line.clone(),
            })
        })
    }
}

fn name_at(index: &Reply, queues: &[Queue]) -> Option<Arc<str>> {
    let Reply::Integer(index) = index else {
        return None;
    };
    Some(queues.get(*index as usize)?.name.clone())
}
