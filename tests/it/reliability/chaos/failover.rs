//! A replica and sentinels beside the fleet's Redis, for planned failovers.

use std::time::Duration;

use super::Fleet;
use crate::reliability::app::{Journal, Run};
use crate::reliability::sentinels::{Sentinels, await_replication, is_primary, replicate};
use crate::support::{Redis, wait_until};

pub const BEGAN: &str = "failover";
/// Every worker has moved, and has finished the jobs that it had from the old primary.
pub const SETTLED: &str = "settled";

pub struct Standby {
    pub sentinels: Sentinels,
    redis: Redis,
}

impl Standby {
    pub fn beside(primary: &Redis) -> Self {
        let redis = Redis::start_on_tcp(&["--repl-diskless-sync-delay", "0"]);
        primary.call(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
        replicate(&redis, primary);
        Self {
            sentinels: Sentinels::watching(primary, 30_000),
            redis,
        }
    }
}

impl Fleet {
    /// There and back again, so that the verdict finds the jobs where they began.
    pub(super) fn fail_over_twice(&mut self) {
        let standby = self.standby.take().expect("the scenario has sentinels");
        self.fail_over(&standby.sentinels, &self.redis, &standby.redis);
        self.fail_over(&standby.sentinels, &standby.redis, &self.redis);
        self.standby = Some(standby);
    }

    fn fail_over(&self, sentinels: &Sentinels, old: &Redis, new: &Redis) {
        let journal = Journal::open(self.redis.folder.path());
        let news = format!("to 127.0.0.1:{}", new.port);
        let tracks = |redis: &Redis| {
            redis
                .call(&["CLIENT", "LIST"])
                .to_string()
                .matches(" flags=t ")
                .count()
        };
        wait_until("every worker to be connected", || {
            tracks(old) >= self.workers().count()
        });
        let told: Vec<_> = self.workers().map(|it| it.out.count(&news)).collect();

        wait_until("a failover", || {
            journal.write(BEGAN, 0, Run::default());
            // A replica that lags would forget what came before that entry.
            await_replication(old);
            sentinels.try_failover()
        });
        for (worker, before) in self.workers().zip(told) {
            worker.out.await_text(&news, before + 1);
        }
        wait_until("the sentinels to agree", || sentinels.all_name(new));
        std::thread::sleep(Duration::from_secs(1));
        journal.write(SETTLED, 0, Run::default());

        // Whatever the old primary still did now would show as a repeat.
        std::thread::sleep(Duration::from_secs(1));
        assert!(is_primary(old), "the workers moved only when thrown out");
        replicate(old, new);
    }
}
