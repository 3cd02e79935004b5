//! Starting, replacing and stopping the one process that stands where Sidekiq's stood.

use std::fs;

use stdq::json;

use super::*;
use crate::support::free_port;

/// An app whose process binds a port as it starts. `Grow` makes it too large, and stays running.
fn with_a_port(more_hooks: &str) -> String {
    format!(
        "require 'socket'
        server do |config|
          config.on(:startup) {{ $port = TCPServer.new('127.0.0.1', {}); note 'startup' }}
          {more_hooks}
        end
        class Grow < Base
          def perform = ($hoard = 'x' * (200 << 20); await('go'))
        end
        class Crash < Base
          def perform = Process.kill('KILL', Process.pid)
        end",
        free_port()
    )
}

#[test]
fn a_job_that_outlasts_the_timeout_unwinds_and_the_exit_hooks_run() {
    let app = "class A < Base
      def perform
        note 'running'
        sleep
      ensure
        sleep 1.5
        note 'unwound'
      end
    end
    server do |config|
      config.on(settings[:lifecycle_events].key?(:exit) ? :exit : :quiet) { File.write('hook', '') }
      at_exit { note 'at_exit' }
    end";
    under_both(|redis, start| {
        set_up(redis, app, "A.perform_async");
        let worker = start(&["-t1", "-c1"]);
        await_events(redis, 1);
        stop(worker);
        assert_eq!(redis.items("events"), ["running", "unwound", "at_exit"]);
        assert!(redis.folder.path().join("hook").exists());
        assert_eq!(redis.jobs("queue:default").len(), 1);
    });
}

#[test]
fn an_app_that_signals_its_own_process_goes_quiet_and_stops() {
    let app = "class A < Base
      def perform = (Process.kill('TSTP', Process.pid); await('go'); Process.kill('TERM', Process.pid))
    end
    server { |config| %i[startup quiet shutdown].each { |event| config.on(event) { note event } } }";
    under_both(|redis, start| {
        set_up(redis, app, "A.perform_async");
        let worker = start(&[]);
        await_events(redis, 2);
        set_up(redis, app, "Note.perform_async('late')");
        redis.folder.write("go", "");
        worker.wait().success();
        assert_eq!(redis.items("events"), ["startup", "quiet", "shutdown"]);
        assert_eq!(redis.jobs("queue:default").len(), 1);
    });
}

#[test]
fn one_of_several_processes_that_stops_itself_is_replaced() {
    let redis = Redis::start();
    let app = "class A < Base; def perform = Process.kill('TERM', Process.pid); end
    server { |config| config.on(:startup) { note 'startup' } }";
    set_up(&redis, app, "A.perform_async");
    let worker = start(&redis, &["--ruby-processes=2"]);
    await_events(&redis, 3);
    assert!(!stop(worker).contains("runner ruby"));
}

#[test]
fn a_replacement_starts_after_the_hooks_that_could_undo_its_start() {
    let closing = "config.on(:quiet) { $port.close; note 'quiet' }";
    let late = format!("{closing}; config.on(:shutdown) {{ note 'shutdown' }}");
    let cases = [
        (closing, "startup", &["startup", "quiet", "startup"][..]),
        (&late, "quiet", &["startup", "quiet", "shutdown", "startup"]),
        ("", "once the process", &["startup", "startup"]),
    ];
    for (hooks, while_the_job_runs, events) in cases {
        let redis = Redis::start();
        set_up(&redis, &with_a_port(hooks), "Grow.perform_async");
        let worker = start(&redis, &["--ruby-max-memory=200MB"]);
        wait_until(while_the_job_runs, || {
            let mut later = redis.items("events").into_iter().skip(1);
            later.any(|it| it == while_the_job_runs) || worker.out.count("once the process") > 0
        });
        redis.folder.write("go", "");
        assert_eq!(await_events(&redis, events.len()), events);
        stop(worker);
    }
}

#[test]
fn a_job_that_keeps_crashing_ruby_runs_alone_in_the_one_process() {
    let redis = Redis::start();
    let hooks = "config.death_handlers << proc { |job, error| note 'death', job['class'] }";
    set_up(&redis, &with_a_port(hooks), "Crash.perform_async");
    let worker = start(&redis, &[]);
    redis.await_jobs("dead", 1);
    assert_eq!(
        redis.items("events"),
        [&["startup"; 6][..], &["death Crash"]].concat()
    );
    assert!(!stop(worker).contains("as it started"));
}

#[test]
fn a_swarm_s_restart_runs_the_start_up_hooks_after_the_old_worker_s_own() {
    let redis = Redis::start();
    let hooks = "config.on(:shutdown) { note 'shutdown' }";
    set_up(&redis, &with_a_port(hooks), "");
    let swarm = Program::start(&mut for_app(&redis, "swarm", &["-n1", "--settle=0.1"]));
    swarm.out.await_text("the swarm is running", 1);
    swarm.signal("HUP");
    swarm.out.await_text("the swarm has restarted", 1);
    assert_eq!(redis.items("events"), ["startup", "shutdown", "startup"]);
    stop(swarm);
}

#[test]
fn a_group_with_one_thread_has_one_process() {
    let redis = Redis::start();
    set_up(&redis, "", "");
    let config = json!({"groups": {"serial": {"concurrency": 1}}});
    redis.folder.write("stdq.json", config.to_string());
    let log = Finished::run(&mut for_app(&redis, "swarm", &["--until-empty"])).success();
    assert!(log.contains("on 1 thread,"), "{log}");
}

#[test]
fn the_yaml_can_name_the_app_with_no_flag_at_all() {
    let redis = Redis::start();
    set_up(&redis, "", "Note.perform_async('ran')");
    fs::create_dir(redis.folder.path().join("config")).unwrap();
    redis
        .folder
        .write("config/sidekiq.yml", ":require: ./app.rb");
    Finished::run(&mut stdq(&redis, &["work", "--until-empty"])).success();
    assert_eq!(redis.items("events"), ["ran"]);
}

#[test]
fn the_dead_set_is_capped_only_if_the_app_says_so() {
    for (app, kept) in [
        ("", 10_003),
        ("server { settings[:dead_max_jobs] = 10_000 }", 10_000),
    ] {
        let redis = Redis::start();
        let script =
            "Sidekiq.redis { |it| 10_002.times { |n| it.zadd('dead', Time.now.to_f - 9, n.to_s) } }
            Sidekiq::Client.push('class' => 'Missing', 'args' => [], 'retry' => 0)";
        set_up(&redis, app, script);
        drain(&redis, &[]);
        let count = redis.number(&["ZCARD", "dead"]);
        assert!((kept - 1..=kept).contains(&count), "{count}");
    }
}
