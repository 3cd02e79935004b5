# frozen_string_literal: true

module Stdq
  # Every change that the adapter makes to Sidekiq.
  module Patches
    # Ruby copies a mask at each use, unless it is frozen and compares by identity.
    STOPPABLE = {Stop => :immediate}.compare_by_identity.freeze
    GUARDED = {Stop => :never}.freeze

    class << self
      # What the app or a gem wraps around these methods still runs.
      def before_the_app(identity)
        check_methods
        (App.since?("6.5") ? Sidekiq::Component : Sidekiq::Util).class_variable_set(:@@identity, identity)
        replace_the_heartbeat
        # The worker keeps the counts.
        [Sidekiq::Processor::PROCESSED, Sidekiq::Processor::FAILURE].each { |it| it.define_singleton_method(:incr) { |_count = 1| } }
      end

      # These come last, since a method that is aliased after a prepend calls itself.
      def after_the_app
        Sidekiq::CLI.prepend(Signals)
        Sidekiq::Launcher.prepend(Launcher)
        Sidekiq::Manager.prepend(Manager)
        Sidekiq::Processor.prepend(Processor)
        Sidekiq::Client.prepend(FollowUps)
        Sidekiq::JobRetry.prepend(Retries)
        Sidekiq::Job::InterruptHandler.prepend(Interruptions) if defined?(Sidekiq::Job::InterruptHandler)
        return if App.since?("6.5")

        Sidekiq::JobRetry.prepend(OldRetries)
        Sidekiq.singleton_class.prepend(OldRetries::Redis)
      end

      def at_launch(fetchers)
        Sidekiq.redis { |connection| connection.class.prepend(Connection) }
        fetchers.each { |fetcher| fetcher.singleton_class.prepend(Fetcher) }
        fetchers.select { |fetcher| Fetchers.plain?(fetcher) }.each { |fetcher| fetcher.extend(PlainFetcher) }
        return unless App.since?("7")

        # The worker writes each class's metrics.
        [App.config, *App.config.capsules.values].each { |it| it.server_middleware.remove(Sidekiq::Metrics::Middleware) }
      end

      private

      def check_methods
        retry_step = App.since?("6.5") ? :process_retry : :attempt_retry
        {
          Sidekiq::CLI => %i[boot_application handle_signal],
          Sidekiq::Launcher => %i[run quiet stop poller ❤ clear_heartbeat fire_event],
          Sidekiq::Manager => %i[quiet],
          Sidekiq::Processor => %i[run process_one handle_fetch_exception process dispatch execute_job],
          Sidekiq::Client => %i[raw_push],
          Sidekiq::JobRetry => [:local, :redis, :delay_for, :send_to_morgue, :retries_exhausted, retry_step]
        }.each { |owner, names| Stdq.require_methods("Sidekiq #{Sidekiq::VERSION}", owner, *names) }
      end

      # The worker shows the process in Redis, and passes on the orders that come through there.
      def replace_the_heartbeat
        Sidekiq::Launcher.class_eval do
          remove_method(:❤, :clear_heartbeat)

          private

          def ❤
            config = App.config
            idle_seconds = config[:redis_idle_timeout]
            [config, *config.capsules.values].each { |it| it.local_redis_pool.reap(idle_seconds: idle_seconds, &:close) } if idle_seconds
            fire_event(:heartbeat)
            fire_event(:beat, oneshot: false) if config[:lifecycle_events].key?(:beat)
          end

          def clear_heartbeat
          end
        end
      end
    end

    module Signals
      def handle_signal(name)
        App.current.signalled(name)
        super
      end
    end

    module Launcher
      def run(*, **)
        App.current.launching(self) { super }
      end

      def quiet
        super
        App.current.quieted
      end

      def stop
        super
      ensure
        App.current.stopped
      end
    end

    module Manager
      # Its processors must know that they are done before their pops return.
      def quiet
        workers.each(&:terminate)
        App.current.desk.close
        super
      end
    end

    module Processor
      TIMES = %w[enqueued_at created_at].freeze

      private

      def run
        @stdq_hand = Hand.new(respond_to?(:capsule) ? capsule.name : "default")
        @stdq_has_milliseconds = App.since?("8")
        Thread.handle_interrupt(GUARDED) { super }
      ensure
        # Sidekiq would go on with one thread fewer, and the worker with a seat that nobody serves.
        has_been_ended = Thread.current.status == "aborting" && !@done && Thread.main.alive?
        (@callback ? @callback.call(self) : @mgr.processor_died(self, nil)) if has_been_ended
      end

      def process_one
        @stdq_hand.is_fetching = true
        super
      rescue Exception => raised
        raise
      ensure
        @stdq_hand.settle(raised, @done || !Thread.main.alive?)
      end

      def handle_fetch_exception(error)
        @stdq_hand.run&.handed_back ||= "declined"
        super
      end

      def process(work)
        @stdq_hand.is_fetching = false
        run = @stdq_hand.run or Fetchers.refuse_a_stranger(work)
        run.is_processed = true
        super
      end

      def dispatch(payload, queue, text)
        run = @stdq_hand.run
        run.payload = payload
        stdq_use_milliseconds(payload) if payload["enqueued_at"].is_a?(Float) && @stdq_has_milliseconds
        super
        run.is_acknowledged = true
      rescue Sidekiq::JobRetry::Handled => handled
        run.error ||= handled.cause unless handled.is_a?(Sidekiq::JobRetry::Skip)
        run.is_acknowledged = true
        raise
      end

      # Sidekiq 8 writes times so, and gems count on that whoever pushed the job.
      def stdq_use_milliseconds(payload)
        TIMES.each { |name| payload[name] = (payload[name] * 1000).round if payload[name].is_a?(Float) }
      end

      def execute_job(instance, arguments)
        @stdq_hand.run.instance = instance
        super
      end
    end

    # Prepended to the class of Sidekiq's connections. It changes only what a fetcher does with them.
    module Connection
      ruby2_keywords def blocking_call(*words)
        hand = Hand.current
        (hand&.is_fetching && words[1].to_s.casecmp?("brpop")) ? stdq_pop(hand, words) : super
      end

      ruby2_keywords def brpop(*words)
        hand = Hand.current
        hand&.is_fetching ? stdq_pop(hand, words) : super
      end

      ruby2_keywords def lpush(*words)
        stdq_hand_back(*words) { |queue| "deferred #{queue}" } || super
      end

      ruby2_keywords def rpush(*words)
        stdq_hand_back(*words) { "declined" } || super
      end

      private

      def stdq_pop(hand, words)
        hand.settle(nil, false) if hand.run || hand.row
        run = App.current.desk.pop(hand) { words.flatten.grep(/\Aqueue:/) }
        ["queue:#{run.queue_name}", run.job] if run
      end

      # The worker moves the job that was popped, so that it is in one place at every moment.
      def stdq_hand_back(key = nil, job = nil, *)
        hand = Hand.current
        return unless hand&.is_fetching && hand.run && hand.run.job == job && key.start_with?("queue:")

        hand.run.handed_back = yield key.delete_prefix("queue:")
        1
      end
    end

    module Fetcher
      # The worker puts back each job that a shutdown cuts short, once its thread has let go of it.
      def bulk_requeue(_jobs, *rest)
        super([], *rest)
      end
    end

    # Where nothing wraps the pop, borrowing a connection for it would only cost a fifth of a short job's time.
    module PlainFetcher
      def retrieve_work
        run = App.current.desk.pop(Hand.current) or return
        work = Sidekiq::BasicFetch::UnitOfWork.new("queue:#{run.queue_name}", run.job)
        work.config = @config if @config
        work
      end
    end

    module Retries
      # This is the only stretch in which a job can be stopped: its middleware, and itself.
      def local(instance, text, queue)
        super { Thread.handle_interrupt(STOPPABLE) { yield } }
      end

      def redis
        Run.current ? yield(Run.current) : super
      end

      private

      def send_to_morgue(payload)
        return super unless Run.current

        Sidekiq.logger.info { "Adding dead #{payload["class"]} job #{payload["jid"]}" }
        Run.current.decision = "dead #{Sidekiq.dump_json(payload)}"
      end

      # Its name is the first of these up to 6.4.
      %i[attempt_retry process_retry].each do |name|
        define_method(name) do |instance, payload, queue, error|
          Run.current&.error = error
          super(instance, payload, queue, error)
        end
      end
    end

    # Up to 6.4, Sidekiq schedules a retry through Sidekiq.redis, straight after `delay_for`.
    module OldRetries
      module Redis
        def redis
          run = Thread.current[:stdq_retrying] or return super
          Thread.current[:stdq_retrying] = nil
          yield run
        end
      end

      private

      def delay_for(*)
        super.tap { Thread.current[:stdq_retrying] = Run.current }
      end
    end

    # Prepended to the middleware that pushes an interrupted iterable job again. Putting it back
    # instead keeps its lock and its place in a batch.
    module Interruptions
      def call(instance, job, queue)
        super(instance, job, queue) do
          yield
        rescue Sidekiq::Job::Interrupted
          raise unless Run.current && instance.interrupted?

          Run.current.is_interrupted = true
        end
      end
    end
  end
end
