//! Jobs of every kind under random faults. `tests/chaos` runs the long form.

mod failover;
mod fleet;
mod foreign;
mod limits;
mod load;
mod node;
mod schedules;
mod tunnel;
mod verdict;

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

pub use fleet::Disruption;
use fleet::Fleet;
use foreign::Producer;
pub use load::Kind;
use load::Load;
pub use node::{Transport, Version};

use limits::Overrider;
use schedules::Changer;

use crate::support::Dice;

/// The least time from one fault to the next, so that workers live long enough to recover others.
const PACE: Duration = Duration::from_millis(250);

pub struct Scenario {
    pub workers: [Version; 4],
    /// They are dealt like a deck of cards, so that even a short run has them all.
    pub disruptions: &'static [Disruption],
    /// How many of each kind there are among 200 jobs. The rest are quick.
    pub mix: &'static [(Kind, usize)],
    pub transport: Transport,
    /// Members of the config file.
    pub config: &'static str,
    pub jobs: usize,
    pub faults: usize,
    pub seed: u64,
}

impl Scenario {
    pub fn run(&self) {
        let mut fleet = Fleet::start(self);
        let started = Instant::now();
        let mut dice = Dice(self.seed);
        let mut load = Load::new(&fleet, self.mix, Dice(!self.seed));
        // The release fires no added schedule, and a failover may forget a change.
        let changes_schedules =
            self.workers == [Version::Current; 4] && self.transport != Transport::Sentinel;
        let changer = changes_schedules.then(|| Changer::start(&fleet.redis, Dice(self.seed)));
        // Nor does the release admit jobs, and a failover may forget a push.
        let foreigner = changes_schedules.then(|| Producer::start(&fleet.redis, Dice(self.seed)));
        let overrider = (changes_schedules && self.config.contains("queue_limits"))
            .then(|| Overrider::start(&fleet.redis, Dice(self.seed)));

        // Each fault falls into a burst of pushes, when the most is under way.
        let (burst, bursts) = mpsc::sync_channel(0);
        let producer = thread::spawn(move || {
            for total in bursts {
                load.push_until(total);
            }
            load
        });
        for fault in 1..=self.faults {
            while burst.try_send(self.jobs * fault / self.faults).is_err() {
                assert!(!producer.is_finished(), "the producer failed");
                fleet.wait(Duration::from_millis(5));
            }
            fleet.wait(dice.milliseconds(50));
            fleet.disrupt(&mut dice);
            fleet.wait(PACE);
        }
        drop(burst);
        fleet.heal();
        let load = producer.join().unwrap();
        let foreign_pushes = foreigner.map(Producer::finish);
        let stretches = overrider.map(Overrider::finish);
        let added = changer.map(|changer| changer.finish(&fleet.redis));
        fleet.drain();

        let admitted = foreign_pushes.map(|it| foreign::each_option_holds(&fleet.redis, &it));
        let ticks = added.map(|added| schedules::each_tick_has_one_job(&fleet.redis, &added));
        let mut figures = verdict::judge(&fleet, &load);
        figures.extend(ticks.map(|count| ("ticks of changed schedules", count)));
        figures.extend(admitted.map(|count| ("jobs from another client", count)));
        let starts = stretches.map(|it| limits::each_count_holds(&fleet.redis, &load, &it));
        figures.extend(starts.map(|count| ("starts under an override", count)));
        println!("seed: {}", self.seed);
        println!("seconds: {}", started.elapsed().as_secs());
        println!("faults: {} ({})", self.faults, fleet.summary());
        for (name, count) in figures {
            println!("{name}: {count}");
        }
    }
}

/// The scripts write to the journal as `tests/apps/chaos.rs` does. A runner shares the worker's standard
/// error, where its shell would report a child that TERM has ended.
const PROCESS_CLASSES: &str = r#""on_death": "AlertJob", "runners": {"sh": {"threads": 3, "command": ["sh", "-c",
    "exec 2>/dev/null; while read -r job; do id=${job##*'\"args\":['}; turn=${job#*'\"id\":'}; case $job in *payload*) (sleep 0.03; printf '\\ndone %s 1 0 0 .' ${id%%]*} >>journal; echo ${turn%%,*} ok >&3) & esac; done"]}
}, "queue_limits": {"slow": {"concurrent": 6}}, "jobs": {
    "AlertJob": {"queue": "alerts"},
    "RunnerJob": {"runner": "sh"},
    "ForkJob": {"isolate": true},
    "CommandJob": {"command": ["sh", "-c",
        "sleep 0.03; printf '\\ndone %s %s 0 0 .' $1 $STDQ_ATTEMPT >>journal", "sh", "{0}"]},
    "PersistentJob": {"persistent": true, "command": ["sh", "-c",
        "while read -r job; do id=${job##*'\"args\":['}; sleep 0.03; printf '\\ndone %s 1 0 0 .' ${id%%]*} >>journal; echo ok >&3; done"]}
}"#;

fn setting(name: &str, usual: usize) -> usize {
    env::var(name).map_or(usual, |text| text.parse().expect(name))
}

fn every_job_and_fault(transport: Transport) -> Scenario {
    Scenario {
        workers: [Version::Current; 4],
        disruptions: &Disruption::ALL,
        mix: &[
            (Kind::Slow, 12),
            (Kind::Flaky, 4),
            (Kind::Doomed, 1),
            (Kind::Delayed, 4),
            (Kind::Unique, 2),
            (Kind::Limited, 1),
            (Kind::Resumable, 2),
            (Kind::Ordered, 4),
            (Kind::Parent, 4),
            (Kind::Expired, 1),
            (Kind::NotExpired, 1),
            (Kind::Fork, 2),
            (Kind::Command, 2),
            (Kind::Persistent, 2),
            (Kind::Runner, 2),
            (Kind::Unknown, 1),
        ],
        transport,
        config: PROCESS_CLASSES,
        jobs: setting("STDQ_CHAOS_JOBS", 8000),
        faults: setting("STDQ_CHAOS_FAULTS", 20),
        seed: setting("STDQ_CHAOS_SEED", 1) as u64,
    }
}

#[test]
fn no_job_is_lost() {
    every_job_and_fault(Transport::Plain).run();
}

#[test]
#[cfg(feature = "openssl")]
fn no_job_is_lost_over_tls() {
    every_job_and_fault(Transport::Tls).run();
}

/// The sentinels name servers and not proxies, so the faults of the network are left out.
#[test]
fn no_job_is_lost_in_planned_failovers() {
    let usual = every_job_and_fault(Transport::Sentinel);
    let faults = (usual.faults / 30).max(3);
    Scenario {
        disruptions: &[
            Disruption::FailOver,
            Disruption::KillWorker,
            Disruption::TermWorker,
        ],
        jobs: faults * 3000,
        faults,
        ..usual
    }
    .run();
}
