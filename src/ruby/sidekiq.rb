# frozen_string_literal: true

# Runs jobs through Sidekiq's own processor. Sidekiq fetches nothing, and its writes to the retry
# and dead sets become answers to the worker.
module Stdq
  # One job. To Sidekiq's processor it is a unit of work.
  class Run
    attr_reader :id, :job, :queue_name
    # `error` is what the job raised, and `decision` what Sidekiq would have written.
    attr_accessor :instance, :error, :decision, :is_parsed, :is_interrupted

    def self.current
      Thread.current.thread_variable_get(:stdq_run)
    end

    def initialize(id, job, queue_name)
      @id = id
      @job = job
      @queue_name = queue_name
    end

    def acknowledge
      @is_acknowledged = true
    end

    # Stands in for Redis while Sidekiq schedules a retry.
    def zadd(_set, due, payload)
      @decision = "#{format("%.3f", [due.to_f - Time.now.to_f, 0].max)} #{payload}"
    end

    # `raised` is what came out of the processor.
    def answer(raised)
      return "requeue" if @is_interrupted
      # Ruby also ends every thread when it exits, which is no job's failure.
      return "retry ThreadError: the job ended its thread" if Thread.current.status == "aborting" && Thread.main.alive?
      unless @is_acknowledged
        return (raised.nil? || raised.is_a?(Sidekiq::Shutdown)) ? "requeue" : Stdq.retry_answer(raised)
      end
      return "discard Sidekiq cannot parse it, and has put it in the dead set itself" unless @is_parsed
      return "failed #{@decision}" if @decision
      return "ok" unless @error

      payload = JSON.parse(@job).merge("queue" => @queue_name, **Stdq.error_fields(@error))
      "failed #{ran?(payload) ? "discard" : "dead"} #{JSON.generate(payload)}"
    rescue JSON::JSONError
      Stdq.retry_answer(@error)
    end

    private

    # A job whose own code never began is never discarded.
    def ran?(payload)
      return false unless @instance

      wrapped = payload["wrapped"] && payload.dig("args", 0)
      job_class = wrapped.is_a?(Hash) ? Object.const_get(wrapped["job_class"]) : @instance.class
      arguments = wrapped.is_a?(Hash) ? wrapped["arguments"] : payload["args"]
      !@error.is_a?(ArgumentError) || fit?(job_class.instance_method(:perform), arguments)
    rescue NameError, TypeError
      false
    end

    def fit?(method, arguments)
      kinds = method.parameters.map(&:first)
      least = kinds.count(:req)
      takes_keywords = (kinds & %i[key keyreq keyrest]).any?
      most = kinds.include?(:rest) ? Float::INFINITY : least + kinds.count(:opt) + (takes_keywords ? 1 : 0)
      arguments.size.between?(least, most)
    end
  end

  # Prepended to Sidekiq::JobRetry.
  module Retries
    def global(*)
      Run.current&.is_parsed = true
      super { note_error { yield } }
    end

    # This is the only stretch in which a job can be stopped: its middleware, and itself.
    def local(*)
      super { note_error { Thread.handle_interrupt(Threads::STOPPABLE) { yield } } }
    end

    def redis
      Run.current ? yield(Run.current) : super
    end

    private

    def send_to_morgue(payload)
      return super unless Run.current

      Run.current.decision = "dead #{Sidekiq.dump_json(payload)}"
    end

    def note_error
      yield
    rescue Sidekiq::JobRetry::Handled, Sidekiq::Shutdown
      raise
    rescue Exception => error
      Run.current&.error = error
      raise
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

  # Runs jobs on threads, which are started as they are needed. Only one thread at a time is woken
  # to help, so short jobs run one after another with no switch between them.
  class Threads
    STOPPABLE = {Stop => :immediate}
    GUARDED = {Stop => :never}

    def initialize(app, answers)
      @app = app
      @answers = answers
      @lock = Mutex.new
      @wakeups = Queue.new
      @waiting = []
      @running = {}
      @help_is_coming = false
    end

    def add(run)
      @lock.synchronize do
        @waiting << run
        call_for_help
      end
    end

    def stop(id, error)
      @lock.synchronize do
        if @waiting.reject! { |run| run.id == id }
          @answers << "#{id} #{error.is_a?(Stop) ? "shortage Ruby was too busy to start it" : "requeue"}\n"
        elsif (thread = @running[id])
          thread.thread_variable_set(:stdq_was_stopped, true)
          thread.raise(error)
        end
      end
    end

    private

    def call_for_help
      return if @help_is_coming || @waiting.empty?

      @wakeups.num_waiting.zero? ? start_thread : @wakeups << true
      @help_is_coming = true
    rescue ThreadError => error
      @waiting.each { |run| @answers << "#{run.id} shortage #{error.message}\n" }.clear
    end

    def start_thread
      Thread.handle_interrupt(GUARDED) { Thread.new { work } }
    end

    def work
      Thread.current.name = "processor"
      Thread.current.report_on_exception = false
      processor = @app.new_processor
      loop do
        @lock.synchronize { @help_is_coming = false }
        while (run = take)
          perform(processor, run)
          # The error may have come too late for this job, and must not reach the next.
          return if Thread.current.thread_variable_get(:stdq_was_stopped)
        end
        @wakeups.pop
      end
    rescue Exception => error
      # With no processor, no job can run. The worker replaces the process.
      return if Thread.current.thread_variable_get(:stdq_was_stopped)

      Stdq.warn(error.full_message)
      exit!(1)
    end

    def take
      @lock.synchronize do
        run = @waiting.shift or return
        @running[run.id] = Thread.current
        call_for_help
        run
      end
    end

    def perform(processor, run)
      Thread.current.thread_variable_set(:stdq_run, run)
      processor.process(run)
    rescue Exception => raised
      # Sidekiq has told its error handlers.
    ensure
      @lock.synchronize { @running.delete(run.id) }
      @answers << "#{run.id} #{run.answer(raised)}\n"
    end
  end

  class App
    PROGRAM = "sidekiq"
    BEAT_INTERVAL = 10

    def initialize(options)
      @options = options
    end

    def load
      $TESTING = false unless defined?($TESTING)
      require "sidekiq/cli"
      @version = Gem::Version.new(Sidekiq::VERSION)
      abort "stdq: Sidekiq #{@version} is too old; 6.4 or later is needed" unless since?("6.4")
      Threads::STOPPABLE[Sidekiq::Shutdown] = :immediate
      Threads::GUARDED[Sidekiq::Shutdown] = :never
      idle_the_launcher

      @cli = Sidekiq::CLI.instance
      @cli.parse(arguments)
      @cli.send(:boot_application)
      take_over_writes
    end

    def settings
      unhonoured.each { |text| Stdq.warn(text) }
      {
        threads: Integer(since?("7") ? config.concurrency : config[:concurrency]),
        queues: queues,
        timeout: config[:timeout].to_f,
        tag: config[:tag]&.to_s,
        max_retries: config[:max_retries]&.to_i,
        dead_max_jobs: config[:dead_max_jobs]&.to_i,
        dead_max_age: config[:dead_timeout_in_seconds]&.to_f,
        connection: Sidekiq.redis { |connection| Address.of(connection) }
      }
    end

    # Sidekiq's own start-up runs, with its checks and hooks, up to where it would launch.
    def serve(channel)
      app = self
      @cli.define_singleton_method(:launch) { |signals| app.launch(channel, signals) }
      @cli.run(boot_app: false)
    end

    def launch(channel, signals)
      @cli.launcher = Sidekiq::Launcher.new(config)
      @cli.launcher.run
      answers = @answers = Queue.new
      @threads = Threads.new(self, answers)
      @hooks = Queue.new
      hooks = Thread.new { run_hooks }
      Thread.new { write_in_batches(answers, channel.answers) }.abort_on_exception = true
      Thread.new { signals.each_line { |name| @cli.handle_signal("TTIN") if name == "TTIN\n" } }
      beat
      answers << "seats [0,#{settings[:threads]},[]]\n"

      while (lines = channel.read)
        lines.each { |line| receive(line) }
      end
      @hooks << :shutdown
      @hooks.close
      hooks.join
      fire(:exit, reverse: true)
    end

    def new_processor
      if since?("7")
        Thread.current.priority = -1
        Thread.current[:sidekiq_capsule] = config.default_capsule
        @processor_class.new(config.default_capsule)
      else
        since?("6.5") ? @processor_class.new(config) : @processor_class.new(nil, config)
      end
    end

    private

    def since?(version)
      @version >= Gem::Version.new(version)
    end

    def config
      since?("6.5") ? @cli.config : Sidekiq.options
    end

    def arguments
      flags = {"-r" => "app", "-e" => "environment", "-C" => "config", "-c" => "concurrency", "-t" => "timeout", "-g" => "tag"}
      words = flags.flat_map { |flag, key| @options[key] ? [flag, @options[key].to_s] : [] }
      words << "-v" if @options["verbose"]
      words + @options["queues"].flat_map { |name, weight| ["-q", weight.zero? ? name : "#{name},#{weight}"] }
    end

    # Sidekiq lists a queue as often as its weight.
    def queues
      return config.default_capsule.weights.map { |name, weight| [name.to_s, weight] } if since?("7")

      config[:queues].tally.map { |name, count| [name, config[:strict] ? 0 : count] }
    end

    # The launcher would fetch, poll and register a process. Plug-ins such as sidekiq-cron wrap
    # these methods as the app loads, so they are emptied first and still called.
    def idle_the_launcher
      Sidekiq::Launcher.class_eval do
        %i[run quiet stop].each { |name| remove_method(name) }

        def run(*, **)
        end

        def quiet
          @done = true
        end

        def stop
          @done = true
        end
      end
    end

    def take_over_writes
      Sidekiq::JobRetry.prepend(Retries)
      unless since?("6.5")
        Sidekiq::JobRetry.prepend(OldRetries)
        Sidekiq.singleton_class.prepend(OldRetries::Redis)
      end
      Sidekiq::Job::InterruptHandler.prepend(Interruptions) if defined?(Sidekiq::Job::InterruptHandler)
      # The worker counts each job, and logs its start and end.
      config.server_middleware.remove(Sidekiq::Metrics::Middleware) if since?("7")
      config[:job_logger] ||= Class.new(Sidekiq::JobLogger) do
        def call(*)
          yield
        end
      end
      @processor_class = Class.new(Sidekiq::Processor) do
        public :process

        def stopping?
          App.is_quiet
        end

        def stats(*)
          yield
        end

        def execute_job(instance, *)
          Run.current.instance = instance
          super
        end
      end
    end

    singleton_class.attr_accessor :is_quiet

    def unhonoured
      notes = []
      if since?("7")
        (config.capsules.keys - ["default"]).each do |name|
          notes << "the capsule #{name} is not run; give its queues a worker of their own, with -q and -c"
        end
      end
      notes << "the app's own fetcher is not used, since stdq fetches" if config[:fetch_class] || config[:fetch]
      %i[limits process_limits].each do |key|
        notes << "#{key} has no effect; give classes a limit in stdq.json" if config[key]
      end
      if config[:poll_interval_average] || config[:average_scheduled_poll_interval] != 5
        notes << "the poll interval has no effect, since stdq enqueues jobs when they are due"
      end
      notes << "Sidekiq Pro and Enterprise are not supported" if Sidekiq.pro?
      if !since?("7.1.3") && @options["retries"].values.any? { |rules| rules&.key?("retry_for") }
        notes << "retry_for has no effect on Ruby's failures before Sidekiq 7.1.3"
      end
      notes
    end

    def receive(line)
      id = line["id"]
      if line["payload"]
        @threads.add(Run.new(id, with_retry_options(line), line["queue"]))
      elsif line["quiet"] || line["stop"] == "shutdown"
        App.is_quiet = true
        @hooks << (line["quiet"] ? :quiet : :shutdown)
      elsif line["ask"]
        @answers << "#{id} ok\n"
      elsif line["stop"]
        type, message = STOPS.fetch(line["stop"], Sidekiq::Shutdown)
        @threads.stop(id, type.new(*message))
      end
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

    def write_in_batches(answers, socket)
      loop do
        batch = +answers.pop
        batch << answers.pop until answers.empty?
        socket.write(batch)
      end
    end

    # They have a thread of their own, so that a slow hook holds up no job's stop.
    def run_hooks
      pending = %i[quiet shutdown]
      while (event = @hooks.pop)
        while pending.include?(event)
          stage = pending.shift
          (stage == :quiet) ? @cli.launcher.quiet : @cli.launcher.stop
          fire(stage, reverse: true)
        end
      end
    end

    def beat
      fire(:heartbeat)
      return unless config[:lifecycle_events][:beat]

      Thread.new do
        loop do
          fire(:beat, oneshot: false)
          sleep BEAT_INTERVAL
        end
      end
    end

    def fire(event, options = {})
      @cli.fire_event(event, options) if config[:lifecycle_events].key?(event)
    end
  end
end
