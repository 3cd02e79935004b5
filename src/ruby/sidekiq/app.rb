# frozen_string_literal: true

# Sidekiq's own command line, launcher, managers, fetcher and processors run the app. The adapter
# stands only where they would change a job's place in Redis (patches.rb), and tells the worker instead.
module Stdq
  class App
    PROGRAM = "sidekiq"
    # Sidekiq gives a job 3 s to unwind after a shutdown's timeout, and then exits.
    SHUTDOWN_GRACE = 4
    # It stands for the cap on dead jobs until the app sets one, so that Sidekiq's API trims none either.
    NO_CAP = 2**40
    LOG_LEVELS = %w[debug info warn error off].freeze

    class << self
      attr_accessor :current

      def since?(version)
        Gem::Version.new(Sidekiq::VERSION) >= Gem::Version.new(version)
      end

      def config
        return Sidekiq.default_configuration if since?("7")

        since?("6.5") ? Sidekiq : Sidekiq.options
      end

      # Whether a method or a block is part of Sidekiq, and not of the app or another gem.
      def sidekiqs?(code)
        @library ||= Sidekiq.method(:server?).source_location.first.delete_suffix(".rb")
        code.source_location&.first&.start_with?("#{@library}/", "#{@library}.rb")
      end
    end

    attr_reader :desk, :outbox

    def initialize(options)
      @options = options
      App.current = self
    end

    def load
      $TESTING = false unless defined?($TESTING)
      require "sidekiq/cli"
      Stdq.refuse("Sidekiq #{Sidekiq::VERSION} is too old; 6.4 or later is needed") unless App.since?("6.4")
      SentinelUrl.adopt(ENV["REDIS_PROVIDER"] || "REDIS_URL")
      Patches.before_the_app(@options["identity"])
      @usual_dead_age = config[:dead_timeout_in_seconds]
      config[:dead_max_jobs] = NO_CAP
      @cli = Sidekiq::CLI.instance
      @cli.parse(arguments)
      @cli.send(:boot_application)
      Patches.after_the_app
      obey_the_worker
      Classes.load_those_with_options
      @has_startup_hooks = own_hooks?(:startup)
      Fetchers.check(config[:fetch_class] || config[:fetch])
      refuse_an_enqueuer
    end

    # They are read once the app has loaded, and again once its start-up hooks have run.
    def settings
      {
        capsules: capsules.map { |name, (threads, weights)| {name: name, threads: threads, queues: weights.to_a} },
        timeout: config[:timeout].to_f,
        shutdown_grace: SHUTDOWN_GRACE,
        tag: config[:tag]&.to_s,
        labels: config[:labels].to_a.map(&:to_s),
        log_level: LOG_LEVELS[Sidekiq.logger.level.clamp(0, 4)],
        logs_json: Sidekiq.logger.formatter.class.name.to_s.match?(/json/i),
        max_retries: config[:max_retries]&.to_i,
        dead_max_jobs: (config[:dead_max_jobs]&.to_i unless config[:dead_max_jobs] == NO_CAP),
        dead_max_age: (config[:dead_timeout_in_seconds]&.to_f unless config[:dead_timeout_in_seconds] == @usual_dead_age),
        connection: Sidekiq.redis { |connection| Address.report(connection) },
        classes: JSON.generate(Classes.options),
        faults: faults,
        lock_reaper: lock_reaper,
        has_startup_hooks: @has_startup_hooks,
        has_client_middleware: config_with_middleware.client_middleware.entries.any?
      }
    end

    def serve(channel)
      @channel = channel
      @reading = Mutex.new
      @outbox = Outbox.new(channel.answers)
      @desk = Desk.new(@outbox) { receive_all { channel.read_jobs } }
      @cli.run(boot_app: false)
    end

    # The start-up hooks have run, and the launcher is about to.
    def launching(launcher)
      refuse_an_enqueuer
      launcher.poller.define_singleton_method(:start) {}
      fetchers.each_value { |fetcher| Fetchers.check(fetcher) }
      capsules.each do |name, (threads, weights)|
        @desk.add_capsule(name, threads, weights, is_plain: Fetchers.plain?(fetchers[name]), is_only: capsules.one?)
      end
      Patches.at_launch(fetchers.values)
      yield
      @channel.answers.puts("started #{JSON.generate(settings)}")
      Thread.new { listen }.tap { |thread| thread.name = "stdq.input" }.abort_on_exception = true
    end

    # Sidekiq has caught this signal, which the worker may not know of.
    def signalled(name)
      if name == "TSTP"
        @outbox << "signalled_quiet\n" unless @is_told_to_be_quiet
      elsif %w[TERM INT].include?(name)
        @outbox << "signalled_stop\n" unless @has_input_ended
      end
    end

    # A hook that has yet to run could undo what a replacement's start-up does.
    def quieted
      @outbox << "made_way\n" unless @has_startup_hooks && (own_hooks?(:shutdown) || own_hooks?(:exit))
    end

    def stopped
      @outbox.flush
    end

    private

    def config
      App.config
    end

    def config_with_middleware
      App.since?("7") ? config : Sidekiq
    end

    def arguments
      flags = {"-r" => "app", "-e" => "environment", "-C" => "config", "-c" => "concurrency", "-g" => "tag"}
      words = flags.flat_map { |flag, key| @options[key] ? [flag, @options[key].to_s] : [] }
      words + @options["queues"].flat_map { |name, weight| ["-q", weight.zero? ? name : "#{name},#{weight}"] }
    end

    def obey_the_worker
      config[:timeout] = @options["timeout"] if @options["timeout"]
      config[:dead_timeout_in_seconds] = @options["dead_max_age"] if @options["dead_max_age"]
      Sidekiq.logger.level = LOG_LEVELS.index(@options["log_level"]) if @options["log_level"]
      formatter = {"json" => :JSON, "text" => :Pretty}[@options["log_format"]]
      Sidekiq.logger.formatter = Sidekiq::Logger::Formatters.const_get(formatter).new if formatter
    end

    # Each one's threads and weights. Sidekiq lists a queue as often as its weight.
    def capsules
      unless App.since?("7")
        return {"default" => [Integer(config[:concurrency]), weights(config[:queues], config[:strict])]}
      end

      config.capsules.transform_values { |it| [Integer(it.concurrency), weights(it.queues, it.mode == :strict)] }
    end

    def weights(queues, is_strict)
      queues.map(&:to_s).tally.transform_values { |count| is_strict ? 0 : count }
    end

    def fetchers
      App.since?("7") ? config.capsules.transform_values(&:fetcher) : {"default" => config[:fetch]}
    end

    # It would take a due job from its set before pushing it, and a crash between the two would lose the job.
    def refuse_an_enqueuer
      enqueuer = config[:scheduled_enq] || Sidekiq::Scheduled::Enq
      method = Sidekiq::Scheduled::Enq.instance_method(:enqueue_jobs)
      return if !@options["scheduler"] || (enqueuer == Sidekiq::Scheduled::Enq && App.sidekiqs?(method))

      name = App.sidekiqs?(method) ? "the scheduled_enq #{enqueuer}" : "enqueue_jobs in #{method.source_location&.first}"
      Stdq.refuse("#{name} moves due jobs by itself, which a crash could lose; remove it, since stdq enqueues them " \
        "through client middleware, or give --no-scheduler and leave them to a Sidekiq process")
    end

    def own_hooks?(event)
      config[:lifecycle_events].fetch(event, []).any? { |hook| !App.sidekiqs?(hook) }
    end

    def faults
      faults = Stdq.missing_classes(@options["classes"]).map { |name| "the config names the class #{name}, which the app does not have" }
      if !App.since?("7.1.3") && @options["retries"].values.any? { |rules| rules&.key?("retry_for") }
        faults << "retry_for has no effect on Ruby's failures before Sidekiq 7.1.3"
      end
      faults
    end

    # A gem that frees the lock of any job that it cannot find in Sidekiq's own keys.
    def lock_reaper
      "sidekiq-unique-jobs" if defined?(SidekiqUniqueJobs) && ![nil, false, :none].include?(SidekiqUniqueJobs.config.reaper)
    end

    def listen
      @channel.input.wait_readable
      @outbox.open
      @channel.input.wait_readable while receive_all { @channel.read }
      @has_input_ended = true
      stop
    end

    # The block reads lines. A processor may do that too, and they must keep their order.
    def receive_all
      @reading.synchronize { yield&.each { |line| receive(line) } }
    end

    # Sidekiq is steered by signals, as it is on its own, so that the app's own traps hear them too.
    def receive(line)
      if line["payload"]
        @desk.add(line["row"], Run.new(line["id"], with_retry_options(line), line["queue"]))
      elsif line["ask"]
        Thread.new { @outbox << "#{line["id"]} #{Questions.answer(line["ask"], line["about"])}\n" }
      elsif line["quiet"]
        @is_told_to_be_quiet = true
        Process.kill("TSTP", Process.pid)
      elsif line["dump"]
        Process.kill("TTIN", Process.pid)
      elsif %w[shutdown deadline].include?(line["stop"])
        stop
      elsif line["stop"]
        type, message = STOPS.fetch(line["stop"], Sidekiq::Shutdown)
        @desk.stop(line["id"], type.new(*message))
      end
    end

    def stop
      Process.kill("TERM", Process.pid) unless @is_told_to_stop
      @is_told_to_stop = true
    end

    # What sidekiq_options set beats stdq.json. A retry of `true` only stands for the default.
    def with_retry_options(line)
      rules = @options["retries"].fetch(line["class"]) { @options["retries"]["*"] }
      return line["payload"] unless rules

      payload = JSON.parse(line["payload"], max_nesting: false)
      merged = payload.merge(rules) { |key, own, rule| (own.nil? || (key == "retry" && own == true)) ? rule : own }
      JSON.generate(merged, max_nesting: false)
    rescue JSON::JSONError
      line["payload"]
    end
  end
end
