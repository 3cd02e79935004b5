//! The pages beside real Sidekiq.

use stdq::{Job, json};

use super::Site;
use crate::support::{Finished, Probe, Program, Redis, beside, ruby, stdq, wait_until};

const APP: &str = "
    require 'sidekiq'
    class SlowJob; include Sidekiq::Worker; def perform(name) = sleep; end
    class FailJob
      include Sidekiq::Worker
      sidekiq_options backtrace: true, retry: 0
      def perform = deliver
      def deliver = raise(ArgumentError, 'bad <input> é')
    end";

#[test]
fn a_sidekiq_workers_jobs_and_backtraces_show_beside_stdqs() {
    const OWN: Job<String> = Job::new("OwnJob").queue("own");
    let redis = Redis::start();
    redis.client().push(OWN.with("a".into())).unwrap();
    redis.drain_with(Probe::default().handlers(&OWN), |it| it.queue("own"));
    let app = redis.folder.write("app.rb", APP);
    ruby(
        &redis,
        "require './app'; FailJob.perform_async; SlowJob.perform_async('ruby')",
    );
    let _sidekiq = Program::start(&mut beside(
        &redis,
        "sidekiq".as_ref(),
        &["-r", &app, "-c", "2"],
    ));
    let site = Site::start(&redis, &[]);

    wait_until("its heartbeat", || {
        site.page("busy").text().contains("SlowJob")
    });
    site.page("busy")
        .says("sidekiq, pid")
        .says(r#"["ruby"]"#)
        .never_says("Abort");
    redis.await_jobs("dead", 1);
    site.follow(&site.page("dead"), "FailJob")
        .says("ArgumentError: bad <input> é")
        .says("Backtrace")
        .says("app.rb:8:in ");
    site.page("classes")
        .says("OwnJob 1 0")
        .says("so do Sidekiq 8's");
}

#[test]
fn a_key_whose_first_job_sidekiqs_api_removed_is_named_as_stuck() {
    const STEP: Job<(String, u32)> = Job::new("StepJob").ordered_by("0");
    let redis = Redis::start();
    let keys = ["a b", "a b", "killed", "killed", "well", "well"];
    let jobs = keys
        .into_iter()
        .zip(0..)
        .map(|(key, number)| STEP.with((key.into(), number)));
    redis.client().push_all(jobs).unwrap();
    ruby(
        &redis,
        "require 'sidekiq/api'
         Sidekiq::Queue.new.to_a.each do |job|
           job.delete unless job.args[0] == 'well'
           Sidekiq::DeadSet.new.kill(job.value) if job.args[0] == 'killed'
         end",
    );
    let run = |words: &[&str]| Finished::run(&mut stdq(&redis, words));
    let check = || run(&["check", "--job", "StepJob=true"]);
    for shown in [check().out, run(&["stats"]).out] {
        let stuck = Vec::from_iter(shown.lines().filter(|line| line.contains("stuck")));
        assert_eq!(stuck.len(), 2, "{shown}");
        assert!(stuck[0].contains("stdq proceed 'StepJob:a b'"), "{shown}");
        assert!(stuck[1].contains("stdq retry --jid "), "{shown}");
    }
    assert_eq!(check().code, Some(1));

    let site = Site::start(&redis, &[]);
    let keys = site.follow(
        site.page("").says("stuck: StepJob:a b, StepJob:killed"),
        "2 ordered keys",
    );
    let keys = site.press(keys.says("StepJob:a b stuck"), "Proceed", "");
    site.press(&keys, "Retry", "").never_says("stuck");
    let numbers = redis
        .jobs("queue:default")
        .into_iter()
        .map(|job| job["args"][1].clone());
    assert_eq!(Vec::from_iter(numbers), [json!(2), json!(1), json!(4)]);
    check().success();
}
