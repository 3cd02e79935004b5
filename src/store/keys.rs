//! The names of keys.

use super::peer::{self, Peer};
use super::sidekiq::Sidekiq;
use crate::clock::{Date, Moment};
use crate::error::Result;
use crate::job::Format;

#[derive(Clone)]
pub(crate) struct Keys {
    pub format: Format,
    peer: &'static dyn Peer,
    /// The namespace and a colon, or nothing.
    pub(super) prefix: String,
}

impl Keys {
    pub(crate) fn new(format: Format, namespace: Option<&str>) -> Result<Self> {
        let peer = peer::of(format)?;
        let namespace = namespace.unwrap_or(peer.usual_namespace());
        let prefix = match namespace.trim_end_matches(':') {
            "" => String::new(),
            namespace => format!("{namespace}:"),
        };
        Ok(Self {
            format,
            peer,
            prefix,
        })
    }

    pub(crate) fn peer(&self) -> &'static dyn Peer {
        // A build that has only one format can then call it directly.
        if cfg!(feature = "resque") {
            self.peer
        } else {
            &Sidekiq
        }
    }

    /// A key that Ruby also uses.
    pub(super) fn shared(&self, kind: &str, name: &str) -> String {
        [&self.prefix, kind, name].concat()
    }

    /// A key that only stdq uses.
    pub(crate) fn own(&self, kind: &str, name: &str) -> String {
        [&self.prefix, "stdq:", kind, name].concat()
    }

    /// One of Sidekiq's keys. Resque has no such key, so beside Resque it is one of stdq's own.
    fn sidekiq(&self, kind: &str, name: &str) -> String {
        if self.peer().reads_sidekiq_keys() {
            self.shared(kind, name)
        } else {
            self.own(kind, name)
        }
    }
}

/// Each line is a method's name and argument, who shares the key, and how the key starts.
macro_rules! keys {
    ($($(#[$doc:meta])* $method:ident($($name:ident)?) = $owner:ident $kind:literal;)+) => {
        impl $crate::store::Keys {$(
            $(#[$doc])*
            pub(crate) fn $method(&self $(, $name: &str)?) -> String {
                self.$owner($kind, [$($name,)? ""][0])
            }
        )+}
    };
}
pub(crate) use keys;

keys! {
    /// Set of the names of queues.
    queues() = shared "queues";
    /// List of payloads. Sidekiq's run from the right, and Resque's from the left.
    queue(name) = shared "queue:";
    /// Set of the names of paused queues.
    paused() = sidekiq "paused";
    /// Sorted set of payloads, by when each is due.
    schedule() = sidekiq "schedule";
    /// Sorted set of payloads, by when each is due.
    retry() = sidekiq "retry";
    /// Sorted set of payloads, by when each died. Beside Resque it has only those that are no job.
    dead() = sidekiq "dead";
    /// Counter: `processed` or `failed`.
    stat(name) = shared "stat:";
    /// Hash of one period's counts by class.
    metrics(period) = sidekiq "j|";
    /// Set of the identities of workers.
    processes() = sidekiq "processes";
    /// Hash that describes a worker.
    process(identity) = sidekiq "";

    /// The version of this layout.
    layout() = own "layout";
    /// Hash of the jobs that a worker holds, from `<number>:<queue>` to the payload.
    held(identity) = own "held:";
    /// Sorted set of identities, by when each one's lease ends.
    leases() = own "leases";
    /// Hash of each worker's epoch. A fetch from an earlier epoch does nothing.
    epochs() = own "epochs";
    /// The worker whose turn it is to promote due jobs.
    promoter() = own "promoter";
    /// Set of the classes whose arguments are not to be shown.
    hidden_classes() = own "hidden";
    /// Counter of the jobs that were recovered from dead workers.
    recovered() = own "stat:recovered";
    /// Hash of each class's counts since the start.
    class_totals() = own "stat:classes";
    /// Hash of what Sidekiq's metrics leave out, for one period.
    times(period) = own "stat:times:";
    /// Hash of each schedule's last success.
    schedule_successes() = own "cron:succeeded";
}

impl Keys {
    /// The command that puts jobs at the back of a queue.
    pub(crate) fn push_back(&self) -> &'static str {
        self.peer().front().opposite().push()
    }

    /// Hashes of a worker's running jobs: the one that Sidekiq 7 and 8 read, and Sidekiq 6's.
    pub(crate) fn work(&self, identity: &str) -> [String; 2] {
        [":work", ":workers"].map(|suffix| self.sidekiq(identity, suffix))
    }

    /// List of orders for a worker.
    pub(crate) fn signals(&self, identity: &str) -> String {
        self.sidekiq(identity, "-signals")
    }

    /// Counter of one day's `processed` or `failed` jobs.
    pub(crate) fn daily_stat(&self, name: &str, date: Date) -> String {
        self.sidekiq("stat:", &format!("{name}:{date}"))
    }

    /// What `metrics` and `times` call the minute that a time is in, and its ten minutes.
    pub(crate) fn periods(at: Moment) -> [String; 2] {
        let Date { year, month, day } = at.date();
        let (hour, minute, _) = at.time();
        let tens = format!("{:02}{month:02}{day:02}|{hour}:{}", year % 100, minute / 10);
        [format!("{tens}{}", minute % 10), tens]
    }

    /// Hash of one minute's run times for a class, failures included.
    pub(crate) fn full_histogram(&self, class: &str, at: Moment) -> String {
        let [minute, _] = Self::periods(at);
        self.times(&format!("{minute}|{class}"))
    }

    /// Bit field of one minute's run times for a class.
    pub(crate) fn histogram(&self, class: &str, at: Moment) -> String {
        let (hour, minute, _) = at.time();
        self.sidekiq("h|", &format!("{class}-{}-{hour}:{minute}", at.date().day))
    }
}
