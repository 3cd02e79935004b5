//! The limits that there are, whether or not they are in use, as operators see them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::option::Scope;
use super::rules::OF_QUEUE;
#[cfg(feature = "cli")]
use super::{LimitList, QueueLimits, rules::to_json};
use crate::error::{Error, Result};
use crate::json::{FromJson, Raw};
use crate::store::Store;

/// It displays as in a config file: `HookJob: rate 5 per 60s by 0`.
#[derive(Clone, Debug)]
pub(crate) struct DeclaredLimit {
    pub(super) owner: String,
    pub(super) scope: Scope,
    pub count: u32,
    milliseconds: u64,
    pub(super) name: String,
    /// What tells it from the class's other limits of that kind and name.
    pub(super) suffix: String,
    pub by: Option<String>,
}

impl DeclaredLimit {
    /// `rules` is as `to_json` writes them.
    fn parse_all(owner: &str, rules: &str) -> Vec<Self> {
        let parse = |rule: Raw| {
            let (kind, count, milliseconds, name, suffix, by): (String, _, _, _, _, String) =
                FromJson::from_json(rule).ok()?;
            Some(Self {
                owner: owner.to_owned(),
                scope: Scope::named(&kind)?,
                count,
                milliseconds,
                name,
                suffix,
                by: Some(by).filter(|path| !path.is_empty()),
            })
        };
        let rules = Raw::new(rules).into_iter().flat_map(Raw::items);
        rules.filter_map(parse).collect()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn of_class(class: &str, limits: &LimitList) -> Vec<Self> {
        Self::parse_all(class, &to_json(&limits.rules(class)))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn of_queues(limits: &QueueLimits) -> Vec<Self> {
        let of_one =
            |(queue, list): &(String, _)| Self::of_class(&[OF_QUEUE, queue].concat(), list);
        limits.0.iter().flat_map(of_one).collect()
    }

    /// The one that has this id for some key, or for all.
    pub(crate) fn with_id<'a>(all: &'a [Self], id: &str) -> Option<&'a Self> {
        // A class's own colons make `A::B` look like a key of `A`, so the longest name wins.
        let candidates = all.iter().filter(|limit| match limit.after_name(id) {
            Some(rest) => rest.is_empty() || (limit.by.is_some() && rest.starts_with(':')),
            None => false,
        });
        let for_any_class = || {
            let mut of_any = all
                .iter()
                .filter(|it| it.name == "*" && it.suffix.is_empty());
            of_any.find(|limit| id.starts_with(limit.scope.name()))
        };
        candidates
            .max_by_key(|limit| (limit.name.len(), limit.by.is_none()))
            .or_else(for_any_class)
    }

    /// Classes that share a limit each declare it.
    pub(crate) fn distinct<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let by_id = BTreeMap::from_iter(all.into_iter().map(|limit| (limit.id(None), limit)));
        by_id.into_values().collect()
    }

    fn after_name<'a>(&self, id: &'a str) -> Option<&'a str> {
        let parts = [self.scope.name(), ":", &self.name, &self.suffix];
        parts
            .iter()
            .try_fold(id, |rest, part| rest.strip_prefix(part))
    }

    /// Its id for one key, or else for all.
    pub(crate) fn id(&self, key: Option<&str>) -> String {
        let mut id = [self.scope.name(), ":", &self.name, &self.suffix].concat();
        if self.by.is_some() {
            id.extend([":", key.unwrap_or("*")]);
        }
        id
    }

    /// The same, if jobs would obey an override of that id.
    pub(crate) fn id_to_override(&self, key: Option<&str>) -> Result<String> {
        if self.name == "*" && key.is_some() {
            return Err(Error::invalid(
                "the limit of \"*\" counts each class apart, so one key of it cannot be overridden",
            ));
        }
        Ok(self.id(key))
    }

    pub(super) fn interval(&self) -> Option<Duration> {
        (self.scope == Scope::Rate).then(|| Duration::from_millis(self.milliseconds))
    }

    pub(super) fn queue(&self) -> Option<&str> {
        self.owner.strip_prefix(OF_QUEUE)
    }
}

impl fmt::Display for DeclaredLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.name, self.scope.name(), self.count)?;
        if self.scope == Scope::Rate {
            write!(f, " per {}", super::rules::span(self.milliseconds))?;
        }
        self.by.iter().try_for_each(|path| write!(f, " by {path}"))
    }
}

impl Store {
    /// What workers have declared, by class, and then those of `configured` whose classes they have not.
    pub(crate) fn declared_limits(
        &self,
        configured: &[DeclaredLimit],
    ) -> Result<Vec<DeclaredLimit>> {
        let found = self.scan_whole("HSCAN", vec![self.keys.declared_limits()])?;
        let found = BTreeMap::from_iter(found.concat());
        let mut all = Vec::new();
        for (owner, rules) in &found {
            all.extend(DeclaredLimit::parse_all(owner, rules));
        }
        let others = configured
            .iter()
            .filter(|it| !found.contains_key(&it.owner));
        all.extend(others.cloned());
        Ok(all)
    }
}
