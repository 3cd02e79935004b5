//! tests/apps/sidekiq, under Sidekiq and under stdq.

use stdq::json;

use super::*;
use crate::process::{failures, numbers_after, signal};
use crate::support::example;

const VARYING: &[&str] = &[
    "jid",
    "created_at",
    "enqueued_at",
    "failed_at",
    "retried_at",
];

fn with_app(mut command: Command) -> Command {
    let app = source("sidekiq/app.rb");
    let config = source("sidekiq/sidekiq.yml");
    command.args(["-r", &app, "-C", &config, "-e", "production"]);
    command
}

fn work(redis: &Redis, flags: &[&str]) -> Program {
    Program::start(with_app(stdq(redis, &["work"])).args(flags))
}

/// Runs Ruby with the app loaded, and returns the last line that it prints.
fn in_app(redis: &Redis, script: &str) -> String {
    let app = source("sidekiq/app.rb");
    let output = ruby(redis, &format!("require {app:?}\n{script}"));
    output.lines().last().unwrap().to_owned()
}

/// What one run of many kinds of job leaves behind.
fn history(redis: &Redis, worker: Command) -> Vec<Vec<String>> {
    in_app(
        redis,
        r#"
        PlainJob.perform_async(1.5, "é\u2028", {"a" => [nil]}, 2**70)
        PlainJob.perform_async("skip")
        ParentJob.perform_async
        FailingJob.perform_async("first\nline")
        FailingJob.set(retry: 0).perform_async("no retries")
        FailingJob.set(retry: false).perform_async("discarded")
        FailingJob.set(retry: 0, dead: false).perform_async("not kept")
        FailingJob.set(retry_count: 0, failed_at: 1.5).perform_async("past max_retries")
        ExitingJob.perform_async
        Sidekiq::Client.push("class" => "MissingJob", "args" => [])
        [nil, "IOError", "KeyError"].each { |error| MailJob.perform_later(error, to: :ann) }
        "#,
    );
    let worker = Program::start(&mut with_app(worker));
    wait_until("every job to start", || {
        let events = redis.items("events");
        events.iter().filter(|it| it.starts_with("around")).count() == 13
    });
    redis.await_jobs("retry", 3);
    redis.await_jobs("schedule", 2);
    redis.await_jobs("dead", 2);
    stop(worker);

    let mut schedule = redis.jobs("schedule");
    schedule.retain(|job| job["wrapped"].is_null());
    let counts = redis.texts(&["MGET", "stat:processed", "stat:failed"]);
    vec![
        sorted(redis.items("events")),
        comparable(redis.jobs("retry"), VARYING),
        comparable(redis.jobs("dead"), VARYING),
        comparable(schedule, VARYING),
        counts,
    ]
}

#[test]
fn an_app_does_the_same_and_leaves_the_same_as_under_sidekiq() {
    let theirs = Redis::start();
    let expected = history(&theirs, beside(&theirs, "sidekiq".as_ref(), &[]));
    let ours = Redis::start();
    let found = history(&ours, stdq(&ours, &["work"]));
    for (found, expected) in found.iter().zip(&expected) {
        assert_eq!(found, expected);
    }
    for event in ["shutdown production", "exhausted 1 IOError", "mail :ann"] {
        assert!(found[0].contains(&event.into()), "{event}");
    }
    let script = "require 'sidekiq/api'
        job = Sidekiq::RetrySet.new.find { |it| it.klass == 'FailingJob' }
        puts [(job.at - Time.now).round(-2), job.error_backtrace.size].join(' ')";
    assert_eq!(in_app(&ours, script), "7200 1");
}

#[test]
fn the_yaml_configures_the_worker_and_flags_beat_it() {
    let redis = Redis::start();
    let worker = work(&redis, &[]);
    worker.out.await_text(": worker ", 1);
    let identity = &redis.texts(&["SMEMBERS", "processes"])[0];
    let info: Value = redis.texts(&["HMGET", identity, "info"])[0]
        .parse()
        .unwrap();
    assert_eq!(info["tag"], json!("shop"));
    assert_eq!(info["weights"], json!([{"urgent": 3, "default": 1}]));
    let log = stop(worker);
    assert!(
        log.contains("runs urgent,default") && log.contains("on 4 threads"),
        "{log}"
    );
    let flags = ["--until-empty", "-c2", "-qmail"];
    let log = work(&redis, &flags).wait().success();
    assert!(log.contains("runs mail on 2 threads"), "{log}");
}

#[test]
fn the_app_s_own_redis_is_used() {
    let redis = Redis::start();
    let unused = Redis::start();
    let app = format!(
        "Sidekiq.configure_server {{ |config| config.redis = {{url: {:?}}} }}
        class A; include Sidekiq::Worker; def perform = puts('ran'); end",
        redis.url()
    );
    let app = unused.folder.write("app.rb", app);
    redis.client().push(stdq::Request::new("A", ())).unwrap();
    let flags = ["work", "-r", &app, "--until-empty"];
    let finished = Finished::run(&mut stdq(&unused, &flags));
    assert!(finished.success().contains("ran\n"));
    assert_eq!(unused.keys("*"), [""; 0]);
}

#[test]
fn an_app_with_a_redis_provider_keeps_its_own_redis_url() {
    let [jobs, cache, unused] = [(); 3].map(|()| Redis::start());
    let app = "class A; include Sidekiq::Worker
        def perform = Sidekiq.redis { |it| it.rpush('seen', ENV['REDIS_URL']) }; end";
    let app = cache.folder.write("app.rb", app);
    jobs.client().push(stdq::Request::new("A", ())).unwrap();
    let flags = ["work", "-r", &app, "--until-empty", "--redis", &jobs.url()];
    let mut worker = stdq(&cache, &flags);
    worker
        .env("REDIS_PROVIDER", "JOBS_URL")
        .env("JOBS_URL", unused.url());
    Finished::run(&mut worker).success();
    assert_eq!(jobs.items("seen"), [cache.url()]);
}

#[test]
fn check_loads_the_app_for_its_redis_and_queues_and_does_not_start_it() {
    let [redis, unused] = [(); 2].map(|()| Redis::start());
    let app = format!(
        "puts 'loading'
        Sidekiq.configure_server do |config|
          config.redis = {{url: {:?}}}
          config.on(:startup) {{ puts 'starting' }}
        end",
        redis.url()
    );
    let check = |app: &str, queue: &str| {
        let app = unused.folder.write("app.rb", app);
        let yaml = unused
            .folder
            .write("sidekiq.yml", format!(":queues: [{queue}]"));
        Finished::run(&mut stdq(&unused, &["check", "-r", &app, "-C", &yaml]))
    };
    redis
        .client()
        .push(stdq::Request::new("A", ()).queue("mail"))
        .unwrap();
    let served = check(&app, "mail");
    assert!(served.err.contains("loading") && !served.err.contains("starting"));
    assert!(!served.success().contains("loading"));
    for (app, fault) in [(&*app, "mail has 1 job"), ("raise", "cannot load the app")] {
        let finished = check(app, "other");
        assert_eq!(finished.code, Some(1));
        assert!(finished.out.contains(fault), "{}", finished.out);
    }
}

#[test]
fn an_app_that_fails_to_load_or_start_takes_no_job() {
    let redis = Redis::start();
    redis.client().push(stdq::Request::new("A", ())).unwrap();
    let hook = "Sidekiq.configure_server { |it| it.on(:startup) { raise 'no database' } }";
    for (app, processes) in [("raise 'no database'", "1"), (hook, "1"), (hook, "2")] {
        let app = redis.folder.write("app.rb", app);
        let flags = ["work", "-r", &app, "--ruby-processes", processes];
        let finished = Finished::run(&mut stdq(&redis, &flags));
        assert_eq!(finished.code, Some(1));
        assert!(finished.err.contains("no database"), "{}", finished.err);
        assert_eq!(redis.jobs("queue:default").len(), 1);
    }
}

#[test]
fn every_job_finishes_after_a_kill_of_ruby_or_of_the_worker() {
    for (kills_ruby, processes) in [(true, "1"), (true, "2"), (false, "1"), (false, "2")] {
        let redis = Redis::start();
        in_app(
            &redis,
            "4.times { HoldJob.set(retry: false).perform_async('go') }",
        );
        let flags = ["--lease=1", "--ruby-processes", processes];
        let mut worker = work(&redis, &flags);
        worker.out.await_text("holding in", 4);
        let pid = await_number(&worker, "holding in ");
        if kills_ruby {
            signal(pid, "KILL");
        } else {
            let family = worker.family();
            worker.signal("KILL");
            for member in family {
                await_end(member);
            }
            worker = work(&redis, &flags);
        }
        await_end(pid);
        redis.folder.write("go", "");
        worker.out.await_text(": done", 4);
        stop(worker);
    }
}

#[test]
fn a_job_that_kills_ruby_is_dead_and_one_that_never_ran_is_kept() {
    let redis = Redis::start();
    let script = "CrashJob.perform_async
        FailingJob.set(retry: false).perform_async
        Sidekiq::Client.push('class' => 'MissingJob', 'args' => [], 'retry' => false)";
    in_app(&redis, script);
    let worker = work(&redis, &["-c1", "--ruby-processes=2"]);
    let dead = redis.await_jobs("dead", 3);
    stop(worker);
    let classes = dead.iter().map(|job| job["error_class"].as_str().unwrap());
    assert_eq!(
        sorted(classes.map(String::from).collect()),
        ["ArgumentError", "NameError", "RunnerCrash"]
    );
    assert!(
        redis
            .items("events")
            .contains(&"death CrashJob Stdq::Death".into())
    );
}

#[test]
fn a_job_that_ends_its_thread_fails() {
    let redis = Redis::start();
    let app = "class A; include Sidekiq::Worker; def perform = Thread.exit; end";
    let app = redis.folder.write("app.rb", app);
    redis.client().push(stdq::Request::new("A", ())).unwrap();
    Finished::run(&mut stdq(&redis, &["work", "-r", &app, "--until-empty"])).success();
    assert_eq!(
        failures(&redis, "retry"),
        ["ThreadError: the job ended its thread"]
    );
}

#[test]
fn payloads_that_ruby_cannot_read_or_write_are_kept_and_crash_nothing() {
    let redis = Redis::start();
    let nested = ["[".repeat(110), "]".repeat(110)].concat();
    let deep = format!(r#"{{"class":"PlainJob","args":{nested},"jid":"a"}}"#);
    let broken = r#"{"class":"MissingJob","args":["\udc00"],"retry":0,"jid":"b"}"#;
    redis.call(&["LPUSH", "queue:default", &deep, broken]);
    let log = work(&redis, &["--until-empty"]).wait().success();
    assert_eq!(redis.items("dead").len(), 2);
    assert!(
        !log.contains(": done") && !log.contains("runner ruby"),
        "{log}"
    );
}

#[test]
fn jobs_reach_ruby_whole_however_they_are_spaced_and_however_large() {
    let redis = Redis::start();
    let app = "class Size < Base
        def perform(text) = text.empty? || raise(text.size.to_s)
    end";
    let jobs = r#"
        job = ->(text) { {"class" => "Size", "args" => [text], "jid" => SecureRandom.hex(12)} }
        odd = [
          JSON.pretty_generate(job["é\t\n"]),
          JSON.generate(job["é"], space: "\t"),
          *[1, 2].map { |count| JSON.generate(job["é" * count * 500_000]) }
        ]
        among_others = odd.flat_map { |text| [*Array.new(200) { JSON.generate(job[""]) }, text] }
        Sidekiq.redis { |redis| redis.lpush("queue:default", among_others) }
    "#;
    set_up(&redis, app, jobs);
    let worker = start(&redis, &["-c", "25", "--log-level", "off"]);
    let failed = redis.await_jobs("retry", 4);
    stop(worker);
    let size = |job: &Value| job["error_message"].as_str().unwrap().to_owned();
    let sizes = sorted(failed.iter().map(size).collect());
    assert_eq!(sizes, ["1", "1000000", "3", "500000"]);
    assert_eq!(redis.jobs("queue:default").len(), 0);
}

#[test]
fn a_shutdown_that_signals_every_process_waits_and_then_puts_jobs_back() {
    let redis = Redis::start();
    in_app(
        &redis,
        "%w[go never].each { |it| HoldJob.perform_async(it) }",
    );
    let worker = work(&redis, &["-t3"]);
    worker.out.await_text("holding in", 2);
    for pid in worker.family().into_iter().rev() {
        signal(pid, "TERM");
    }
    wait_until("the shutdown hook", || {
        redis
            .items("events")
            .contains(&"shutdown production".into())
    });
    redis.folder.write("go", "");
    let log = worker.wait().success();
    assert_eq!(log.matches("ensured").count(), 2, "{log}");
    let queued = redis.jobs("queue:default");
    assert_eq!(queued.len(), 1);
    assert_eq!(queued[0]["args"], json!(["never"]));
    assert!(queued[0]["retry_count"].is_null());
}

#[test]
fn stdq_s_options_apply_to_ruby_s_classes_beside_commands_and_handlers() {
    let redis = Redis::start();
    let config = json!({"jobs": {
        "HoldJob": {"timeout": "1s", "retry": 0, "limit": {"concurrent": 1}},
        "FailingJob": {"backoff": ["9d"]},
        "EchoJob": {"command": "echo from a command"},
    }});
    redis.folder.write("stdq.json", config.to_string());
    let script = "2.times { HoldJob.perform_async('never') }
        FailingJob.perform_async('later')
        Sidekiq::Client.push('class' => 'EchoJob', 'args' => [])
        Sidekiq::Client.push('class' => 'RiskyJob', 'args' => ['nothing'])";
    in_app(&redis, script);
    let worker = Program::start(&mut with_app(example("forks", &redis, &["work"])));
    redis.await_jobs("dead", 2);
    redis.await_jobs("retry", 1);
    worker.out.await_text(": done", 2);
    let log = stop(worker);
    assert_eq!(
        failures(&redis, "dead"),
        ["Stdq::Timeout: the job timed out"; 2]
    );
    let turns = log.lines().filter(|line| line.starts_with(['h', 'e']));
    let turns: String = turns.map(|line| &line[..1]).collect();
    assert_eq!(turns, "hehe", "{log}");
    let script =
        "require 'sidekiq/api'; puts (Sidekiq::RetrySet.new.first.at - Time.now).round(-3)";
    assert_eq!(in_app(&redis, script), "778000");
    assert!(log.contains("from a command"), "{log}");
}

#[test]
fn a_job_that_an_operator_deletes_is_stopped_and_ruby_lives_on() {
    let redis = Redis::start();
    let jid = in_app(&redis, "puts HoldJob.perform_async('never')");
    let worker = work(&redis, &["--lease=1"]);
    worker.out.await_text("holding in", 1);
    Finished::run(&mut stdq(&redis, &["rm", "--jid", &jid])).success();
    worker.out.await_text("cancelled", 1);
    let log = stop(worker);
    assert!(log.contains("ensured") && !log.contains("killed"), "{log}");
    assert_eq!(redis.jobs("queue:default").len(), 0);
    assert_eq!(redis.jobs("retry").len(), 0);
}

#[test]
fn a_ruby_that_has_grown_is_replaced_by_a_new_fork() {
    let redis = Redis::start();
    let worker = work(&redis, &["--ruby-processes=2", "--ruby-max-memory=200MB"]);
    for round in 1..=3 {
        let job = stdq::Request::new("GrowJob", ());
        redis.client().push(job).unwrap();
        worker.out.await_text(": done", round);
        await_end(await_number(&worker, "grown in "));
    }
    let log = stop(worker);
    assert!(log.contains("is being replaced"), "{log}");
    assert_eq!(log.matches("loaded in").count(), 1);
}

#[test]
fn a_swarm_loads_the_app_once_and_again_for_a_restart() {
    let redis = Redis::start();
    in_app(&redis, "3.times { HoldJob.perform_async('go') }");
    let swarm = Program::start(&mut with_app(stdq(&redis, &["swarm", "-n3", "-c1"])));
    swarm.out.await_text("holding in", 3);
    let mut pids = numbers_after("holding in ", &swarm.out.text());
    pids.sort();
    pids.dedup();
    assert_eq!(pids.len(), 3);
    assert_eq!(swarm.out.count("loaded in"), 1);

    swarm.signal("HUP");
    swarm.out.await_text("stopping", 1);
    assert_eq!(swarm.out.count("loaded in"), 2);
    redis.folder.write("go", "");
    for pid in pids {
        await_end(pid);
    }
    assert_eq!(stop(swarm).matches(": done").count(), 3);
}

#[test]
#[ignore = "needs Sidekiq 7.3 or later"]
fn since_7_3_an_iterable_job_leaves_when_the_worker_goes_quiet_and_resumes() {
    let redis = Redis::start();
    in_app(&redis, "StepsJob.perform_async");
    let worker = work(&redis, &[]);
    worker.out.await_text("step 2", 1);
    worker.signal("TSTP");
    redis.await_jobs("queue:default", 1);
    stop(worker);
    let log = work(&redis, &["--until-empty"]).wait().success();
    assert_eq!(numbers_after("step ", &log), [3]);
}
