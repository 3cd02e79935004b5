# Prints how many jobs a second Sidekiq's push_bulk pushes, a thousand to a call as stdq does.
require "benchmark"
require_relative "sidekiq_jobs"

COUNT = 200_000
seconds = Benchmark.realtime do
  COUNT.times.each_slice(1000) do |numbers|
    args = numbers.map { ["string", _1, {"kind" => "box"}] }
    Sidekiq::Client.push_bulk("class" => BenchJob, "queue" => "bench", "args" => args)
  end
end
puts COUNT / seconds
