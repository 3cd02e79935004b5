//! A Rails folder with a Gemfile.

use std::fs;

use super::*;

const FILES: [(&str, &str); 5] = [
    (
        "Gemfile",
        "gem 'railties'\ngem 'activejob'\ngem 'sidekiq'\n",
    ),
    (
        "config/application.rb",
        "require 'bundler/setup'
        require 'rails'
        require 'active_job/railtie'
        require 'sidekiq'
        class Shop < Rails::Application
          config.load_defaults Rails::VERSION::STRING.to_f
          config.eager_load = config.cache_classes = false
          config.active_job.queue_adapter = :sidekiq
        end",
    ),
    (
        "config/environment.rb",
        "require_relative 'application'\nRails.application.initialize!",
    ),
    ("config/sidekiq.yml", ":queues: [mail]"),
    (
        "app/jobs/greet_job.rb",
        "class GreetJob < ActiveJob::Base
          queue_as :mail
          sidekiq_options stdq: {timeout: 1.second}
          def perform(name) = name ? puts(\"hello #{name} in #{Rails.env}\") : sleep
        end",
    ),
];

#[test]
fn bundler_is_set_up_before_any_library_is_loaded() {
    let redis = Redis::start();
    let gemfile = "puts \"before Bundler: #{$0} #{defined?(UNIXSocket).inspect}\"\ngem 'sidekiq'";
    redis.folder.write("Gemfile", gemfile);
    let app = redis.folder.write("app.rb", "");
    let log = Finished::run(&mut stdq(&redis, &["work", "-r", &app, "--until-empty"])).success();
    assert!(log.contains("before Bundler: -e nil"), "{log}");
}

#[test]
fn a_rails_app_runs_from_its_folder_and_reloads_its_code() {
    let redis = Redis::start();
    for (name, text) in FILES {
        fs::create_dir_all(redis.folder.path().join(name).parent().unwrap()).unwrap();
        redis.folder.write(name, text);
    }
    let greet = || {
        let script = ["-r./config/environment", "-eGreetJob.perform_later(:ann)"];
        Finished::run(&mut beside(&redis, "ruby".as_ref(), &script)).success();
    };
    greet();
    let worker = Program::start(&mut stdq(&redis, &["work"]));
    worker.out.await_text("hello ann in development", 1);

    let (name, text) = FILES[4];
    redis.folder.write(name, text.replace("hello", "goodbye"));
    greet();
    worker.out.await_text("goodbye ann", 1);

    // The class's options hold, though Rails loads no class ahead of its use here.
    let script = ["-r./config/environment", "-eGreetJob.perform_later(nil)"];
    Finished::run(&mut beside(&redis, "ruby".as_ref(), &script)).success();
    assert_eq!(
        redis.await_jobs("retry", 1)[0]["error_message"].as_str(),
        Some("the job timed out")
    );
    stop(worker);
}
