//! Rules: limits as a class has them, each with the name under which it counts.

use std::time::Duration;

use super::option::{Limit, LimitList, Scope};
use crate::clock::milliseconds;
use crate::job::{Payload, args};
use crate::json::{ToJson, push_array};

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub limit: Limit,
    /// The class, `*` for any, or `queue/NAME`.
    owner: String,
    /// It ends the name of a limit that would otherwise share its slots with another of the list's:
    /// `/1s` for a shorter rate, or `[0]` for another path.
    suffix: String,
    /// Whether another of the list's limits has the same name and no `by`.
    has_overall_twin: bool,
}

/// What a queue's limits are named by, where a class's have the class.
pub(super) const OF_QUEUE: &str = "queue/";

impl LimitList {
    /// By kind. Of limits that differ only in their counts, the least stands for all.
    pub(super) fn rules(&self, owner: &str) -> Vec<Rule> {
        let name = |limit: &Limit| limit.name.unwrap_or(owner);
        let mut rules = Vec::<Rule>::new();
        for scope in Scope::ALL {
            for limit in self.iter().filter(|limit| limit.scope == scope) {
                let twins = || {
                    let all = self.iter();
                    all.filter(|other| other.scope == scope && name(other) == name(limit))
                };
                let mut rule = Rule::new(*limit, owner);
                rule.has_overall_twin = twins().any(|other| other.by.is_none());
                let last_path = twins().filter_map(|other| other.by).last();
                if let Some(path) = limit.by.filter(|path| Some(*path) != last_path) {
                    rule.suffix.extend(["[", path, "]"]);
                }
                if twins().any(|other| other.by == limit.by && other.interval > limit.interval) {
                    rule.suffix
                        .extend(["/", &span(milliseconds(limit.interval))]);
                }
                let is_same = |other: &&mut Rule| {
                    (other.limit.scope, other.limit.by, other.name())
                        == (scope, limit.by, rule.name())
                };
                match rules.iter_mut().find(is_same) {
                    Some(same) => same.limit.count = same.limit.count.min(limit.count),
                    None => rules.push(rule),
                }
            }
        }
        rules
    }

    /// The limits that a job pauses: those for its keys, or else all.
    pub(crate) fn pauses(&self, job: &Payload, span: Duration) -> Vec<(AppliedLimit, Duration)> {
        let has_keys = self.iter().any(|limit| limit.by.is_some());
        let rules = self.rules(job.class()).into_iter();
        let paused = rules.filter(|rule| rule.limit.by.is_some() == has_keys);
        let applied = |rule: Rule| AppliedLimit {
            id: rule.id_for(job),
            count: rule.limit.count,
        };
        paused.map(|rule| (applied(rule), span)).collect()
    }
}

impl Rule {
    pub(super) fn new(limit: Limit, owner: &str) -> Self {
        Self {
            limit,
            owner: owner.to_owned(),
            suffix: String::new(),
            has_overall_twin: false,
        }
    }

    fn name(&self) -> String {
        [self.limit.name.unwrap_or(&self.owner), &self.suffix].concat()
    }

    /// All that says which slots a job needs, and so all but the count and the interval.
    pub(super) fn shape(&self) -> String {
        let Limit {
            scope, name, by, ..
        } = self.limit;
        let (name, by) = (name.unwrap_or(""), by.unwrap_or(""));
        [scope.name(), ":", name, &self.suffix, ":", by].concat()
    }

    /// What the keys of a job's slots are named by, as in `rate:WebhookJob:example.org`.
    pub(super) fn id_for(&self, job: &Payload) -> String {
        let Limit {
            scope, name, by, ..
        } = self.limit;
        let key = by.and_then(|path| args::at(job.args(), path));
        let key = key.map(|value| value.as_word());
        let has_key = key.is_some() || (by.is_some() && self.has_overall_twin);
        let colon = if has_key { ":" } else { "" };
        let is_for_any = self.owner == "*";
        let owner = if is_for_any { job.class() } else { &self.owner };
        let (name, key) = (name.unwrap_or(owner), key.unwrap_or_default());
        [scope.name(), ":", name, &self.suffix, colon, &key].concat()
    }
}

pub(super) fn span(milliseconds: u64) -> String {
    match milliseconds % 1000 {
        0 => format!("{}s", milliseconds / 1000),
        _ => format!("{milliseconds}ms"),
    }
}

/// As the scripts take them: for each its kind, count, interval in milliseconds, name, suffix
/// and path.
pub(super) fn to_json(rules: &[Rule]) -> String {
    let mut text = String::new();
    push_array(&mut text, rules, |rule, text| {
        let Limit {
            scope, count, by, ..
        } = rule.limit;
        let interval = milliseconds(rule.limit.interval);
        let (name, by) = (rule.limit.name.unwrap_or(&rule.owner), by.unwrap_or(""));
        (scope.name(), count, interval, name, &rule.suffix, by).write_json(text);
    });
    text
}

/// A limit as it applies to the jobs of one key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AppliedLimit {
    id: String,
    pub count: u32,
}

impl AppliedLimit {
    pub(crate) fn id(&self) -> String {
        self.id.clone()
    }

    /// Reads a member of the set of limits in use, such as `rate 5 WebhookJob:example.org`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(' ')?;
        let (count, name) = rest.split_once(' ')?;
        Some(Self {
            id: [Scope::named(kind)?.name(), ":", name].concat(),
            count: count.parse().ok()?,
        })
    }
}
