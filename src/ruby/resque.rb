# frozen_string_literal: true

# Forks for each job, and runs it as a Resque worker does. Resque reserves nothing, and its write
# to the failed list becomes an answer to the worker.
module Stdq
  # Prepended to the backend that keeps the failed list.
  module FailedList
    singleton_class.attr_accessor :is_recording, :backtrace

    def save
      return super unless FailedList.is_recording

      FailedList.backtrace = filter_backtrace(Array(exception.backtrace))
    end
  end

  # Extends the Resque::Worker that jobs see.
  module Worker
    attr_accessor :error

    def report_failed_job(job, error)
      @error = error
      FailedList.is_recording = true
      super
    ensure
      FailedList.is_recording = false
    end

    # The worker keeps the counts.
    def failed!
    end
  end

  # Extends each Resque::Job.
  module Performance
    # Whether a hook kept it from running.
    attr_reader :was_skipped

    def perform
      super.tap { |was_performed| @was_skipped = !was_performed }
    end
  end

  class App
    PROGRAM = "resque"
    # How often a fork is checked, in case something that it started holds its pipe open.
    CHECK_INTERVAL = 0.1
    # Raises TermException in a fork that ignores TERM, as Resque's do without TERM_CHILD.
    OWN_TERM = "URG"
    # It comes before the answer of a job that a TermException has ended.
    TERMINATED = "terminated "
    # `stop` is the worker's reason for ending the fork, if it gave one.
    Run = Struct.new(:line, :job, :fork, :answer, :is_answered, :stop, :term_at, :kill_at)

    def initialize(options)
      @options = options
      @runs = {}
      @chunk = "".b
    end

    def load
      ENV["RAILS_ENV"] = ENV["RACK_ENV"] = @options["environment"] if @options["environment"]
      SentinelUrl.adopt("REDIS_URL")
      path = @options["app"] || Dir.pwd
      File.directory?(path) ? load_folder(path) : require(path)
      require "resque"
      require "resque/failure/redis"
      check_methods
      Resque::Failure::Redis.prepend(FailedList)
      Resque.redis = Redis.new if ENV["REDIS_URL"] && !Resque.instance_variable_get(:@data_store)
      @worker = Resque::Worker.new(*@options["queues"].map(&:first).then { |names| names.empty? ? ["*"] : names })
      @worker.extend(Worker).fork_per_job = true
    end

    def settings
      {
        capsules: [{name: "default", threads: threads, queues: []}],
        shutdown_grace: @worker.term_timeout + 1,
        labels: [],
        logs_json: false,
        connection: Address.report(connection),
        classes: "{}",
        faults: faults,
        has_startup_hooks: Resque.before_first_fork.any?,
        has_client_middleware: false
      }
    end

    def serve(channel)
      @channel = channel
      Fork.private_files.push(channel.input, channel.answers)
      trap("TERM") { @is_stopping = true }
      File.write(ENV["PIDFILE"], @options["pid"]) if ENV["PIDFILE"]
      # Each fork connects anew, which costs it far less once this process has done so.
      @worker.reconnect
      @worker.run_hook(:before_first_fork)
      Stdq.prepare_to_fork
      channel.answers.puts("started #{JSON.generate(settings)}")
      channel.input.wait_readable
      lines = channel.read
      channel.answers.puts("seats [0,#{threads},[]]")
      while lines
        lines.each { |line| receive(line) }
        lines = next_lines
      end
      @worker.shutdown unless @worker.shutdown?
      run_hook(:worker_exit)
    end

    private

    def check_methods
      gem = "Resque #{Resque::VERSION}"
      Stdq.require_methods(gem, Resque::Worker, *%i[perform report_failed_job failed! run_hook unregister_signal_handlers])
      Stdq.require_methods(gem, Resque::Job, :perform, :run_failure_hooks)
      Stdq.require_methods(gem, Resque::Failure::Redis, :save, :filter_backtrace)
    end

    def threads
      @options["concurrency"] || Integer(ENV.fetch("COUNT", 1))
    end

    def connection
      Resque.data_store.instance_variable_get(:@redis)
    end

    def faults
      faults = Stdq.missing_classes(@options["classes"]).map { |name| "the config names the class #{name}, which the app does not have" }
      faults << "FORK_PER_JOB has no effect, since every job is forked" if ENV["FORK_PER_JOB"] == "false"
      faults << "BACKGROUND has no effect; have a service manager start the worker" if ENV["BACKGROUND"]
      faults
    end

    def run_hook(name, *arguments)
      @worker.run_hook(name, *arguments) if Resque.respond_to?(name)
    end

    # Looks after the forks until there is input. It is nil once the input has ended.
    def next_lines
      loop do
        ready, = IO.select([@channel.input, *@runs.keys], nil, nil, @is_working ? CHECK_INTERVAL : nil)
        @runs.delete_if { |pipe, run| collect(run, pipe) }
        return @channel.read if ready&.include?(@channel.input)
        next if ready || @runs.any?

        @is_working = false
        run_hook(:queue_empty) unless @worker.shutdown?
      end
    end

    # Rails comes first, since under Rake it would not load the app's classes ahead of the forks.
    # Apps keep their hooks in the Rake tasks that `rake resque:work` depends on.
    def load_folder(path)
      environment, rakefile = ["config/environment.rb", "Rakefile"].map { |name| File.join(path, name) }
      require environment if File.exist?(environment)
      if File.exist?(rakefile)
        require "rake"
        Rake.application.init("rake", [])
        Rake.load_rakefile(rakefile)
        %w[resque:preload resque:setup].each { |name| Rake::Task[name].invoke if Rake::Task.task_defined?(name) }
      elsif !File.exist?(environment)
        abort "stdq: #{path} has no Rakefile and no config/environment.rb"
      end
    end

    def receive(line)
      if line["payload"]
        start(line)
      elsif line["stop"]
        stop(@runs.each_value.find { |it| it.line["id"] == line["id"] }, line["stop"])
      elsif line["ask"]
        reply(line, JSON.generate(answer_to(line["ask"], line["about"])))
      elsif line["quiet"]
        @worker.shutdown unless @worker.shutdown?
        @channel.answers.puts("made_way") unless Resque.respond_to?(:worker_exit) && Resque.worker_exit.any?
      elsif line["pause"] || line["resume"]
        run_hook(line["pause"] ? :before_pause : :after_pause, @worker)
      end
    end

    # A fork that a shutdown ends gets a TermException first, so that it lets go of its locks.
    def stop(run, reason)
      return unless run

      if reason == "shutdown"
        @is_stopping = true
        run.term_at = now + @worker.pre_shutdown_timeout if @worker.term_child && !@worker.graceful_term
      elsif reason == "deadline"
        run.term_at = now unless run.kill_at
      else
        run.stop = reason
        run.fork.kill
      end
    end

    def hurry(run)
      if run.term_at&.<=(now)
        run.term_at = nil
        run.kill_at = now + @worker.term_timeout
        Process.kill(@worker.term_child ? "TERM" : OWN_TERM, run.fork.pid)
      elsif run.kill_at&.<=(now)
        run.fork.kill
      end
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    def answer_to(topic, about)
      return Address.new(connection).login if topic == "login"

      job = Resque::Job.new(about["queue"], Resque.decode(about["payload"]))
      # A job's own failure has run its hooks already.
      job.run_failure_hooks(Death.new(about["error_message"])) if about["error_class"].end_with?("Crash")
      nil
    rescue => error
      warn(error.full_message)
    end

    def start(line)
      @is_working = true
      job = Resque::Job.new(line["queue"], Resque.decode(line["payload"])).extend(Performance)
      job.worker = @worker
      run = Run.new(line, job, nil, +"".b)
      @worker.run_hook(:before_fork, job)
    rescue => error
      reply(line, run ? fail_here(run, error) : Stdq.retry_answer(error))
    else
      fork_for(run)
    end

    def fork_for(run)
      pipe, answers = IO.pipe
      run.fork = Fork.new(pipe) do
        Process.setproctitle("stdq ruby job #{run.line["class"]}")
        trap_signals_in_the_fork
        answer = answer_after(run) { perform(run.job) }
        answers.write(@worker.error.is_a?(Resque::TermException) ? TERMINATED : "", answer, "\n")
        exit!(0) unless @worker.run_at_exit_hooks
      end
      @runs[pipe] = run
      reply(run.line, "pid #{run.fork.pid}")
    rescue SystemCallError => error
      reply(run.line, "shortage cannot fork: #{error.message}")
    ensure
      answers&.close
    end

    def trap_signals_in_the_fork
      return @worker.unregister_signal_handlers if @worker.term_child

      own_pid = Process.pid
      trap(OWN_TERM) { raise Resque::TermException, "SIGTERM" }
      # The job outlasts a signal to the whole service, but a child that it forks does not.
      %w[TERM INT].each do |name|
        trap(name) do
          next if Process.pid == own_pid

          trap(name, "SYSTEM_DEFAULT")
          Process.kill(name, Process.pid)
        end
      end
    end

    # A hook may have skipped the job only because a crash left that very job's lock behind.
    def perform(job)
      @worker.perform(job)
      return unless job.was_skipped && (job.payload["stdq_recoveries"] || job.payload["stdq_runner_crashes"])

      @worker.report_failed_job(job, Resque::DirtyExit.new("a crash cut the job short, and a hook has skipped its next run"))
    end

    # Returns whether the fork has ended.
    def collect(run, pipe)
      hurry(run)
      status = run.fork.wait(block: false)
      has_hung_up = drain(pipe, run.answer)
      # All that such a fork has left to do is to exit, and the next job need not wait for that.
      pass_on(run) unless @worker.run_at_exit_hooks
      status ||= run.fork.wait(block: true) if has_hung_up
      return false unless status

      run.fork.release
      pass_on(run)
      reply(run.line, unanswered(run, status)) unless run.is_answered
      true
    end

    def pass_on(run)
      return if run.is_answered || !run.answer.end_with?("\n")

      answer = run.answer.chomp.delete_prefix(TERMINATED)
      was_cut_short = (@is_stopping || run.kill_at) && run.answer.start_with?(TERMINATED) && !answer.start_with?("failed discard")
      reply(run.line, was_cut_short ? "interrupted" : answer)
      run.is_answered = true
    end

    # Returns whether the pipe has ended.
    def drain(pipe, text)
      while (chunk = pipe.read_nonblock(4096, @chunk, exception: false))
        return false if chunk == :wait_readable

        text << chunk
      end
      true
    end

    def unanswered(run, status)
      type, message = STOPS[run.stop]
      return type ? fail_here(run, type.new(message)) : "requeue" if run.stop
      return "ok" if status.success?
      return "interrupted" if run.kill_at && !may_hold_a_lock?(run.job)

      fail_here(run, Resque::DirtyExit.new("the job's process ended: #{status}", status))
    end

    # Run again, it could be skipped in silence. It goes to the failed list, as it does under Resque.
    def may_hold_a_lock?(job)
      job.has_payload_class? && (job.before_hooks + job.around_hooks).any?
    end

    def fail_here(run, error)
      answer_after(run) { @worker.report_failed_job(run.job, error) }
    end

    # A failure that no backend put on the failed list is the app's to deal with, as resque-retry does.
    def answer_after(run)
      @worker.error = FailedList.backtrace = nil
      yield
      error = @worker.error or return "ok"
      backtrace = FailedList.backtrace
      rules = @options["retries"].fetch(run.line["class"]) { @options["retries"]["*"] }
      return Stdq.retry_answer(error) if backtrace && rules

      payload = JSON.parse(run.line["payload"]).merge(Stdq.error_fields(error))
      payload.merge!("queue" => run.job.queue, "error_backtrace" => backtrace)
      is_kept = backtrace || !run.job.has_payload_class?
      "failed #{is_kept ? "dead" : "discard"} #{JSON.generate(payload)}"
    rescue JSON::JSONError
      Stdq.retry_answer(error)
    end

    def reply(line, answer)
      @channel.answers.write("#{line["id"]} ", answer, "\n")
    end
  end
end
