//! Living under `ps`, systemd and containers.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use stdq::json;

use super::*;
use crate::support::PATIENCE;

/// Runs the test application after `setup`, as pid 1 of new namespaces. Returns its outer pid too.
pub(super) fn contained(redis: &Redis, setup: &str, args: &[&str]) -> (Program, u32) {
    let (app, mut unshare) = (example("forks", redis, args), Command::new("unshare"));
    unshare.args([
        "--user",
        "--map-root-user",
        "--pid",
        "--mount-proc",
        "--kill-child",
    ]);
    unshare
        .args(["sh", "-ec", &format!("{setup}\nexec \"$@\""), "sh"])
        .arg(app.get_program())
        .args(args);
    unshare
        .current_dir(redis.folder.path())
        .env("REDIS_URL", redis.url())
        .env_remove("SIDEKIQ_COUNT");
    let mut program = Program::start(&mut unshare);
    let pid = wait_for("the container", || {
        assert!(
            !program.has_exited(),
            "this test needs user namespaces: {}",
            program.err.text()
        );
        children(program.pid()).pop()
    });
    (program, pid)
}

#[test]
fn ps_shows_what_each_process_is_doing() {
    let redis = Redis::start();
    push(&redis, "RiskyJob", json!(["hang"]));
    let worker = app(&redis, &["work", "-c3", "-g", "billing"]);
    let fork = await_number(&worker, "holding in ");
    assert!(
        title(fork).starts_with("forks job RiskyJob since 2"),
        "{}",
        title(fork)
    );
    await_title(children(worker.pid())[0], "forks template");
    for (signal, mode) in [
        ("USR2", " paused"),
        ("CONT", ""),
        ("TSTP", " quiet"),
        ("QUIT", " stopping"),
    ] {
        worker.signal(signal);
        await_title(
            worker.pid(),
            &format!("forks work billing [1 of 3 busy]{mode}"),
        );
    }
}

#[test]
fn systemd_hears_of_each_stage_and_its_watchdog_is_fed() {
    for command in [&["work"][..], &["swarm", "-n2", "--settle=0"]] {
        let (redis, is_swarm) = (Redis::start(), command[0] == "swarm");
        let path = redis.folder.file("notify");
        let address = if is_swarm {
            SocketAddr::from_abstract_name(&path)
        } else {
            SocketAddr::from_pathname(&path)
        };
        let systemd = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let expect = |wanted: &str| {
            let mut notice = [0; 200];
            loop {
                let length = systemd.recv(&mut notice).unwrap();
                match std::str::from_utf8(&notice[..length]).unwrap() {
                    heard if heard == wanted => return,
                    heard => {
                        assert!(
                            heard == "WATCHDOG=1" || heard.starts_with("X_"),
                            "{heard} before {wanted}"
                        )
                    }
                }
            }
        };
        let mut command = example("forks", &redis, command);
        command.env(
            "NOTIFY_SOCKET",
            [if is_swarm { "@" } else { "" }, &path].concat(),
        );
        let program = Program::start(command.env("WATCHDOG_USEC", "400000"));
        ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]
            .into_iter()
            .for_each(expect);
        if is_swarm {
            program.signal("HUP");
            ["RELOADING=1", "READY=1"].into_iter().for_each(expect);
        }
        program.signal("TERM");
        expect("STOPPING=1");
        program.wait().success();
    }
}

#[test]
fn pid_1_collects_orphans_and_steals_no_exit_status() {
    for command in [&["work"][..], &["swarm", "-n1"]] {
        let redis = Redis::start();
        // The orphan is in a session of its own, so that it ends by itself and after its parent.
        let script = "setsid sh -c 'touch $0; sleep 0.1; printf . >>orphans' $$ & until [ -e $$ ]; do sleep 0.01; done; exit 7";
        for class in ["A", "PlainJob", "RiskyJob"].repeat(3) {
            push(&redis, class, json!([script]));
        }
        let (container, init) =
            contained(&redis, "", &[command, &["--job", "A=sh -c {0}"]].concat());
        container
            .out
            .await_text("CommandFailed: exited with status 7", 3);
        container.out.await_text("the script's exit status: 7", 6);
        let orphans = || fs::read_to_string(redis.folder.file("orphans")).unwrap_or_default();
        wait_until("only the template or the worker to be left", || {
            orphans().len() == 9 && children(init).len() == 1
        });
        signal(init, "TERM");
        let log = container.wait().success();
        assert!(log.contains(" pid=1: ") && !log.contains("ERROR"), "{log}");
    }
}

#[test]
fn a_swarm_sizes_itself_to_the_containers_quota() {
    let processors = std::thread::available_parallelism().unwrap().get();
    for (quota, workers) in [(25_000, 1), (200_000, processors.min(2))] {
        let redis = Redis::start();
        // A stand-in for both versions of cgroups, which only this container sees.
        let setup = format!(
            "mount -t tmpfs none /sys/fs/cgroup
             for group in $(cut -d: -f3 /proc/self/cgroup); do (
                 mkdir -p /sys/fs/cgroup$group /sys/fs/cgroup/cpu$group
                 cd /sys/fs/cgroup$group; touch cgroup.controllers; echo {quota} 100000 >cpu.max
                 cd /sys/fs/cgroup/cpu$group; echo {quota} >cpu.cfs_quota_us; echo 100000 >cpu.cfs_period_us
             ) done"
        );
        let (container, _) = contained(&redis, &setup, &["swarm", "--settle=0"]);
        assert_eq!(
            await_number(&container, "the swarm is running ") as usize,
            workers
        );
    }
}

#[test]
fn a_worker_that_cannot_count_its_threads_refuses_to_fork() {
    let redis = Redis::start();
    let hide = "while [ ! -e go ]; do sleep 0.01; done; mount -t tmpfs none /proc";
    let (container, _) = contained(&redis, hide, &["work", "--until-empty"]);
    redis.folder.write("go", "");
    let complaint = container.wait().complaint(1);
    assert!(complaint.contains("/proc/self/status"), "{complaint}");
}

#[test]
fn the_systemd_unit_has_an_exposure_under_three() {
    let unit = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/stdq.service");
    let mut analyze = Command::new("systemd-analyze");
    analyze.args(["security", "--offline=true", "--threshold=29", unit]);
    Finished::run(&mut analyze).success();
}
