# Stand-ins for the kinds of gem that change how Sidekiq fetches. Each is installed by its `install`.
require "sidekiq/fetch"

# Wraps the fetcher, and sends a job to the back of its queue while another one runs.
module Throttle
  def self.install = Sidekiq::BasicFetch.prepend(self)

  def retrieve_work
    work = super or return
    return work if Sidekiq.redis { |redis| redis.hsetnx("throttle", "taken", 1) }.then { |it| [1, true].include?(it) }

    Sidekiq.redis { |redis| redis.lpush(work.queue, work.job) }
    sleep 0.01
    nil
  end

  def self.release = Sidekiq.redis { |redis| redis.del("throttle") }
end

# Replaces the fetcher. It pops from "limited" with one thread at a time, and from "paused" only
# once the file "resumed" is there.
class ChoosyFetch
  TURN = Mutex.new
  Work = Struct.new(:queue, :job) do
    def queue_name = queue.delete_prefix("queue:")
    def acknowledge = (TURN.unlock if TURN.owned?)
    def requeue = Sidekiq.redis { |redis| redis.rpush(queue, job) }
  end

  def self.install = use_fetcher(self)

  def initialize(*)
  end

  def retrieve_work
    names = [("limited" if TURN.try_lock), ("paused" if File.exist?("resumed")), "default"]
    keys = names.compact.map { |name| "queue:#{name}" }
    queue, job = Sidekiq.redis do |redis|
      redis.respond_to?(:blocking_call) ? redis.blocking_call(false, "brpop", *keys, 1) : redis.brpop(*keys, timeout: 1)
    end
    TURN.unlock if TURN.owned? && queue != "queue:limited"
    Work.new(queue, job) if job
  end

  def bulk_requeue(*)
  end
end
