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

  class App
    PROGRAM = "resque"
    # How often a fork is checked, in case something that it started holds its pipe open.
    CHECK_INTERVAL = 0.5
    # `stop` is the worker's reason for killing the fork, if it gave one.
    Run = Struct.new(:line, :job, :fork, :answer, :is_answered, :stop)

    def initialize(options)
      @options = options
      @runs = {}
      @chunk = "".b
    end

    def load
      ENV["RAILS_ENV"] = ENV["RACK_ENV"] = @options["environment"] if @options["environment"]
      path = @options["app"]
      File.directory?(path) ? load_folder(path) : require(path)
      require "resque"
      require "resque/failure/redis"
      Resque::Failure::Redis.prepend(FailedList)
      Resque.redis = Redis.new if ENV["REDIS_URL"] && !Resque.instance_variable_get(:@data_store)
    end

    def settings
      Stdq.warn("FORK_PER_JOB has no effect, since every job is forked") if ENV["FORK_PER_JOB"] == "false"
      %w[BACKGROUND PIDFILE].each { |name| Stdq.warn("#{name} has no effect") if ENV[name] }
      {
        threads: @options["concurrency"] || Integer(ENV.fetch("COUNT", 1)),
        queues: [],
        connection: Address.of(Resque.data_store.instance_variable_get(:@redis))
      }
    end

    def serve(channel)
      @channel = channel
      Fork.private_files.push(channel.input, channel.answers)
      @worker = Resque::Worker.new(*@options["queues"].map(&:first).then { |names| names.empty? ? ["*"] : names })
      @worker.extend(Worker).fork_per_job = true
      # Each fork connects anew, which costs it far less once this process has done so.
      @worker.reconnect
      @worker.run_hook(:before_first_fork)
      Stdq.prepare_to_fork
      channel.answers.puts("seats [0,#{settings[:threads]},[]]")
      loop do
        ready, = IO.select([channel.input, *@runs.keys], nil, nil, CHECK_INTERVAL)
        @runs.delete_if { |pipe, run| collect(run, pipe) }
        next unless ready&.include?(channel.input)

        lines = channel.read or break
        lines.each { |line| receive(line) }
      end
      @worker.run_hook(:worker_exit) if Resque.respond_to?(:worker_exit)
    end

    private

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
      return start(line) if line["payload"]
      return reply(line, "ok") if line["ask"]
      return if line["quiet"] || line["stop"] == "shutdown"

      run = @runs.each_value.find { |it| it.line["id"] == line["id"] } or return
      run.stop = line["stop"]
      run.fork.kill
    end

    def start(line)
      job = Resque::Job.new(line["queue"], Resque.decode(line["payload"]))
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
        answers.write(answer_after(run) { @worker.perform(run.job) }, "\n")
        exit!(0) unless @worker.run_at_exit_hooks
      end
      @runs[pipe] = run
      reply(run.line, "pid #{run.fork.pid}")
    rescue SystemCallError => error
      reply(run.line, "shortage cannot fork: #{error.message}")
    ensure
      answers&.close
    end

    # Returns whether the fork has ended.
    def collect(run, pipe)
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

      reply(run.line, run.answer.chomp)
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
      return fail_here(run, Resque::DirtyExit.new("the job's process ended: #{status}")) unless run.stop

      type, message = STOPS[run.stop]
      type ? fail_here(run, type.new(message)) : "requeue"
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
