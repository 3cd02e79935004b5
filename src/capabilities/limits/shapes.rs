//! The worker's limits, as `waiting.lua` knows them.
//!
//! A *shape* names a class's limits without their counts. Waiting jobs are stored under it, and each
//! sync brings the counts, so a changed count applies to jobs that already wait.

use std::sync::Arc;

use super::rules::{OF_QUEUE, Rule, to_json};
use super::{Limit, QueueLimits, Slots};
use crate::job::{Options, Payload};
use crate::json::Raw;
use crate::store::Queue;

/// Jobs that may be killing workers run one at a time in each, so that a crash points at one.
const SUSPECTS: Limit = Limit::per_process(1).name("(suspects)");

pub(crate) struct Shapes {
    /// For each handler, and last for classes that have none.
    classes: Vec<Class>,
    /// By `queue/NAME`: the queues that have limits, and then the worker's others.
    queues: Vec<(String, Vec<Rule>)>,
    /// How many have.
    limited_queues: usize,
    /// The rules of each shape and limited queue, as a sync takes them.
    pub(super) text: String,
}

struct Class {
    name: &'static str,
    usual: Shape,
    suspect: Shape,
}

pub(crate) struct Shape {
    pub name: Arc<str>,
    rules: Vec<Rule>,
}

impl Shapes {
    pub(crate) fn new(
        handlers: &mut dyn Iterator<Item = (&'static str, &Options)>,
        queue_limits: &QueueLimits,
        served: &[Queue],
    ) -> Self {
        let handlers = handlers.map(|(class, options)| (class, options.limits.rules(class)));
        let mut classes = Vec::new();
        for (name, rules) in handlers.chain([("", Vec::new())]) {
            // Classes with no limits share one shape, which keeps the JSON short.
            let owner = if rules.is_empty() { "" } else { name };
            let with_suspects = [&rules[..], &[Rule::new(SUSPECTS, owner)]].concat();
            classes.push(Class {
                name,
                suspect: Shape::new(owner, with_suspects),
                usual: Shape::new(owner, rules),
            });
        }
        let mut text = String::new();
        for shape in classes.iter().flat_map(|it| [&it.usual, &it.suspect]) {
            if !shape.is_unlimited() {
                add_rules(&mut text, &shape.name, &shape.rules);
            }
        }
        let mut queues = Vec::new();
        for (queue, limits) in &queue_limits.0 {
            let owner = [OF_QUEUE, queue].concat();
            let rules = limits.rules(&owner);
            add_rules(&mut text, &owner, &rules);
            queues.push((owner, rules));
        }
        for queue in served {
            if queue_limits.0.iter().all(|(name, _)| **name != *queue.name) {
                queues.push(([OF_QUEUE, &queue.name].concat(), Vec::new()));
            }
        }
        Self {
            queues,
            limited_queues: queue_limits.0.len(),
            classes,
            text,
        }
    }

    /// The rules of each class and queue, even if it has none.
    pub(super) fn by_owner(&self) -> impl Iterator<Item = (&str, &[Rule])> {
        let classes = self.classes.iter().map(|it| (it.name, &*it.usual.rules));
        classes.chain(
            self.queues
                .iter()
                .map(|(owner, rules)| (&**owner, &**rules)),
        )
    }

    pub(super) fn has_limited_queues(&self) -> bool {
        self.limited_queues > 0
    }

    pub(crate) fn slots_for(&self, shape: &Shape, queue: &str, job: &Payload) -> Slots {
        let mut limited = self.queues[..self.limited_queues].iter();
        let found = limited.find(|(owner, _)| owner.strip_prefix(OF_QUEUE) == Some(queue));
        Slots::new(&shape.rules, found.map_or(&[], |(_, rules)| rules), job)
    }

    pub(crate) fn of(&self, handler: Option<usize>, job: &Payload) -> &Shape {
        let class = &self.classes[handler.unwrap_or(self.classes.len() - 1)];
        if job.is_suspect() {
            &class.suspect
        } else {
            &class.usual
        }
    }
}

/// A script can find one shape's rules in this without reading the others.
fn add_rules(text: &mut String, name: &str, rules: &[Rule]) {
    let heading = ["\n\n", name, "\n"].concat();
    if !text.contains(&heading) {
        text.extend([heading, to_json(rules)]);
    }
}

impl Shape {
    fn new(class: &str, rules: Vec<Rule>) -> Self {
        let mut name = class.to_owned();
        for rule in &rules {
            name.extend([" ", &rule.shape()]);
        }
        Self {
            name: name.replace('\n', " ").into(),
            rules,
        }
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether this is the line in which jobs of the shape wait for these slots.
    pub(crate) fn waits_in(&self, line: &str, slots: &Slots) -> bool {
        let after_queue = Raw::new(line).into_iter().flat_map(Raw::items).skip(1);
        let limits = slots.of_class().iter().map(|slot| &*slot.limit);
        after_queue
            .map(Raw::as_word)
            .eq([&*self.name].into_iter().chain(limits))
    }
}
