//! What apps and gems do to Sidekiq's fetcher, capsules, scheduler and log.

use stdq::json;

use super::*;

/// Its job notes how many of its kind run with it.
const COUNTING: &str = r#"
class Counted < Base
  def perform(number)
    at_once = Sidekiq.redis { |it| it.incr("at once") }
    sleep 0.05
    note number, "of", at_once
    Sidekiq.redis { |it| it.decr("at once") }
  ensure
    Throttle.release if defined?(Throttle)
  end
end
"#;

fn with_plugin(name: &str) -> String {
    let plugins = source("sidekiq/plugins.rb");
    format!("{COUNTING}\nserver {{ require {plugins:?}; {name}.install }}")
}

fn one_at_a_time(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number} of 1")).collect()
}

#[test]
fn a_job_that_raises_leaves_nothing_in_the_next_one_s_thread() {
    let app = "class A < Base
        def perform = (note('as', Thread.current[:tenant].inspect); Thread.current[:tenant] = 7; raise)
    end";
    under_both(|redis, start| {
        set_up(redis, app, "2.times { A.perform_async }");
        let worker = start(&["-c1"]);
        assert_eq!(await_events(redis, 2), ["as nil"; 2]);
        stop(worker);
    });
}

#[test]
fn a_gem_that_wraps_the_fetcher_throttles() {
    under_both(|redis, start| {
        let script = "6.times { |it| Counted.perform_async(it) }";
        set_up(redis, &with_plugin("Throttle"), script);
        let worker = start(&["-c4"]);
        await_events(redis, 6);
        stop(worker);
        assert_eq!(sorted(redis.items("events")), one_at_a_time(6));
        assert_eq!(redis.number(&["GET", "stat:processed"]), 6);
        assert_eq!(redis.jobs("queue:default").len(), 0);
    });
}

#[test]
fn a_gem_that_replaces_the_fetcher_limits_and_pauses_queues() {
    under_both(|redis, start| {
        let script = "Note.set(queue: 'paused').perform_async('resumed')
            6.times { |it| Counted.set(queue: 'limited').perform_async(it) }";
        set_up(redis, &with_plugin("ChoosyFetch"), script);
        let worker = start(&["-c4", "-qpaused", "-qlimited", "-qdefault"]);
        assert_eq!(await_events(redis, 6), one_at_a_time(6));
        assert_eq!(redis.jobs("queue:paused").len(), 1);
        redis.folder.write("resumed", "");
        assert_eq!(await_events(redis, 7)[6], "resumed");
        stop(worker);
    });
}

#[test]
fn a_fetcher_that_moves_jobs_itself_is_refused_by_work_and_by_check() {
    let redis = Redis::start();
    let app = "class OwnFetch
        def initialize(*) = nil
        def retrieve_work = Sidekiq.redis { |it| it.lmove('queue:default', 'mine', 'right', 'left') }
    end
    server { use_fetcher(OwnFetch) }";
    set_up(&redis, app, "Note.perform_async");
    for command in ["work", "check"] {
        let finished = Finished::run(&mut for_app(&redis, command, &[]));
        assert_eq!(finished.code, Some(1));
        assert!(
            finished.err.contains("the fetcher OwnFetch"),
            "{finished:?}"
        );
    }
    assert_eq!(redis.jobs("queue:default").len(), 1);
}

#[test]
fn a_gem_that_lacks_a_patched_method_is_refused() {
    let redis = Redis::start();
    set_up(&redis, "", "Note.perform_async");
    let renamed = "require 'sidekiq/cli'; Sidekiq::JobRetry.remove_method(:send_to_morgue)";
    let option = format!("-r{}", redis.folder.write("renamed.rb", renamed));
    let finished = Finished::run(for_app(&redis, "work", &[]).env("RUBYOPT", option));
    assert_eq!(finished.code, Some(1));
    assert!(
        finished
            .err
            .contains("has no Sidekiq::JobRetry#send_to_morgue")
    );
    assert_eq!(redis.jobs("queue:default").len(), 1);
}

#[test]
fn a_queue_that_a_start_up_hook_adds_is_served() {
    let app = "server { |it| it.on(:startup) {
        Sidekiq::VERSION >= '7' ? it.capsule('probe') { |own| own.queues = ['probe'] } : settings[:queues].unshift('probe')
    } }";
    under_both(|redis, start| {
        set_up(
            redis,
            app,
            "Note.set(queue: 'probe').perform_async('alive')",
        );
        let worker = start(&[]);
        assert_eq!(await_events(redis, 1), ["alive"]);
        stop(worker);
    });
}

#[test]
#[ignore = "needs Sidekiq 7.0 or later"]
fn since_7_0_each_capsule_has_its_own_queues_and_threads() {
    let app = format!(
        "{COUNTING}
        class Hold < Base; def perform = (puts('holding'); await('go')); end
        server {{ |it| it.capsule('serial') {{ |own| own.queues = ['serial']; own.concurrency = 1 }} }}"
    );
    under_both(|redis, start| {
        set_up(redis, &app, "5.times { Hold.perform_async }");
        let worker = start(&["-c3"]);
        worker.out.await_text("holding", 3);
        let script = "8.times { |it| Counted.set(queue: 'serial').perform_async(it) }";
        set_up(redis, &app, script);
        assert_eq!(await_events(redis, 8), one_at_a_time(8));
        assert_eq!(worker.out.count("holding"), 3);
        assert_eq!(redis.jobs("queue:default").len(), 2);
        redis.folder.write("go", "");
        worker.out.await_text("holding", 5);
        stop(worker);
    });
}

#[test]
fn client_middleware_changes_or_stops_a_due_job() {
    let app = "class Reroute
      def call(_, job, *) = job['args'] == ['stop'] ? (note('stopped'); nil) : (job['queue'] = 'other'; yield)
    end
    server do |config|
      config.client_middleware { |chain| chain.add Reroute }
      Sidekiq::Scheduled::Poller.define_method(:initial_wait) {}
    end";
    under_both(|redis, start| {
        set_up(
            redis,
            app,
            "%w[stop go].each { |it| Note.perform_in(3600, it) }",
        );
        redis.make_due("schedule");
        let worker = start(&[]);
        let moved = redis.await_jobs("queue:other", 1).remove(0);
        assert_eq!(await_events(redis, 1), ["stopped"]);
        stop(worker);
        assert_eq!(moved["args"], json!(["go"]));
        let digits = |name: &str| moved[name].to_string().split('.').next().unwrap().len();
        assert_eq!(digits("enqueued_at"), digits("created_at"));
        assert_eq!(
            redis.jobs("schedule").len() + redis.jobs("queue:default").len(),
            0
        );
    });
}

#[test]
fn the_process_in_sidekiq_s_api_has_the_app_s_identity_labels_memory_and_threads() {
    let app = "require 'sidekiq/api'
    server { settings[:labels] = ['blue'] }
    class A < Base
      def perform
        $hoard = 'x' * (100 << 20)
        own = -> { Sidekiq::ProcessSet.new.find { |it| it['identity'] == settings[:identity] } }
        sleep 0.05 until own.call && own.call['rss'] > 100_000
        note own.call['labels'].last
        own.call.dump_threads
      end
    end";
    let redis = Redis::start();
    set_up(&redis, app, "A.perform_async");
    let worker = start(&redis, &[]);
    assert_eq!(await_events(&redis, 1), ["blue"]);
    worker.out.await_text("Thread TID-", 1);
    stop(worker);
}

#[test]
fn an_app_s_own_way_to_enqueue_due_jobs_is_refused_unless_the_worker_enqueues_none() {
    let replaced = "settings[:scheduled_enq] = OwnEnq = Class.new(Sidekiq::Scheduled::Enq)";
    let patched = "Sidekiq::Scheduled::Enq.prepend(Module.new { def enqueue_jobs(*) = super })";
    for (change, name) in [(replaced, "scheduled_enq OwnEnq"), (patched, "app.rb")] {
        let redis = Redis::start();
        let app = format!("server {{ require 'sidekiq/scheduled'; {change} }}");
        let jobs = "Note.perform_in(3600, 'due'); Note.perform_async('now')";
        set_up(&redis, &app, jobs);
        redis.make_due("schedule");
        for command in ["work", "check"] {
            let finished = Finished::run(&mut for_app(&redis, command, &[]));
            assert_eq!(finished.code, Some(1));
            let refusal = format!("{name} moves due jobs by itself");
            assert!(finished.err.contains(&refusal), "{finished:?}");
        }
        let worker = start(&redis, &["--no-scheduler"]);
        assert_eq!(await_events(&redis, 1), ["now"]);
        stop(worker);
        assert_eq!(redis.jobs("schedule").len(), 1);
    }
}

#[test]
#[ignore = "needs Sidekiq 8.0 or later"]
fn since_8_0_middleware_sees_times_in_milliseconds_whoever_pushed_the_job() {
    let redis = Redis::start();
    let app = "class Wait
        def call(_, job, _) = (note((Time.now.to_f - job['enqueued_at'] / 1000.0).abs < 600); yield)
    end
    server { |it| it.server_middleware { |chain| chain.add Wait } }";
    set_up(&redis, app, "Note.perform_in(3600, 'ran')");
    redis.make_due("schedule");
    let own = stdq::Request::new("Note", ("ran".to_owned(),));
    redis.client().push(own).unwrap();
    drain(&redis, &["-c1"]);
    assert_eq!(redis.items("events"), ["true", "ran", "true", "ran"]);
}

#[test]
fn the_app_s_level_and_format_rule_the_log_unless_flags_do() {
    let redis = Redis::start();
    let script = "Note.perform_async; Sidekiq::Client.push('class' => 'Missing', 'args' => [])";
    let in_json = "server { Sidekiq.logger.formatter = Sidekiq::Logger::Formatters::JSON.new }";
    set_up(&redis, in_json, script);
    let log = drain(&redis, &[]);
    let lines = log
        .lines()
        .skip_while(|line| !line.contains(" runs default"));
    let lines: Vec<Value> = lines.map(|line| line.parse().expect(line)).collect();
    let count = |text| {
        lines
            .iter()
            .filter(|line| line["msg"] == json!(text))
            .count()
    };
    assert_eq!(
        [count("start"), count("done"), count("fail")],
        [2, 1, 1],
        "{log}"
    );

    for (flags, count) in [(&[][..], 0), (&["--log-level=info"], 1)] {
        set_up(
            &redis,
            "server { Sidekiq.logger.level = :warn }",
            "Note.perform_async",
        );
        assert_eq!(drain(&redis, flags).matches(": done").count(), count);
    }
}
