# A Resque app that knows nothing of stdq. What happens in it is noted in the list "events".
require "resque"

Redis.silence_deprecations = true if Redis.respond_to?(:silence_deprecations=)
Resque.redis = Redis.new(url: ENV.fetch("REDIS_URL"))
Resque.redis.namespace = "shop"
LOADED_IN = Process.pid

def note(*words) = Resque.redis.rpush("events", words.join(" "))

def place = (Process.pid == LOADED_IN) ? "parent" : "fork"

Resque.before_first_fork { note "before_first_fork", place }
Resque.before_fork { |job| note "before_fork", job.queue, place }
Resque.after_fork { |job| note "after_fork", job.queue, place }
Resque.queue_empty { note "queue_empty" }
Resque.before_pause { note "before_pause" }
Resque.after_pause { note "after_pause" }
Resque.shutdown { note "shutdown" } if Resque.respond_to?(:shutdown)

class HookedJob
  @queue = :mail

  def self.before_perform_check(what) = (raise Resque::Job::DontPerform if what == "skip")

  def self.around_perform_lock(what)
    note "around", what
    return yield unless what == "locked"
    return unless Resque.redis.setnx("lock", 1)

    begin
      yield
    ensure
      Resque.redis.del("lock")
    end
  end

  def self.after_perform_tell(what) = note("after", what)

  def self.on_failure_tell(error, what) = note("failure", error.class, what, place, *(error.process_status&.termsig if what == "crash"))

  def self.perform(what)
    @runs = @runs.to_i + 1
    note "perform", what, @runs, place
    raise IOError, "no luck" if what == "fail"
    Process.kill("KILL", Process.pid) if what == "crash"
    $stdout.syswrite("holding in #{Process.pid}\n") && sleep if %w[hang locked].include?(what)
    exit!(0) if what == "exit"
    return unless what == "child"

    child = fork { sleep }
    Process.kill("TERM", child)
    note "child ended", Process.wait2(child).last.termsig
  end
end
