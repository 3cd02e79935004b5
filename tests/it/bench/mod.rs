//! `stdq bench`, and the static build.

mod static_build;

use stdq::json::Value;

use crate::support::{Finished, Program, Redis, stdq, wait_until};

const STDQ: &str = env!("CARGO_BIN_EXE_stdq");

fn bench(redis: &Redis, args: &[&str]) -> Finished {
    Finished::run(stdq(redis, &["bench", "--jobs", "50", "-c", "2"]).args(args))
}

fn workers(redis: &Redis, args: &[&str]) -> Vec<Value> {
    let report: Value = bench(redis, &[args, &["--json"]].concat())
        .success()
        .parse()
        .unwrap();
    assert_eq!(redis.keys("*"), [""; 0]);
    report["workers"].to().unwrap()
}

fn figure(worker: &Value, name: &str) -> u64 {
    worker[name].to().unwrap()
}

#[test]
fn measures_each_way_to_run_a_job_over_its_whole_process_tree() {
    let ways = ["thread", "fork", "command", "persistent"];
    let workers = workers(&Redis::start(), &[&ways[..], &["--time", "60"]].concat());
    assert_eq!(
        Vec::from_iter(workers.iter().flat_map(|worker| worker["name"].as_str())),
        ways
    );
    for worker in &workers {
        assert_eq!(figure(worker, "jobs"), 50);
        for name in [
            "jobs_per_second",
            "pickup_us",
            "first_job_us",
            "idle_pss_kib",
            "connections",
        ] {
            assert!(figure(worker, name) > 0, "{name} of {worker}");
        }
        assert!(figure(worker, "peak_rss_kib") >= figure(worker, "peak_pss_kib"));
    }
    // An idle worker keeps the process that it forks from, or its persistent command.
    let [thread, fork, _, persistent] =
        [0, 1, 2, 3].map(|way| figure(&workers[way], "idle_rss_kib"));
    assert!(fork.min(persistent) > thread * 9 / 8, "{workers:?}");
}

#[test]
fn measures_sidekiq_beside_this_build_in_a_table() {
    let redis = Redis::start_on_tcp(&[]);
    let jobs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/sidekiq_jobs.rb");
    let ruby = format!("ruby=sidekiq -r '{jobs}' -c 2 -q bench -q bench2");
    let table = bench(&redis, &["thread", &ruby, "--queues", "2", "--time", "60"]).success();
    let row = |label| {
        table
            .lines()
            .find_map(|line| line.strip_prefix(label))
            .unwrap()
            .split_whitespace()
    };
    assert_eq!(Vec::from_iter(row("")), ["thread", "ruby"]);
    assert_eq!(
        Vec::from_iter(row("jobs run")),
        ["50", "████████", "50", "████████"]
    );
    assert_eq!(row("idle RSS, KiB").last(), Some("████████"), "{table}");
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn runs_every_load_to_its_end_and_gives_its_share_of_the_plain_rate() {
    let flags = ["--load", "all", "--jobs", "250", "--time", "60"];
    let worker = &workers(&Redis::start(), &flags)[0];
    let loads = worker["loads"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(loads.iter().flat_map(|load| load["name"].as_str())).join(" "),
        "expiring rate keyed concurrent unique batch due failing ordered follow-up kept \
         admitted-unique admitted-ordered admitted-kept shared"
    );
    for load in loads {
        assert_eq!(figure(load, "jobs"), 250, "{load}");
        assert_eq!(
            figure(load, "share_ppm"),
            figure(load, "jobs_per_second") * 1_000_000 / figure(worker, "jobs_per_second")
        );
        assert!(figure(load, "script_calls") > 0, "{load}");
    }
}

#[test]
fn a_load_that_is_cut_short_leaves_no_key() {
    let flags = ["--load", "all", "--jobs", "2000", "--time", "0"];
    let worker = &workers(&Redis::start(), &flags)[0];
    for load in worker["loads"].as_array().unwrap() {
        assert_eq!(figure(load, "jobs"), 0, "{load}");
    }
}

#[test]
fn counts_only_the_jobs_that_ran_when_time_is_up() {
    for format in ["sidekiq", "resque"] {
        let flags = [
            "--format", format, "--jobs", "10000", "--sleep", "100ms", "--time", "0",
        ];
        let worker = &workers(&Redis::start(), &flags)[0];
        assert!(figure(worker, "jobs") < 10_000, "{worker}");
    }
}

#[test]
fn a_flag_takes_the_place_of_its_default() {
    let flags = ["--log-level", "info", "-c", "2", "--jobs", "100"];
    assert_eq!(figure(&workers(&Redis::start(), &flags)[0], "jobs"), 100);
}

#[test]
fn refuses_a_redis_that_holds_data_in_any_database() {
    let redis = Redis::start();
    let mut other = redis.connect();
    other.call(&["SELECT", "3"]);
    other.call(&["SET", "precious", "1"]);
    assert!(bench(&redis, &[]).complaint(1).contains("holds other data"));
    assert_eq!(
        (redis.keys("*").len(), other.call(&["DBSIZE"])),
        (0, stdq::json!(1))
    );
}

#[test]
fn an_interruption_ends_the_worker_and_deletes_only_the_benchmarks_keys() {
    let redis = Redis::start();
    let bench = Program::start(&mut stdq(
        &redis,
        &["bench", "-n", "50", "-c1", "--sleep=1m", "--time=1h"],
    ));
    wait_until("the load to start", || {
        redis.number(&["LLEN", "queue:bench"]) > 1
    });
    redis
        .client()
        .push(stdq::Request::new("RealJob", ()))
        .unwrap();
    bench.signal("INT");
    assert!(bench.wait().complaint(1).contains("interrupted"));
    assert_eq!(redis.keys("*"), ["queue:default", "queues"]);
    assert_eq!(redis.texts(&["SMEMBERS", "queues"]), ["default"]);
}

#[test]
fn a_worker_that_cannot_run_the_load_gets_an_error_and_no_figures() {
    let redis = Redis::start();
    let failing = format!("failing='{STDQ}' work -q bench --job BenchPing=false");
    for (worker, code, complaint) in [
        (
            "gone=/no/such/program",
            1,
            "gone: cannot start /no/such/program",
        ),
        ("brief=true", 1, "brief: it ended"),
        (&failing, 1, "failing: a job failed"),
        (
            "threads",
            2,
            "expected thread, fork, command, persistent or",
        ),
        ("--load=rate,heavy", 2, "--load: expected expiring, rate, "),
        ("--jobs=0", 2, "--jobs must be from 1"),
    ] {
        let said = bench(&redis, &[worker]).complaint(code);
        assert!(said.contains(complaint), "{said}");
        assert_eq!(redis.keys("*"), [""; 0]);
    }
}

#[test]
fn a_ping_writes_to_no_ordinary_file() {
    let redis = Redis::start();
    let file = redis.folder.write("precious", "kept");
    redis
        .client()
        .push(stdq::Request::new("BenchPing", file.clone()).queue("bench"))
        .unwrap();
    let _worker = Program::start(&mut stdq(&redis, &["bench", "serve:thread"]));
    assert_eq!(
        redis.await_jobs("retry", 1)[0]["error_message"].as_str(),
        Some("it is not a pipe")
    );
    assert_eq!(std::fs::read_to_string(file).unwrap(), "kept");
}

#[test]
fn a_worker_that_fails_costs_only_its_own_figures() {
    let redis = Redis::start();
    let outcome = bench(&redis, &["quitter=true", "thread", "--json"]);
    assert!(outcome.code == Some(1) && outcome.err.contains("quitter: it ended"));
    let report: Value = outcome.out.parse().unwrap();
    assert_eq!(report["workers"][0]["name"].as_str(), Some("thread"));
    assert!(figure(&report["workers"][0], "threads") >= 2);
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn its_own_worker_shares_no_code_with_the_benchmark() {
    use std::os::unix::fs::MetadataExt;
    let redis = Redis::start();
    let benchmark = Program::start(&mut stdq(&redis, &["bench", "--jobs", "50"]));
    let file_of = |pid| std::fs::metadata(format!("/proc/{pid}/exe")).map(|file| file.ino());
    let own = file_of(benchmark.pid()).unwrap();
    wait_until("a worker that runs from another file", || {
        let mut files = benchmark.family().into_iter().flat_map(file_of);
        files.any(|file| file != own)
    });
    benchmark.wait().success();
}
