//! All that the store does differently beside Sidekiq and beside Resque.

use super::schedule::{DueSource, Turn};
use super::sidekiq::Sidekiq;
use super::{Beat, Keys, Moves, Profile, Store};
use crate::error::Result;
use crate::job::{Draft, Format, Payload, Place};

/// One end of a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Left,
    Right,
}

impl Side {
    pub(crate) fn opposite(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Right => "right",
        }
    }

    /// The command that adds items at this end.
    pub(super) fn push(self) -> &'static str {
        match self {
            Self::Left => "LPUSH",
            Self::Right => "RPUSH",
        }
    }
}

/// The Ruby library whose keys stdq shares.
pub(crate) trait Peer: Sync {
    fn usual_namespace(&self) -> &'static str;

    /// If not, what stdq keeps in Sidekiq's way goes among its own keys.
    fn reads_sidekiq_keys(&self) -> bool;

    /// The end of a queue that runs first.
    fn front(&self) -> Side;

    /// If not, retries wait among the delayed jobs, which are in a list for each second.
    fn has_retry_set(&self) -> bool;

    /// Whether payloads carry a jid, without which there are no batches or unique jobs.
    #[cfg_attr(not(feature = "admin"), allow(dead_code))]
    fn has_jids(&self) -> bool;

    /// The list that dead jobs go to, each inside a record of its failure, if it is not the dead set.
    #[cfg_attr(not(feature = "admin"), allow(dead_code))]
    fn failure_list(&self, keys: &Keys) -> Option<String>;

    /// The set in which Ruby's workers list themselves, if it is not Sidekiq's.
    #[cfg_attr(not(feature = "admin"), allow(dead_code))]
    fn worker_set(&self, keys: &Keys) -> Option<String>;

    /// Makes a payload fit to wait in this queue.
    #[cfg_attr(not(feature = "admin"), allow(dead_code))]
    fn address(&self, draft: &mut Draft, queue: &str);

    /// A key that pauses every worker while it is `true`.
    fn pause_all_key(&self, keys: &Keys) -> Option<String>;

    /// Adds a job to a place other than a queue. Its payload must name its queue.
    fn place(&self, moves: &mut Moves, place: Place, payload: &str);

    /// What the dead set gets in place of JSON that is no object, if that would break Ruby's pages.
    fn wrap_non_object(&self, json: &str) -> Option<String>;

    /// A job's payload as it goes into its queue, at the time that `stamp` gives.
    fn queued(&self, job: &Payload, stamp: &str) -> String;

    /// The sorted sets in which jobs become due. Delayed pushes go to the first.
    fn due_sets(&self, keys: &Keys) -> Vec<String>;

    /// A move whose result is the set's first score, some due jobs, and their `DueSource::second`.
    fn read_due(&self, moves: &mut Moves, set: &str, turn: &Turn);

    /// A guard that only the first of several racing schedulers gets past.
    fn require_due(&self, moves: &mut Moves, source: &DueSource, payload: &[u8]);

    fn remove_due(&self, moves: &mut Moves, source: &DueSource, payload: &[u8]);

    /// Moves due jobs to one queue. Each is its old payload and its new one.
    fn promote(&self, moves: &mut Moves, source: &DueSource, queue: &str, jobs: &[(&[u8], &str)]);

    /// A last move, once due jobs have left.
    fn tidy_due(&self, _moves: &mut Moves, _source: &DueSource) {}

    /// A worker's name. `random` tells apart containers that share a host name and a pid.
    fn identity(&self, host: &str, random: &str, profile: &Profile) -> String;

    /// Shows a worker in keys beyond Sidekiq's.
    fn show_worker(&self, _moves: &mut Moves, _identity: &str, _beat: &Beat) {}

    /// The counter of one worker's `processed` or `failed` jobs, if there is one.
    fn worker_stat_key(&self, _keys: &Keys, _name: &str, _identity: &str) -> Option<String> {
        None
    }

    /// Undoes `show_worker`.
    fn forget_worker(&self, _moves: &mut Moves, _identity: &str) {}

    /// Undoes what Ruby did about a dead worker's jobs, which are about to be recovered.
    fn before_recovery(&self, _store: &Store, _identity: &str) -> Result<()> {
        Ok(())
    }
}

pub(super) fn of(format: Format) -> Result<&'static dyn Peer> {
    match format {
        Format::Sidekiq => Ok(&Sidekiq),
        #[cfg(feature = "resque")]
        Format::Resque => Ok(&super::resque::Resque),
        #[cfg(not(feature = "resque"))]
        Format::Resque => Err(crate::error::Error::invalid(
            "this stdq cannot use Resque's format; build it with the feature `resque`",
        )),
    }
}
