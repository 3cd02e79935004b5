//! What the server says of its own fitness to keep jobs.

use crate::error::Result;
use crate::redis::{Command, Script};
use crate::store::Store;
use crate::store::script::lua;

static DENIED: Script = Script::new(&[lua!("denied.lua").as_bytes()]);

/// Those that a worker sends or has its scripts run, as the manual's ACL for a worker has them.
const WORKER_COMMANDS: &str = "BITFIELD DEL EXISTS GET HDEL HEXISTS HGET HGETALL HINCRBY \
    HKEYS HMGET HSCAN HSET INCRBY LINDEX LLEN LPOP LPUSH LRANGE LTRIM PEXPIRE PEXPIREAT PEXPIRETIME RPOP RPUSH \
    SADD SCARD SET SISMEMBER SMEMBERS SREM TIME ZADD ZCARD ZCOUNT ZLEXCOUNT ZRANGE ZREM ZREMRANGEBYRANK \
    ZREMRANGEBYSCORE ZSCORE";

/// The reply to `INFO`.
pub(crate) struct ServerInfo(String);

impl ServerInfo {
    /// Empty if the server does not say.
    pub(crate) fn text(&self, name: &str) -> &str {
        let mut fields = self.0.lines().filter_map(|line| line.split_once(':'));
        fields
            .find(|(other, _)| *other == name)
            .unwrap_or_default()
            .1
    }

    pub(crate) fn number(&self, name: &str) -> u64 {
        self.text(name).parse().unwrap_or(0)
    }
}

impl Store {
    pub(crate) fn server_info(&self) -> Result<ServerInfo> {
        Ok(ServerInfo(self.call(&[&"INFO"])?.text().to_owned()))
    }

    /// Fails if a worker could not run its scripts, as on data of a newer layout. It changes nothing.
    pub(crate) fn try_scripts(&self) -> Result<()> {
        self.moves().apply().map(drop)
    }

    /// The commands that a worker needs and this user may not run on stdq's keys or on Ruby's.
    pub(crate) fn denied_commands(&self) -> Result<Vec<String>> {
        let words = Command::new(&[&self.keys.queues(), &WORKER_COMMANDS]);
        let denied = self.with(|connection| DENIED.run(connection, &self.keys.layout(), &[&words]));
        Ok(denied?.into_texts())
    }

    pub(crate) fn can_track_keys(&self) -> bool {
        self.call(&[&"CLIENT", &"TRACKING", &"off"]).is_ok()
    }
}
