//! The worker's limits, as `waiting.lua` knows them.
//!
//! A *shape* names a class's limits without their counts. Waiting jobs are stored under it, and each
//! sync brings the counts, so a changed count applies to jobs that already wait.

use std::sync::Arc;

use super::{Limit, Slots};
use crate::job::{Options, Payload};
use crate::json::{Object, Raw, Value};

/// Jobs that may be killing workers run one at a time in each, so that a crash points at one.
const SUSPECTS: Limit = Limit::per_process(1).name("(suspects)");

pub(crate) struct Shapes {
    /// For each handler, and last for classes that have none.
    classes: Vec<Class>,
    /// Each shape's counts, as a sync takes them.
    pub json: String,
}

struct Class {
    usual: Shape,
    suspect: Shape,
}

pub(crate) struct Shape {
    pub name: Arc<str>,
    limits: Vec<Limit>,
}

impl Shapes {
    pub(crate) fn new(handlers: &mut dyn Iterator<Item = (&'static str, &Options)>) -> Self {
        let handlers = handlers.map(|(class, options)| (class, options.limits));
        let mut classes = Vec::new();
        for (class, limits) in handlers.chain([("", [None; 3])]) {
            let limits: Vec<_> = limits.into_iter().flatten().collect();
            // Classes with no limits share one shape, which keeps the JSON short.
            let class = if limits.is_empty() { "" } else { class };
            classes.push(Class {
                suspect: Shape::new(class, [&limits[..], &[SUSPECTS]].concat()),
                usual: Shape::new(class, limits),
            });
        }
        let mut counts = Object::default();
        for shape in classes
            .iter()
            .flat_map(|class| [&class.usual, &class.suspect])
        {
            if !shape.limits.is_empty() {
                counts.insert(
                    &shape.name,
                    shape.limits.iter().map(Limit::rule).collect::<Vec<_>>(),
                );
            }
        }
        Self {
            classes,
            json: Value::Object(counts).to_string(),
        }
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

impl Shape {
    fn new(class: &str, limits: Vec<Limit>) -> Self {
        let mut name = class.to_owned();
        for limit in &limits {
            name.extend([" ", &limit.shape()]);
        }
        Self {
            name: name.replace('\n', " ").into(),
            limits,
        }
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.limits.is_empty()
    }

    pub(crate) fn slots_for(&self, job: &Payload) -> Slots {
        Slots::new(self.limits.iter().map(|limit| limit.applied_to(job)))
    }

    /// Whether this is the line in which jobs of the shape wait for these slots.
    pub(crate) fn waits_in(&self, line: &str, slots: &Slots) -> bool {
        let after_queue = Raw::new(line).into_iter().flat_map(Raw::items).skip(1);
        let limits = slots.all().iter().map(|slot| &*slot.limit);
        after_queue
            .map(Raw::as_word)
            .eq([&*self.name].into_iter().chain(limits))
    }
}
