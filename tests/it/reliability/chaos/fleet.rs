//! Redis and the workers, and what is done to them.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use stdq::json::Value;

use super::Scenario;
use super::failover::Standby;
use super::node::{FEW_DESCRIPTORS, Node, Transport};
use crate::reliability::proxy::{Fault, Proxy};
use crate::support::{Dice, Finished, PATIENCE, Program, Redis, example, wait_until};

const SETTINGS: &str = r#"
    "queues": ["default,3", "slow"],
    "dead_max_jobs": 10000000,
    "log_level": "warn",
    "cron": {"minutely": {"schedule": "* * * * *", "class": "TickJob", "queue": "ticks"}}
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disruption {
    KillWorker,
    StopWorker,
    TermWorker,
    TermProcessTree,
    LimitDescriptors,
    IsolateWorker,
    CutConnections,
    SpoilRequests,
    KillRedis,
    StopRedis,
    FillRedis,
    /// It needs `Transport::Sentinel`.
    FailOver,
}

impl Disruption {
    pub const ALL: [Self; 11] = [
        Self::KillWorker,
        Self::StopWorker,
        Self::TermWorker,
        Self::IsolateWorker,
        Self::CutConnections,
        Self::SpoilRequests,
        Self::KillRedis,
        Self::StopRedis,
        Self::TermProcessTree,
        Self::LimitDescriptors,
        Self::FillRedis,
    ];
}

pub struct Fleet {
    nodes: Vec<Node>,
    /// Workers that were sent TERM.
    leaving: Vec<Program>,
    pub producers_proxy: Proxy,
    pub redis: Redis,
    pub standby: Option<Standby>,
    deck: &'static [Disruption],
    pub disruptions: Vec<Disruption>,
    pub raises_alerts: bool,
    /// How often Redis was killed in the middle of writing its file.
    pub torn_writes: usize,
    /// By Redis's clock, in seconds.
    pub started_at: i64,
}

impl Fleet {
    pub fn start(scenario: &Scenario) -> Self {
        let durable = "--appendonly yes --appendfsync always --aof-load-truncated no --auto-aof-rewrite-min-size 8mb";
        let options = Vec::from_iter(durable.split(' '));
        let has_sentinels = scenario.transport == Transport::Sentinel;
        let redis = match has_sentinels {
            true => Redis::start_on_tcp(&options),
            false => Redis::start_with(&options),
        };
        let standby = has_sentinels.then(|| Standby::beside(&redis));
        let config = format!("{{{SETTINGS}, {}}}", scenario.config);
        redis.folder.write("stdq.json", config);
        backdate_schedule(&redis);
        let started_at = redis.texts(&["TIME"])[0].parse().unwrap();
        let nodes = scenario
            .workers
            .map(|version| Node::start(version, scenario.transport, &redis, standby.as_ref()));
        Self {
            nodes: nodes.into(),
            leaving: Vec::new(),
            producers_proxy: Proxy::before(&redis),
            redis,
            standby,
            deck: scenario.disruptions,
            disruptions: Vec::new(),
            raises_alerts: scenario.config.contains("on_death"),
            torn_writes: 0,
            started_at,
        }
    }

    fn deal(&mut self, dice: &mut Dice) -> Disruption {
        let whole_decks = self.disruptions.len() / self.deck.len();
        let dealt = &self.disruptions[whole_decks * self.deck.len()..];
        let mut left = self.deck.to_vec();
        left.retain(|disruption| !dealt.contains(disruption));
        let disruption = dice.pick(&left);
        self.disruptions.push(disruption);
        disruption
    }

    pub fn disrupt(&mut self, dice: &mut Dice) {
        let disruption = self.deal(dice);
        let victim = dice.below(self.nodes.len());
        let node = &mut self.nodes[victim];
        // About half of these outlast the lease.
        let later = Some(Instant::now() + dice.milliseconds(2500));
        match disruption {
            Disruption::KillWorker => drop(node.replace_worker(&self.redis)),
            Disruption::StopWorker => {
                node.worker.signal("STOP");
                node.heals_at = later;
            }
            Disruption::TermWorker | Disruption::TermProcessTree => {
                if disruption == Disruption::TermWorker {
                    node.worker.signal("TERM");
                } else {
                    terminate_tree(&node.worker, dice);
                }
                node.worker.signal("CONT");
                self.leaving.push(node.replace_worker(&self.redis));
            }
            Disruption::LimitDescriptors => {
                node.limit_descriptors(FEW_DESCRIPTORS);
                node.heals_at = later;
            }
            Disruption::IsolateWorker => {
                node.proxy.set_rule(|_| Some(Fault::BlackHole));
                node.heals_at = later;
            }
            Disruption::CutConnections => {
                node.proxy.cut_all();
                self.producers_proxy.cut_all();
            }
            Disruption::SpoilRequests => {
                spoil_three_calls(&node.proxy, dice);
                spoil_three_calls(&self.producers_proxy, dice);
            }
            Disruption::KillRedis => {
                self.redis.kill();
                self.torn_writes += usize::from(mend_the_aof(&self.redis));
                self.wait(dice.milliseconds(300));
                self.redis.restart();
            }
            Disruption::StopRedis => {
                self.redis.signal("STOP");
                self.wait(dice.milliseconds(800));
                self.redis.signal("CONT");
            }
            // It evicts every key that has a TTL, and then refuses pushes.
            Disruption::FillRedis => {
                self.redis
                    .call(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
                self.redis.call(&["CONFIG", "SET", "maxmemory", "1"]);
                self.wait(Duration::from_millis(200) + dice.milliseconds(600));
                self.redis.call(&["CONFIG", "SET", "maxmemory", "0"]);
            }
            Disruption::FailOver => self.fail_over_twice(),
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = &Program> {
        self.nodes.iter().map(|node| &node.worker)
    }

    /// Lets time pass, and ends the faults whose time is up.
    pub fn wait(&mut self, span: Duration) {
        thread::sleep(span);
        for node in &mut self.nodes {
            assert!(!node.worker.has_exited(), "a worker ended by itself");
            if node.heals_at.is_some_and(|at| at <= Instant::now()) {
                node.heal();
            }
        }
        for worker in self.leaving.extract_if(.., Program::has_exited) {
            await_clean_exit(worker);
        }
    }

    pub fn heal(&mut self) {
        for node in &mut self.nodes {
            node.heal();
        }
        self.producers_proxy.set_rule(|_| None);
    }

    /// Waits until no job is left and every dead worker is forgotten, then stops the rest.
    pub fn drain(&mut self) {
        for worker in self.leaving.drain(..) {
            await_clean_exit(worker);
        }
        for node in &self.nodes {
            node.proxy.await_late_requests();
        }
        await_last_job(&self.redis);
        wait_until("a tick", || self.redis.number(&["LLEN", "queue:ticks"]) > 0);
        for node in &self.nodes {
            node.worker.signal("TERM");
        }
        for node in self.nodes.drain(..) {
            await_clean_exit(node.worker);
        }
    }

    /// Has one more worker, which takes no jobs, forget those that could not sign off.
    pub fn sweep_up(&self) {
        let sweeper = Program::start(&mut example(
            "chaos",
            &self.redis,
            &["work", "--lease", "1", "-q", "none"],
        ));
        let is_alone = |worker: &String| worker.contains(&format!(":{}:", sweeper.pid()));
        wait_until(
            "dead workers to be forgotten",
            || matches!(&self.redis.items("stdq:leases")[..], [worker] if is_alone(worker)),
        );
        sweeper.signal("TERM");
        await_clean_exit(sweeper);
    }

    /// How many disruptions there were of each kind.
    pub fn summary(&self) -> String {
        let counts = self.deck.iter().map(|kind| {
            let dealt = self.disruptions.iter().filter(|&dealt| dealt == kind);
            format!("{} {kind:?}", dealt.count())
        });
        counts.collect::<Vec<_>>().join(", ")
    }
}

/// Gives up once nothing moves, since a job that is stuck is for the verdict to name.
fn await_last_job(redis: &Redis) {
    const UNFINISHED: &str = "return redis.call('EXISTS', 'queue:default', 'queue:slow', 'retry', 'schedule', \
        'stdq:limits', 'stdq:waitlists', 'stdq:orders', unpack(redis.call('KEYS', 'stdq:held:*')))";
    let mut processed = 0;
    let mut moved_at = Instant::now();
    while redis.number(&["EVAL", UNFINISHED, "0"]) > 0 && moved_at.elapsed() < PATIENCE / 3 {
        thread::sleep(Duration::from_millis(50));
        let latest = redis.number(&["GET", "stat:processed"]);
        if latest != processed {
            processed = latest;
            moved_at = Instant::now();
        }
    }
}

/// As a service manager does. The worker hears first or last, and a job may have ended meanwhile.
fn terminate_tree(worker: &Program, dice: &mut Dice) {
    let mut family = worker.family();
    if dice.one_in(2) {
        family.reverse();
    }
    let pids = family.iter().map(u32::to_string);
    Finished::run(Command::new("kill").args(["-s", "TERM"]).args(pids));
}

fn spoil_three_calls(proxy: &Proxy, dice: &mut Dice) {
    let mut faults = [(); 3].map(|()| dice.pick(&Fault::ALL)).into_iter();
    proxy.set_rule(move |request| request.contains("EVALSHA").then(|| faults.next())?);
}

/// Cuts off a script that is only half on disk, and says whether there was one. Left to itself,
/// Redis keeps that half in the file, and applies it at the restart after the next.
fn mend_the_aof(redis: &Redis) -> bool {
    let manifest =
        fs::read_to_string(redis.folder.file("appendonlydir/appendonly.aof.manifest")).unwrap();
    let newest = manifest.lines().last().unwrap().split(' ').nth(1).unwrap();
    let mut check = Command::new("redis-check-aof");
    check.args([
        "--fix",
        &redis.folder.file(&format!("appendonlydir/{newest}")),
    ]);
    Finished::with_input(&mut check, b"y\n")
        .success()
        .contains("Successfully truncated")
}

/// TERM ends a worker that has only just been started before it can catch signals.
fn await_clean_exit(worker: Program) {
    let Finished { code, out, err } = worker.wait();
    let is_unexpected = |line: &str| line.contains("ERROR") && !line.contains("maxmemory");
    assert!(
        code.unwrap_or(0) == 0 && err.is_empty() && !out.lines().any(is_unexpected),
        "{code:?}\n{out}{err}"
    );
}

/// Makes the schedule an hour old, so that the workers race for a tick at once.
fn backdate_schedule(redis: &Redis) {
    let publisher = Program::start(&mut example("chaos", redis, &["work"]));
    wait_until("the schedule", || {
        redis.number(&["EXISTS", "stdq:schedules"]) == 1
    });
    publisher.signal("TERM");
    publisher.wait().success();
    let definition = redis.call(&["HGET", "stdq:schedules", "minutely"]);
    let Ok(Value::Object(mut definition)) = definition.as_str().unwrap().parse() else {
        panic!("{definition}")
    };
    definition.insert(
        "since",
        definition.get("since").unwrap().to::<i64>().unwrap() - 3600,
    );
    redis.call(&[
        "HSET",
        "stdq:schedules",
        "minutely",
        &Value::Object(definition).to_string(),
    ]);
    redis.call(&["DEL", "stdq:cron", "queue:ticks"]);
}
