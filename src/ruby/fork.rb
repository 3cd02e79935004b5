# frozen_string_literal: true

module Stdq
  # A child in a process group of its own. On Linux the group cannot outlive this process: it is
  # tethered by a pipe whose ends each ask for KILL when the other closes.
  class Fork
    F_SETFL = 4
    F_SETOWN = 8
    F_SETSIG = 10
    O_ASYNC = 0o20000
    LINUX = RUBY_PLATFORM.include?("linux")

    # What no fork may hold open.
    @private_files = []
    singleton_class.attr_reader :private_files

    attr_reader :pid

    # `kept` is the parent's end of whatever it shares with the child, and is closed when that ends.
    def initialize(kept)
      @files = [kept]
      tether = LINUX ? IO.pipe : []
      @files.concat(tether)
      Fork.private_files.concat(@files)
      @pid = fork do
        Process.setpgid(0, 0)
        tether.each { |file| tie(file) }
        Fork.private_files.each(&:close).clear
        yield
      end
    rescue SystemCallError
      release
      raise
    end

    def kill
      [-@pid, @pid].each do |target|
        Process.kill("KILL", target)
      rescue Errno::ESRCH, Errno::EPERM
        next
      end
    end

    # How it ended. Without `block`, it is nil while the child runs.
    def wait(block:)
      Process.wait2(@pid, block ? 0 : Process::WNOHANG)&.last
    end

    def release
      @files.each { |file| Fork.private_files.delete(file) }.each(&:close)
    end

    private

    def tie(file)
      file.fcntl(F_SETSIG, Signal.list["KILL"])
      file.fcntl(F_SETOWN, -Process.pid)
      file.fcntl(F_SETFL, O_ASYNC)
    end
  end

  # Forks for each three sockets that the worker hands over: a runner's input, its answers, and
  # one on which to report its pid and its end. The worker shuts that one to have the fork killed.
  class Template
    CHECK_INTERVAL = 0.1

    def initialize(requests)
      @requests = requests
      @forks = {}
      Fork.private_files << requests
    end

    def run(&serve)
      Stdq.prepare_to_fork
      loop do
        ready, = IO.select([@requests, *@forks.keys], nil, nil, CHECK_INTERVAL)
        @forks.delete_if { |reports, fork| collect(fork, reports, must_die: ready&.include?(reports)) }
        start(&serve) if ready&.include?(@requests)
      end
    end

    private

    def start
      input, answers, reports = Array.new(3) { @requests.recv_io(UNIXSocket) }
      fork = Fork.new(reports) do
        Process.setproctitle("stdq ruby runner")
        yield input, answers
      end
      @forks[reports] = fork
      report(reports, fork.pid)
    rescue SocketError, EOFError
      # The worker has gone. The app's exit handlers are for the processes that ran its jobs.
      exit!(0)
    ensure
      [input, answers].compact.each(&:close)
    end

    def collect(fork, reports, must_die:)
      fork.kill if must_die
      status = fork.wait(block: must_die) or return false
      report(reports, status.to_i)
      fork.release
      true
    end

    def report(reports, number)
      reports.write("#{number}\n")
    rescue Errno::EPIPE, Errno::ECONNRESET
      nil
    end
  end
end
