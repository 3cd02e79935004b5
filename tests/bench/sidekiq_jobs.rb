# The benchmark's jobs on Sidekiq, with its log of each job turned off.
require "sidekiq"

Sidekiq.logger.level = Logger::WARN
# Sidekiq 6.4 would otherwise print a warning for many of its calls.
Redis.silence_deprecations = true if defined?(Redis) && Redis.respond_to?(:silence_deprecations=)

class BenchJob
  include Sidekiq::Worker
  def perform(*) = nil
end

class BenchSleep
  include Sidekiq::Worker
  def perform(millis) = sleep(millis / 1000.0)
end

class BenchPing
  include Sidekiq::Worker
  def perform(path) = File.write(path, ".")
end
