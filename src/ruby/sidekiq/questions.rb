# frozen_string_literal: true

module Stdq
  # What the worker asks of the app, apart from running jobs. Each has a thread of its own.
  module Questions
    class << self
      def answer(topic, about)
        JSON.generate(send(topic, about))
      rescue Exception => error
        report(error, topic)
        "null"
      end

      private

      def login(_about)
        Sidekiq.redis { |connection| Address.new(connection).login }
      end

      # Gives each due job as client middleware has left it, or nil if that has stopped it.
      def due(payloads)
        payloads.map do |text|
          through_middleware(Sidekiq.load_json(text))
        rescue => error
          report(error, "due")
          text
        end
      end

      def through_middleware(job)
        queued = nil
        client = Sidekiq::Client.new
        client.define_singleton_method(:raw_push) do |(payload)|
          payload["at"] ? super([payload]) : queued = Sidekiq.dump_json(payload)
        end
        client.push(job)
        queued
      end

      # The job's `sidekiq_retries_exhausted` and the death handlers run, and the worker buries it.
      def death(about)
        Hand.new(nil).run = Run.new(nil, about["payload"], about["queue"])
        job = Sidekiq.load_json(about["payload"]).merge(about.slice("error_class", "error_message"))
        error = Death.new("#{about["error_class"]}: #{about["error_message"]}").tap { |it| it.set_backtrace([]) }
        retrier = Sidekiq::JobRetry.new(App.since?("7") ? App.config.default_capsule : App.config)
        App.config[:reloader].call { retrier.send(:retries_exhausted, instance_for(job), job, error) }
        nil
      end

      def instance_for(job)
        Object.const_get(job["class"]).new
      rescue NameError
        nil
      end

      def report(error, topic)
        Sidekiq::CLI.instance.handle_exception(error, {context: "stdq's question \"#{topic}\""})
      end
    end
  end
end
