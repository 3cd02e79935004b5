//! One worker's turn. Everything is measured from outside it, so every worker is treated alike.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Contender;
use super::figures::{Figures, Throughput};
use super::load::{Load, MARK_EVERY};
use super::rig::Rig;
use super::tree::Tree;
use crate::error::{Error, Result};
use crate::store::bench::Gauges;
use crate::util::sort;

/// The time between samples under load.
const TICK: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);
const TICKS_TO_SETTLE: u64 = 20;
const PINGS_PER_QUEUE: usize = 21;
/// Long enough for a worker to be idle again.
const BETWEEN_PINGS: Duration = Duration::from_millis(10);
/// Marks are counted this often. Waking for each would take a core from the worker.
const BETWEEN_COUNTS: Duration = Duration::from_millis(2);

struct Trial<'a> {
    rig: &'a Rig,
    name: &'a str,
    tree: Tree,
    started: Instant,
    /// Redis just before the worker started.
    before: Gauges,
    expects_failures: bool,
    figures: Figures,
}

/// Takes every figure, under the plain load.
pub(super) fn plain(rig: &Rig, contender: &Contender) -> Result<Figures> {
    rig.ping(&rig.plan.queues[0])?;
    beside_worker(rig, contender, Trial::measure_plain)
}

/// The load is in Redis before the worker starts, so that pushing takes no time from it.
pub(super) fn featured(rig: &Rig, contender: &Contender, load: Load) -> Result<Throughput> {
    let outcome = rig
        .fill_with(load)
        .and_then(|()| beside_worker(rig, contender, |trial| trial.count_marks(load)));
    if load == Load::Due {
        rig.redis().clear_schedule()?;
    }
    outcome
}

/// Starts the worker, lets `measure` have it, and cleans up after it.
fn beside_worker<'a, T>(
    rig: &'a Rig,
    contender: &'a Contender,
    measure: impl FnOnce(Trial<'a>) -> Result<T>,
) -> Result<T> {
    let before = rig.redis().gauges()?;
    let outcome = measure(Trial {
        rig,
        name: contender.name,
        started: Instant::now(),
        tree: Tree::start(&contender.line, &rig.variables)?,
        before,
        expects_failures: false,
        figures: Figures::default(),
    });
    // The worker has been killed, but Redis may have yet to read its last words.
    for _ in 0..TICKS_TO_SETTLE {
        if rig.redis().gauges()?.connections > before.connections {
            sleep(TICK);
        }
    }
    rig.count_pings(Duration::ZERO);
    rig.redis().clear_trial(&rig.plan.queues).and(outcome)
}

impl Trial<'_> {
    fn measure_plain(mut self) -> Result<Figures> {
        self.figures.first_job = self.await_ping(self.started, "starting")?;
        for tick in 0..TICKS_TO_SETTLE {
            self.rig
                .progress(self.name, "idle", tick, TICKS_TO_SETTLE)?;
            sleep(TICK);
        }
        self.figures.idle = self.tree.memory();
        self.figures.pickup = self.time_pickup()?;
        self.figures.throughput = self.drain()?;
        Ok(self.figures)
    }

    /// The median of the slowest queue.
    fn time_pickup(&mut self) -> Result<Duration> {
        let queues = &self.rig.plan.queues;
        let mut slowest = Duration::ZERO;
        for (index, queue) in queues.iter().enumerate() {
            self.rig
                .progress(self.name, "pickup", index as u64, queues.len() as u64)?;
            let mut times = vec![Duration::ZERO; PINGS_PER_QUEUE];
            for time in &mut times {
                sleep(BETWEEN_PINGS);
                let pushed = Instant::now();
                self.rig.ping(queue)?;
                *time = self.await_ping(pushed, "pickup")?;
            }
            sort::ascending(&mut times);
            slowest = slowest.max(times[PINGS_PER_QUEUE / 2]);
        }
        Ok(slowest)
    }

    /// The clock stops when the ping behind the load runs, so fetching ahead gains a worker nothing.
    fn drain(&mut self) -> Result<Throughput> {
        let rig = self.rig;
        let all = rig.plan.jobs;
        let cpu_before = self.tree.cpu();
        rig.redis().release()?;
        let started = Instant::now();
        let redis_before = self.sample()?;
        let mut jobs = all;
        while rig.count_pings(TICK) == 0 {
            if started.elapsed() >= rig.plan.time {
                jobs = all.saturating_sub(rig.redis().cut_short()?);
                self.await_ping(started, "finishing")?;
                break;
            }
            let taken = all.saturating_sub(self.sample()?.queued);
            rig.progress(self.name, "under load", taken, all)?;
        }
        self.throughput(jobs, started.elapsed(), cpu_before, redis_before)
    }

    /// The clock runs from the worker's start until the last mark, or until time is up.
    fn count_marks(mut self, load: Load) -> Result<Throughput> {
        self.expects_failures = load == Load::Failing;
        let plan = &self.rig.plan;
        let mut jobs = 0;
        let mut sampled = self.started;
        while jobs < plan.jobs && self.started.elapsed() < plan.time {
            sleep(BETWEEN_COUNTS);
            jobs += self.rig.count_pings(Duration::ZERO) * MARK_EVERY;
            if sampled.elapsed() >= TICK {
                sampled = Instant::now();
                self.sample()?;
                self.rig
                    .progress(self.name, load.name(), jobs.min(plan.jobs), plan.jobs)?;
            }
        }
        let elapsed = self.started.elapsed();
        self.throughput(jobs.min(plan.jobs), elapsed, Duration::ZERO, self.before)
    }

    fn throughput(
        &mut self,
        jobs: u64,
        elapsed: Duration,
        cpu_before: Duration,
        redis_before: Gauges,
    ) -> Result<Throughput> {
        let cpu = self.tree.cpu().saturating_sub(cpu_before);
        let redis = self.sample()?;
        Ok(Throughput {
            jobs,
            elapsed,
            cpu,
            redis_cpu: redis.cpu.saturating_sub(redis_before.cpu),
            script_calls: redis.script_calls.saturating_sub(redis_before.script_calls),
        })
    }

    /// Returns the time from `since` until the ping ran.
    fn await_ping(&mut self, since: Instant, stage: &str) -> Result<Duration> {
        let waiting = Instant::now();
        while self.rig.count_pings(TICK) == 0 {
            self.sample()?;
            self.rig.progress(self.name, stage, 0, 1)?;
            if waiting.elapsed() > PATIENCE {
                return Err(Error::other(
                    "it ran no BenchPing for a minute; have it serve the benchmark's queues",
                ));
            }
        }
        Ok(since.elapsed())
    }

    /// Notes the peaks, and checks that the worker is alive and that its jobs succeed.
    fn sample(&mut self) -> Result<Gauges> {
        let gauges = self.rig.redis().gauges()?;
        let connections = gauges.connections.saturating_sub(self.before.connections);
        self.figures.connections = self.figures.connections.max(connections);
        self.figures.peak = self.figures.peak.highest(self.tree.memory());
        self.figures.threads = self.figures.threads.max(self.tree.threads());
        if self.tree.has_ended() {
            return Err(Error::other(
                "it ended; it must stay in the foreground until it is killed",
            ));
        }
        if gauges.failed > 0 && !self.expects_failures {
            return Err(Error::other(
                "a job failed; it needs the classes that `bench --help` describes",
            ));
        }
        Ok(gauges)
    }
}
