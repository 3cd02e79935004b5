# frozen_string_literal: true

# What the adapters for Sidekiq and Resque share. Each defines Stdq::App, with `load`, `settings`
# and `serve`.
module Stdq
  # Raised in a job that must stop. Like Timeout's own, a plain `rescue` does not swallow these.
  class Stop < Exception; end
  class Timeout < Stop; end
  class Killed < Stop; end
  class MemoryLimit < Stop; end
  # What hooks are given for a job that died with no error in Ruby, as when it kept crashing Ruby.
  class Death < StandardError; end

  # The errors for the worker's reasons to stop a job, where the job is at fault.
  STOPS = {
    "timeout" => [Timeout, "the job timed out"],
    "kill" => [Killed, "the job was killed on USR1"],
    "memory" => [MemoryLimit, "the job passed its memory limit"]
  }.freeze

  class << self
    # The options are those of `adapter_options` in src/cli/programs/ruby.rs.
    def main
      options, role, report = ARGV.shift(3)
      # This comes first. A default gem that is loaded earlier may not be the version that the app has
      # locked, and under another $0 Bundler may try to start the program again.
      require "bundler/setup" if ENV["BUNDLE_GEMFILE"]
      $0 = App::PROGRAM
      Process.setproctitle("stdq ruby #{role == "template" ? "template" : "runner"}")
      input, answers = take_descriptors
      # Until the gem traps them, these are for the worker to answer.
      %w[HUP INT QUIT TERM USR1 USR2].each { |name| trap(name) {} }
      require "json"

      options = JSON.parse(options.dup.force_encoding(Encoding::UTF_8))
      # The output of `stdq check` is its findings alone.
      $stdout.reopen($stderr) if options["is_check"]
      app = App.new(options)
      app.load
      if report == "report"
        answers.puts("loaded #{JSON.generate(app.settings)}")
        # The worker says when the app may start. A check never does.
        input.sysread(1)
      end
      if role == "template"
        Template.new(input).run { |*sockets| app.serve(Channel.new(*sockets)) }
      else
        app.serve(Channel.new(input, answers))
      end
    rescue EOFError
      exit!(0)
    end

    def refuse(text)
      $stderr.puts("stdq: #{text}")
      exit!(1)
    end

    # A gem that has renamed one of these would run without its patch, and could lose jobs.
    def require_methods(gem, owner, *names)
      names.each do |name|
        next if owner.method_defined?(name) || owner.private_method_defined?(name)

        refuse("#{gem} has no #{owner}##{name}, which the adapter needs; use a version that docs/ruby.md lists")
      end
    end

    # Those of the names that are no class of the app's.
    def missing_classes(names)
      names.reject do |name|
        Object.const_get(name)
      rescue NameError
        false
      end
    end

    # Forks then change, and so copy, fewer of the pages that they share.
    def prepare_to_fork
      Process.respond_to?(:warmup) ? Process.warmup : GC.start
    end

    # The answer that leaves an error to the worker's own rules for retries.
    def retry_answer(error)
      "retry #{error.class}: #{message_of(error).gsub(/\s+/, " ")}"
    end

    def error_fields(error)
      {"error_class" => error.class.name, "error_message" => message_of(error)}
    end

    private

    def message_of(error)
      error.message.to_s[0, 10_000].dup.force_encoding(Encoding::UTF_8).scrub
    rescue
      "the error's message cannot be read"
    end

    # Nothing that a job starts may read the jobs or write answers.
    def take_descriptors
      require "socket"
      require "io/wait" unless IO.method_defined?(:wait_readable)
      input = UNIXSocket.for_fd($stdin.dup.tap { |copy| copy.autoclose = false }.fileno)
      answers = UNIXSocket.for_fd(3)
      answers.close_on_exec = true
      $stdin.reopen(File::NULL)
      $stdout.sync = true
      [input, answers]
    end
  end

  # The lines from and to the worker.
  class Channel
    CHUNK_SIZE = 65_536

    attr_reader :input, :answers

    def initialize(input, answers)
      @input = input
      @answers = answers
      @unread = "".b
      @chunk = "".b
    end

    # The whole lines that have come, as hashes. It is nil once the input has ended.
    def read(most = CHUNK_SIZE)
      chunk = @input.read_nonblock(most, @chunk, exception: false) or return
      return [] if chunk == :wait_readable

      @unread << chunk
      return [] unless chunk.include?("\n")

      *lines, @unread = @unread.split("\n", -1)
      lines.map { |line| parse(line.force_encoding(Encoding::UTF_8)) }
    rescue Errno::ECONNRESET
      nil
    end

    # The same, but only if all that has come is jobs. Anything else is left for `read`.
    def read_jobs
      chunk = @input.recv_nonblock(CHUNK_SIZE, Socket::MSG_PEEK, @chunk, exception: false)
      return unless @unread.empty? && chunk.is_a?(String)

      # A job's line begins with its id. One pattern with ^ would take ten times as long as these two.
      read(chunk.bytesize) if chunk.match?(/\A\d/) && !chunk.match?(/\n\D/)
    rescue Errno::ECONNRESET
      nil
    end

    private

    # Most jobs come with tabs between their fields, and all else as JSON.
    def parse(line)
      id, row, name, queue, payload = line.split("\t", 5)
      return JSON.parse(line) unless payload

      {"id" => id.to_i, "row" => row.to_i, "class" => name, "queue" => queue, "payload" => payload}
    end
  end
end
