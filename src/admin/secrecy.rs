//! Keeping the arguments of some classes out of sight.

use std::collections::HashSet;

use super::{Admin, LimitStatus, Place, Record};
use crate::error::Result;
use crate::job::{Payload, field};
use crate::store::inspect::{MASK, ScanOptions, masked, masked_place, name_of};

/// How many held jobs are read to learn whose limits are in use.
const MOST_HELD: usize = 1000;

/// Whose arguments are hidden at one moment.
#[derive(Default)]
pub(crate) struct Secrecy {
    /// `None` if all arguments are to be shown. `*` stands for every class.
    classes: Option<HashSet<String>>,
    /// The names of limits and orders that go by hidden arguments, other than those of classes.
    names: HashSet<String>,
    /// The names of which a job has been read.
    sampled: HashSet<String>,
}

impl Admin {
    /// Has it show and search even the arguments that their classes [hide](crate::Job::hide_args).
    #[must_use]
    pub fn show_hidden_args(mut self) -> Self {
        self.shows_hidden_args = true;
        self
    }

    pub(crate) fn secrecy(&self) -> Result<Secrecy> {
        if self.shows_hidden_args {
            return Ok(Secrecy::default());
        }
        let published = self.store().hidden_classes()?.into_iter();
        let (names, mut classes): (HashSet<_>, _) = published.partition(|it| it.ends_with(':'));
        classes.extend(self.hidden_classes.iter().cloned());
        Ok(Secrecy {
            classes: Some(classes),
            names: names.iter().map(|name| stem(name).to_owned()).collect(),
            sampled: HashSet::new(),
        })
    }

    /// Masks the ids that are made of hidden arguments. Where only a producer hides them, nothing but
    /// the jobs can tell.
    pub(super) fn mask_limits(&self, limits: &mut [LimitStatus]) -> Result<()> {
        let mut secrecy = self.secrecy()?;
        let key_of =
            |limit: &LimitStatus| limit.id.split_once(':').unwrap_or_default().1.to_owned();
        let keys = Vec::from_iter(limits.iter().map(key_of));
        if keys.iter().all(|key| name_of(key) == key) {
            return Ok(());
        }
        let (store, start) = (self.store(), ScanOptions::default);
        for (limit, key) in limits.iter().zip(&keys) {
            if limit.waiting > 0 && secrecy.is_new(name_of(key)) {
                store.records(&Place::Limit(limit.id.clone()), start(), &mut |job| {
                    secrecy.learn_from(key, &job);
                    false
                })?;
            }
        }
        let mut read = 0;
        store.records(&Place::Held, start(), &mut |job| {
            secrecy.learn_from(job.class().unwrap_or_default(), &job);
            read += 1;
            read < MOST_HELD
        })?;
        for (limit, key) in limits.iter_mut().zip(keys) {
            limit.id.truncate(limit.id.len() - key.len());
            limit.id.push_str(&secrecy.key(&key));
        }
        Ok(())
    }

    /// The place that is shown as this one.
    pub(crate) fn real_place(&self, shown: &Place) -> Result<Place> {
        Ok(match shown {
            Place::Order(key) => Place::Order(self.real_order(key)?),
            Place::Limit(id) if id.contains(MASK) => {
                let limits = self.store().limits()?.into_iter();
                let mut places = limits.map(|limit| Place::Limit(limit.id));
                let real = places.find(|real| masked_place(real) == *shown);
                real.unwrap_or_else(|| shown.clone())
            }
            _ => shown.clone(),
        })
    }

    pub(super) fn real_order(&self, shown: &str) -> Result<String> {
        let mut real = None;
        if shown.contains(MASK) {
            let mut keys = self.store().orders()?.into_iter().map(|order| order.key);
            real = keys.find(|key| masked(key) == shown);
        }
        Ok(real.unwrap_or_else(|| shown.to_owned()))
    }
}

impl Secrecy {
    #[cfg(all(feature = "cli", feature = "cron"))]
    pub(crate) fn args_of<'a>(&self, job: &'a Payload) -> crate::json::Raw<'a> {
        if self.covers(job) {
            return crate::json::Raw::trusted(Record::HIDDEN_ARGS);
        }
        job.args()
    }

    fn covers(&self, job: &Payload) -> bool {
        self.covers_job(job.class(), job.has(field::HIDDEN))
    }

    /// `is_secret` if its producer asked to hide its arguments.
    pub(super) fn covers_job(&self, class: &str, is_secret: bool) -> bool {
        self.covers_class(class) || (self.classes.is_some() && is_secret)
    }

    pub(super) fn apply(&self, record: &mut Record) {
        if record.payload.as_ref().is_some_and(|job| self.covers(job)) {
            record.hide_args();
        }
    }

    /// The key of a lock, a limit or an order, as it may be shown.
    pub(super) fn key(&self, key: &str) -> String {
        let name = name_of(key);
        if self.covers_class(name)
            || self.covers_class(stem(name))
            || self.names.contains(stem(name))
        {
            return masked(key);
        }
        key.to_owned()
    }

    /// Notes that such a job has this key.
    pub(super) fn learn(&mut self, key: &str, class: &str, is_secret: bool) {
        if self.covers_job(class, is_secret) {
            self.names.insert(stem(key).to_owned());
        }
    }

    pub(super) fn learn_from(&mut self, key: &str, record: &Record) {
        if let Some(job) = &record.payload {
            self.learn(key, job.class(), job.has(field::HIDDEN));
        }
    }

    /// True once for each name.
    pub(super) fn is_new(&mut self, name: &str) -> bool {
        self.sampled.insert(name.to_owned())
    }

    fn covers_class(&self, class: &str) -> bool {
        let classes = self.classes.as_ref();
        classes.is_some_and(|classes| classes.contains(class) || classes.contains("*"))
    }
}

/// A key's name, without what tells one of a class's limits from another, as in `Hook[1]/1s`.
fn stem(key: &str) -> &str {
    let name = name_of(key).split(['/', '[']).next().unwrap_or_default();
    name.trim_end_matches(':')
}
