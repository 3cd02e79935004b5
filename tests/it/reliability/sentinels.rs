//! Real sentinels, which watch a primary under the name `main`.

use std::env;
use std::process::Command;

use stdq::json::Value;

use crate::support::{Connection, Folder, Program, Redis, free_port, wait_for, wait_until};

pub struct Sentinels([Sentinel; 3]);

struct Sentinel {
    _program: Program,
    port: u16,
    folder: Folder,
}

impl Sentinels {
    /// For a primary with one replica. They take it for dead after `patience` milliseconds.
    pub fn watching(primary: &Redis, patience: u32) -> Self {
        let sentinels = [(); 3].map(|()| Sentinel::watching(primary, patience));
        wait_until("the sentinels to meet", || {
            sentinels.iter().all(|sentinel| {
                let info = sentinel.call(&["INFO", "sentinel"]).to_string();
                info.contains("slaves=1,sentinels=3")
            })
        });
        Self(sentinels)
    }

    /// `login` is Redis's own, with its `@`.
    pub fn url(&self, login: &str) -> String {
        let host = |sentinel: &Sentinel| format!("127.0.0.1:{}", sentinel.port);
        let hosts = self.0.each_ref().map(host).join(",");
        format!("redis+sentinel://{login}{hosts}/main?sentinel_password=sentinel-secret")
    }

    /// False if they are not ready for a planned failover. One that still has the replica down as a
    /// primary would undo its promotion.
    pub fn try_failover(&self) -> bool {
        let knows_the_replica = |sentinel: &Sentinel| {
            sentinel.call(&["SENTINEL", "DEBUG", "info-period", "200"]);
            let replicas = sentinel.call(&["SENTINEL", "REPLICAS", "main"]).to_string();
            replicas.contains(r#""role-reported","slave""#)
        };
        self.0.iter().all(knows_the_replica)
            && self.0[0].call(&["SENTINEL", "FAILOVER", "main"])["error"].is_null()
    }

    pub fn all_name(&self, primary: &Redis) -> bool {
        self.0.iter().all(|sentinel| {
            let address = sentinel.call(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"]);
            address[1].as_str() == Some(&primary.port.to_string())
        })
    }
}

impl Sentinel {
    fn watching(primary: &Redis, patience: u32) -> Self {
        wait_for("a sentinel to start", || {
            let (folder, port) = (Folder::new(), free_port());
            let socket = folder.file("sentinel.sock");
            let config = format!(
                "bind 127.0.0.1\nport {port}\nunixsocket {socket}\nrequirepass sentinel-secret\n\
                 sentinel monitor main 127.0.0.1 {} 2\nsentinel down-after-milliseconds main {patience}\n\
                 sentinel failover-timeout main {}\n",
                primary.port,
                2 * patience
            );
            let mut command =
                Command::new(env::var("STDQ_TEST_SERVER").unwrap_or("redis-sentinel".into()));
            command
                .args([&folder.write("sentinel.conf", config), "--sentinel"])
                .current_dir(folder.path());
            let mut program = Program::start(&mut command);
            wait_until("its socket", || {
                program.has_exited() || Connection::open(&socket).is_ok()
            });
            (!program.has_exited()).then_some(Self {
                _program: program,
                port,
                folder,
            })
        })
    }

    fn call(&self, words: &[&str]) -> Value {
        let mut connection = Connection::open(&self.folder.file("sentinel.sock")).unwrap();
        connection.call(&["AUTH", "sentinel-secret"]);
        connection.try_call(words).unwrap()
    }
}

pub fn is_primary(redis: &Redis) -> bool {
    redis.call(&["ROLE"])[0].as_str() == Some("master")
}

/// Makes one server the replica of another, and waits until it has caught up.
pub fn replicate(replica: &Redis, primary: &Redis) {
    replica.call(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()]);
    await_replication(primary);
}

pub fn await_replication(primary: &Redis) {
    let mut connection = primary.connect();
    connection.call(&["INCR", "stat:probe"]);
    wait_until("the replica to catch up", || {
        connection.call(&["WAIT", "1", "100"]).to() == Ok(1)
    });
}
