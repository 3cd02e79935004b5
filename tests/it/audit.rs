//! What DEPENDENCIES.md says of each build, and what the smallest does when asked for more.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use stdq::Request;

use crate::support::{Finished, Folder, Program, Redis, beside, free_port, wait_until};
use crate::tidy::{rows, section};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn listing(features: &str) -> String {
    Finished::run(Command::new(format!("{ROOT}/tests/lines")).arg(features)).success()
}

fn lines(features: &str) -> usize {
    let listing = listing(features);
    let total = listing.lines().last().unwrap().split_whitespace().next();
    total.unwrap().parse().unwrap()
}

/// The benchmark's least program, on the library with no feature.
fn smallest_worker() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("smallest");
        let rustc = |args: &[&str]| {
            let mut rustc = Command::new("rustc");
            rustc.current_dir(ROOT).arg("--edition=2024").args(args);
            rustc.arg("--out-dir").arg(&out).arg("-L").arg(&out);
            assert!(rustc.status().unwrap().success());
        };
        rustc(&["--crate-type=lib", "--crate-name=stdq", "src/lib.rs"]);
        rustc(&["--extern=stdq", "tests/bench/embedded.rs"]);
        out.join("embedded")
    })
}

#[test]
fn the_lines_of_code_are_listed_to_within_a_twentieth() {
    let core = lines("");
    for row in rows("Size") {
        let counted = match &row[0][..] {
            "none" => core,
            features => lines(features) - core,
        };
        let listed: usize = row[1].replace([',', '+'], "").parse().unwrap();
        assert!(
            counted.abs_diff(listed) <= counted / 20,
            "{} has {counted} lines",
            row[0]
        );
    }
}

#[test]
fn the_core_compiles_no_file_of_a_feature() {
    let listing = listing("");
    assert!(listing.contains("src/store/lua/fetch.lua"));
    let signs = "admin inspect testing stand_in resque sentinel cluster failover process/ cli/";
    for sign in signs.split(' ') {
        assert!(!listing.contains(sign), "{sign} is in\n{listing}");
    }
}

#[test]
fn the_smallest_worker_names_the_feature_that_it_lacks() {
    let bus = free_port().to_string();
    let redis = Redis::start_on_tcp(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
    let sentinels = format!("redis+sentinel://127.0.0.1:{}/main", free_port());
    for (variable, value, feature) in [
        ("STDQ_FORMAT", "resque", "`resque`"),
        ("REDIS_URL", &sentinels, "`failover`"),
        ("STDQ_NAMESPACE", "{jobs}", "`failover`"),
    ] {
        let mut worker = beside(&redis, smallest_worker(), &[]);
        let complaint = Finished::run(worker.env(variable, value)).complaint(1);
        assert!(complaint.contains(feature), "{complaint}");
    }
}

#[test]
fn the_smallest_worker_makes_only_the_listed_system_calls() {
    let (redis, folder) = (Redis::start_on_tcp(&[]), Folder::new());
    let trace = folder.file("trace");
    let worker = smallest_worker().to_str().unwrap();
    // With -D, the worker is the child, and so gets the signal.
    let args = ["-D", "-f", "-q", "-o", &trace, worker];
    let worker = Program::start(&mut beside(&redis, Path::new("strace"), &args));
    for class in ["BenchJob", "UnknownJob"] {
        let job = Request::new(class, ()).queue("bench");
        redis.client().push(job).unwrap();
    }
    redis.await_jobs("retry", 1);
    let pid = worker.pid().to_string();
    worker.signal("TERM");
    worker.wait().success();
    let read = || fs::read_to_string(&trace).unwrap();
    let is_its_exit = |line: &str| line.starts_with(&format!("{pid} ")) && line.contains("+++");
    wait_until("the end of the trace", || read().lines().any(is_its_exit));

    let trace = read();
    let calls = trace.lines().filter_map(|line| {
        let (name, _) = line.split_whitespace().nth(1)?.split_once('(')?;
        Some(name)
    });
    let made = BTreeSet::from_iter(calls);
    assert!(made.contains("connect") && made.contains("exit_group"));
    let section = section("System calls");
    let listed = BTreeSet::from_iter(section.split('`').skip(1).step_by(2));
    assert_eq!(Vec::from_iter(made.difference(&listed)), [&""; 0]);
}
