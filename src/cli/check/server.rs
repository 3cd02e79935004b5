//! Whether Redis is fit to keep jobs.

use super::Verdict::{Fault, Warning};
use super::{Report, Verdict};
use crate::error::Result;
use crate::store::Store;
use crate::store::inspect::health::ServerInfo;

/// False if Redis cannot be used at all.
pub(super) fn examine(store: &Store, allows_eviction: bool, report: &mut Report) -> bool {
    // Connecting refuses a server that is too old, a cluster or a replica.
    if let Err(error) = access(store, report).and_then(|()| store.try_scripts()) {
        report.add(Fault, "redis", error.to_string());
        return false;
    }
    match store.server_info() {
        Ok(info) => {
            let version = info.text("redis_version");
            report.add(
                Verdict::Ok,
                "redis",
                format!("{} answers as version {version}", store.server.url),
            );
            eviction(&info, allows_eviction, report);
            persistence(&info, report);
        }
        Err(error) => {
            let text = format!("its eviction and persistence are unknown: {error}");
            report.add(Warning, "redis", text);
        }
    }
    true
}

fn access(store: &Store, report: &mut Report) -> Result<()> {
    let denied = store.denied_commands()?.join(", ");
    if !denied.is_empty() {
        report.add(
            Fault,
            "acl",
            format!("a worker needs what this user may not run: {denied}"),
        );
    }
    if !store.can_track_keys() {
        report.add(
            Warning,
            "acl",
            "CLIENT TRACKING is refused, so idle workers would poll",
        );
    }
    report.or_ok("acl", "this user may run all that a worker needs");
    Ok(())
}

fn eviction(info: &ServerInfo, is_allowed: bool, report: &mut Report) {
    match info.text("maxmemory_policy") {
        "" => report.add(Warning, "eviction", "the server does not tell its policy"),
        policy if policy.starts_with("allkeys") => {
            let stops_workers = !is_allowed && info.text("maxmemory") != "0";
            let text = format!("the policy {policy} can delete jobs at maxmemory; set noeviction");
            report.add(
                if stops_workers { Fault } else { Warning },
                "eviction",
                text,
            );
        }
        _ => {}
    }
    let percent = (info.number("used_memory") * 100).checked_div(info.number("maxmemory"));
    if let Some(percent @ 90..) = percent {
        let verdict = if percent < 100 { Warning } else { Fault };
        let text = format!("{percent}% of maxmemory is used, and a full Redis refuses pushes");
        report.add(verdict, "eviction", text);
    }
    report.or_ok("eviction", "no job is ever evicted");
}

fn persistence(info: &ServerInfo, report: &mut Report) {
    let statuses = ["aof_last_write_status", "rdb_last_bgsave_status"];
    if statuses.iter().any(|name| info.text(name) == "err") {
        report.add(Fault, "persistence", "its last write to disk failed");
    }
    if info.number("aof_enabled") == 0 {
        let text = "appendonly is off, so a crash of Redis loses all since its last snapshot, if it has one";
        report.add(Warning, "persistence", text);
    }
    report.or_ok("persistence", "appendonly is on");
}
