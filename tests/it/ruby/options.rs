//! What Ruby's classes and jobs can ask of stdq, and what `check` makes of an app.

use std::time::Duration;

use stdq::{Batch, Request, json};

use super::*;
use crate::process::failures;

fn check(redis: &Redis) -> Finished {
    Finished::run(&mut for_app(redis, "check", &[]))
}

#[test]
fn classes_declare_options_that_subclasses_inherit_and_the_config_file_overrides() {
    let redis = Redis::start();
    let app = "require 'active_job'
    ActiveJob::Base.queue_adapter = :sidekiq
    ActiveJob::Base.include(Sidekiq::Worker::Options) unless ActiveJob::Base.respond_to?(:sidekiq_options)
    class Parent < Base
      sidekiq_options stdq: {timeout: '1s'}
      def perform = (sleep(is_a?(Overridden) ? 1.5 : 600); note self.class)
    end
    class Child < Parent; sidekiq_options stdq: {limit: {concurrent: 1}}; end
    class Overridden < Parent; end
    class Active < ActiveJob::Base
      sidekiq_options stdq: {timeout: 2.seconds}
      def perform = sleep
    end";
    let app = ["require 'active_support/all'\n", app].concat();
    let script = "[Parent, Child, Overridden].each(&:perform_async); Active.perform_later";
    set_up(&redis, &app, script);
    let config = json!({"jobs": {"Overridden": {"timeout": "1h"}}});
    redis.folder.write("stdq.json", config.to_string());
    drain(&redis, &[]);
    assert_eq!(redis.items("events"), ["Overridden"]);
    assert_eq!(
        failures(&redis, "retry"),
        ["Stdq::Timeout: the job timed out"; 3]
    );
}

#[test]
fn a_job_gives_a_result_progress_follow_ups_and_members_for_its_batch() {
    let redis = Redis::start();
    let app = "class Fan < Base
      sidekiq_options stdq: {keep: '1h'}
      def perform(fails)
        Stdq.progress(1, 2)
        Stdq.follow_up { Note.perform_async('after', fails) }
        Stdq.follow_up(in_batch: true) { Slow.perform_async } if Stdq.batch
        Stdq.result = {sum: 3}
        raise if fails
      end
    end
    class Slow < Base
      sidekiq_options stdq: {limit: {concurrent: 1}}
      def perform = (sleep 0.2; note 'member')
    end";
    set_up(&redis, app, "Fan.perform_async(true)");
    let client = redis.client();
    let batch = Batch::new("").on_success(Request::new("Note", ("callback".to_owned(),)));
    let member = Request::new("Fan", (false,)).field("jid", "fan");
    client
        .push_batch(batch, [member.keep(Duration::from_secs(60))])
        .unwrap();
    drain(&redis, &[]);
    assert_eq!(redis.items("events"), ["after false", "member", "callback"]);
    let status = Finished::run(&mut stdq(&redis, &["status", "fan", "--json"])).success();
    let status: Value = status.parse().unwrap();
    assert_eq!(status["result"], json!({"sum": 3}));
    assert!(status["progress"].to_string().contains('2'), "{status}");
}

#[test]
fn uniqueness_order_and_expiry_that_a_class_declares_hold_for_its_own_pushes() {
    let redis = Redis::start();
    let app = "class Once < Note; sidekiq_options unique_for: 600; end
    class Late < Note; sidekiq_options expires_in: 0.001; end
    class InOrder < Base
      sidekiq_options stdq: {ordered: true}
      def perform(step) = (sleep 0.05 * (3 - step); note step)
    end";
    let script = "3.times { |it| Once.perform_async('once'); InOrder.perform_async(it) }
        Late.perform_async('late')";
    set_up(&redis, app, script);
    drain(&redis, &[]);
    let mut events = redis.items("events");
    assert_eq!(sorted(events.clone()), ["0", "1", "2", "once"]);
    events.retain(|event| event != "once");
    assert_eq!(events, ["0", "1", "2"]);
}

#[test]
fn ruby_pushes_a_batch_whose_members_and_callback_are_its_own_jobs() {
    let redis = Redis::start();
    let app = "class Page < Base
      def perform(number)
        Stdq.follow_up(in_batch: true) { Page.perform_async(2) } if number == 1
        note number
      end
    end";
    let script = "Sidekiq::Client.push('class' => 'Stdq::Batch', 'args' => [{
        'jobs' => [{'class' => 'Page', 'args' => [1]}],
        'on_success' => {'class' => 'Note', 'args' => ['bound']}}])";
    set_up(&redis, app, script);
    drain(&redis, &[]);
    assert_eq!(redis.items("events"), ["1", "2", "bound"]);
}

#[test]
fn a_wrong_option_names_its_class() {
    let redis = Redis::start();
    for (options, complaint) in [
        ("stdq: {timeuot: 1}", "timeuot"),
        ("stdq: {command: 'true'}", "command"),
        ("unique_for: 1, unique_until: :never", "never"),
        ("expires_in: 'soon'", "soon"),
    ] {
        set_up(
            &redis,
            &format!("class Odd < Base; sidekiq_options {options}; end"),
            "",
        );
        let error = Finished::run(&mut for_app(&redis, "work", &[])).complaint(2);
        assert!(
            error.contains("Odd") && error.contains(complaint),
            "{error}"
        );
    }
}

#[test]
fn check_fails_on_a_class_that_the_app_does_not_have() {
    let redis = Redis::start();
    set_up(&redis, "", "");
    let write = |class: &str| {
        let jobs =
            format!(r#"{{"jobs": {{"{class}": {{"timeout": 1}}, "Own": {{"command": "true"}}}}}}"#);
        redis.folder.write("stdq.json", jobs);
    };
    write("Note");
    check(&redis).success();
    write("Nose");
    let finished = check(&redis);
    assert_eq!(finished.code, Some(1));
    assert!(finished.out.contains("Nose, which the app does not have"));
}

#[test]
fn check_fails_where_a_gem_would_free_the_locks_of_jobs_that_wait_for_a_limit() {
    let redis = Redis::start();
    let limit = "Note.sidekiq_options stdq: {limit: {concurrent: 1}}";
    for (reaper, limit, code) in [(":ruby", limit, 1), (":none", limit, 0), (":ruby", "", 0)] {
        let gem = format!(
            "module SidekiqUniqueJobs; def self.config = Struct.new(:reaper).new({reaper}); end"
        );
        set_up(&redis, &format!("{gem}\n{limit}"), "");
        let finished = check(&redis);
        assert_eq!(finished.code, Some(code), "{finished:?}");
        assert_eq!(finished.out.contains("sidekiq-unique-jobs"), code == 1);
    }
}
