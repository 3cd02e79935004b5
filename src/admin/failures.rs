//! Failures, grouped by what went wrong.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{Place, Record};
use crate::util::sort;

/// The failed jobs of one class that have one class of error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailureGroup {
    /// How many there are.
    pub count: u64,
    /// How many of them are dead. The others wait for a retry.
    pub dead: u64,
    /// The one that failed last. It has the group's class and error class.
    pub latest: Record,
}

#[derive(PartialEq, Eq, Hash)]
struct GroupName {
    class: Option<String>,
    error: Option<String>,
}

/// The groups so far, in the order that they were met.
#[derive(Default)]
pub(super) struct Groups {
    groups: Vec<FailureGroup>,
    indexes: HashMap<GroupName, usize>,
}

impl Groups {
    /// A job with no error, such as one that was killed, is grouped by its class alone.
    pub(super) fn add(&mut self, record: Record) {
        let name = GroupName {
            class: record.class().map(String::from),
            error: record.error_class().map(String::from),
        };
        let dead = u64::from(*record.place() == Place::Dead);
        let index = *self.indexes.entry(name).or_insert(self.groups.len());
        let Some(group) = self.groups.get_mut(index) else {
            return self.groups.push(FailureGroup {
                count: 1,
                dead,
                latest: record,
            });
        };
        group.count += 1;
        group.dead += dead;
        if record.failed_at() >= group.latest.failed_at() {
            group.latest = record;
        }
    }

    pub(super) fn largest_first(mut self) -> Vec<FailureGroup> {
        sort::by_key(&mut self.groups, |group| Reverse(group.count));
        self.groups
    }
}
