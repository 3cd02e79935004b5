//! Changing a limit's count while workers run.

use std::collections::BTreeMap;
use std::time::Duration;

use super::option::Scope;
use super::rules::OF_QUEUE;
use super::{CHANGE, DeclaredLimit};
use crate::error::{Error, Result};
use crate::store::{Moves, Store};

/// Another count for a limit, for [`Admin::set_limit`](crate::admin::Admin::set_limit).
///
/// ```no_run
/// use stdq::admin::{Admin, LimitOverride};
///
/// let admin = Admin::new(stdq::Client::from_env()?);
/// admin.set_limit(&LimitOverride::of("HookJob").key("example.org").rate(50))?;
/// admin.set_limit(&LimitOverride::of("mail").concurrent(0))?;
/// admin.reset_limit(&LimitOverride::of("mail"))?;
/// # Ok::<(), stdq::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LimitOverride {
    name: String,
    pub(crate) key: Option<String>,
    by: Option<String>,
    per: Option<Duration>,
    /// By kind.
    counts: [Option<u32>; 3],
    /// Those of a config file, which no worker may have declared yet.
    pub(crate) configured: Vec<DeclaredLimit>,
}

impl LimitOverride {
    /// For the limits that have this name, or else are this class's or this queue's.
    pub fn of(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Only for the jobs that have this value at the limit's [`by`](crate::Limit::by). It beats an
    /// override for all keys.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Picks the limit with this [`by`](crate::Limit::by), where there are several of a kind.
    pub fn by(mut self, path: impl Into<String>) -> Self {
        self.by = Some(path.into());
        self
    }

    /// Picks the rate with this interval, where there are several.
    pub fn per(mut self, interval: Duration) -> Self {
        self.per = Some(interval);
        self
    }

    /// The count of the `per_process` limit.
    pub fn per_process(self, count: u32) -> Self {
        self.count(Scope::Process, count)
    }

    /// The count of the `concurrent` limit.
    pub fn concurrent(self, count: u32) -> Self {
        self.count(Scope::Fleet, count)
    }

    /// The count of the `rate`, whose interval stays as it is.
    pub fn rate(self, count: u32) -> Self {
        self.count(Scope::Rate, count)
    }

    fn count(mut self, scope: Scope, count: u32) -> Self {
        self.counts[scope as usize] = Some(count);
        self
    }

    /// One for each id.
    fn named<'a>(&self, all: &'a [DeclaredLimit]) -> Result<Vec<&'a DeclaredLimit>> {
        let name = &*self.name;
        let by_id = |test: &dyn Fn(&DeclaredLimit) -> bool| {
            let found = DeclaredLimit::distinct(all.iter().filter(|limit| test(limit)));
            (!found.is_empty()).then_some(found)
        };
        by_id(&|it| it.owner == name || it.name == name || [&*it.name, &it.suffix].concat() == name)
            .or_else(|| by_id(&|it| it.queue() == Some(name)))
            .ok_or_else(|| {
                let mut names = Vec::from_iter(all.iter().take(20).map(|limit| &*limit.name));
                names.dedup();
                let hint = match &names[..] {
                    [] => "no worker has declared any".to_owned(),
                    names => ["there are ", &names.join(", ")].concat(),
                };
                Error::invalid(format!("{name:.255} has no limit; {hint}"))
            })
    }

    fn fits(&self, limit: &DeclaredLimit) -> bool {
        (self.key.is_none() || limit.by.is_some())
            && (self.by.is_none() || limit.by == self.by)
            && (self.per.is_none() || limit.scope != Scope::Rate || limit.interval() == self.per)
    }

    fn pick<'a>(&self, named: &[&'a DeclaredLimit], scope: Scope) -> Result<&'a DeclaredLimit> {
        let mut fitting = named.to_vec();
        fitting.retain(|limit| limit.scope == scope && self.fits(limit));
        // Beside limits for each key, the one for all jobs is the one that is meant.
        if fitting.iter().any(|limit| limit.by.is_none()) {
            fitting.retain(|limit| limit.by.is_none());
        }
        let kind = scope.name();
        Err(match fitting[..] {
            [one] => return Ok(one),
            [] => self.refusal(&format!("has no such {kind} limit{}", self.needs()), named),
            _ => self.refusal("has several; pick one by its name, per or by", &fitting),
        })
    }

    fn needs(&self) -> &str {
        self.key.as_ref().map_or("", |_| " that counts by a key")
    }

    fn refusal(&self, problem: &str, limits: &[&DeclaredLimit]) -> Error {
        let limits = Vec::from_iter(limits.iter().map(ToString::to_string));
        Error::invalid(format!("{} {problem} ({})", self.name, limits.join("; ")))
    }

    /// The ids that a reset is for. The limit need not exist any more.
    fn ids(&self, named: &[&DeclaredLimit]) -> Vec<String> {
        let key = self.key.as_deref();
        let is_meant =
            |it: &&&DeclaredLimit| self.fits(it) && (self.per.is_none() || it.scope == Scope::Rate);
        let mut ids = Vec::from_iter(named.iter().filter(is_meant).map(|limit| limit.id(key)));
        if self.by.is_none() && self.per.is_none() {
            for kind in Scope::ALL.map(Scope::name) {
                let whole = [kind, ":", &self.name].concat();
                ids.push([&whole, ":", key.unwrap_or("*")].concat());
                ids.extend(key.is_none().then_some(whole));
                if named.is_empty() && key.is_none() {
                    ids.push([kind, ":", OF_QUEUE, &self.name].concat());
                }
            }
        }
        ids
    }
}

impl Store {
    /// The result is each id that was set, with its count.
    pub(crate) fn set_limit(&self, change: &LimitOverride) -> Result<Vec<(String, u32)>> {
        if change.counts == [None; 3] {
            return Err(Error::invalid(
                "give a count: concurrent, rate or per-process",
            ));
        }
        if change.per.is_some() && change.counts[Scope::Rate as usize].is_none() {
            return Err(Error::invalid("per picks a rate, so give its count too"));
        }
        let all = self.declared_limits(&change.configured)?;
        let named = change.named(&all)?;
        let mut counts = Vec::new();
        for (scope, count) in Scope::ALL.into_iter().zip(change.counts) {
            if let Some(count) = count {
                let limit = change.pick(&named, scope)?;
                counts.push((limit.id_to_override(change.key.as_deref())?, count));
            }
        }
        self.set_overrides(&counts, &all).map(|()| counts)
    }

    pub(crate) fn set_overrides(
        &self,
        counts: &[(String, u32)],
        all: &[DeclaredLimit],
    ) -> Result<()> {
        let mut moves = self.moves();
        for (id, count) in counts {
            moves.hash_set(&self.keys.limit_overrides(), &[(id, count)]);
        }
        self.apply_and_wake(
            moves,
            &Vec::from_iter(counts.iter().map(|(id, _)| &**id)),
            all,
        )
    }

    /// The result is the ids that had an override.
    pub(crate) fn reset_limit(&self, change: &LimitOverride) -> Result<Vec<String>> {
        if change.counts != [None; 3] {
            return Err(Error::invalid("a reset takes no count"));
        }
        let all = self.declared_limits(&change.configured)?;
        let named = change.named(&all);
        let ids = change.ids(named.as_deref().unwrap_or_default());
        let overrides = self.limit_overrides()?.into_keys();
        let found = Vec::from_iter(overrides.filter(|id| ids.contains(id)));
        if found.is_empty() {
            let named = named?;
            if !named.iter().any(|limit| change.fits(limit)) {
                return Err(change.refusal(&format!("has no such limit{}", change.needs()), &named));
            }
        }
        self.reset_overrides(&found, &all).map(|()| found)
    }

    pub(crate) fn reset_overrides(&self, ids: &[String], all: &[DeclaredLimit]) -> Result<()> {
        let mut moves = self.moves();
        moves.hash_delete(&self.keys.limit_overrides(), ids).end();
        self.apply_and_wake(moves, &Vec::from_iter(ids.iter().map(String::as_str)), all)
    }

    /// By id.
    pub(crate) fn limit_overrides(&self) -> Result<BTreeMap<String, u32>> {
        let found = self.scan_whole("HSCAN", vec![self.keys.limit_overrides()])?;
        let counted = |(id, count): (String, String)| Some((id, count.parse().ok()?));
        Ok(found.concat().into_iter().filter_map(counted).collect())
    }

    fn apply_and_wake(&self, mut moves: Moves, ids: &[&str], all: &[DeclaredLimit]) -> Result<()> {
        for id in ids {
            match DeclaredLimit::with_id(all, id).and_then(DeclaredLimit::queue) {
                Some(queue) => moves.using(&CHANGE).step(&[&"wake_queue", &queue]),
                None => moves.using(&CHANGE).step(&[&"wake_limit", id]),
            };
        }
        moves.apply()?;
        for id in ids {
            if let Some((before, _)) = id.split_once(":*") {
                self.wake_waiting(before)?;
            }
        }
        Ok(())
    }
}
