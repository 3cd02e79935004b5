# What workers cost Redis.
module Sections
  def self.idle
    queues = ["bench", *(2..20).map { "bench#{_1}" }]
    workers = {"stdq" => stdq("--queues=20"), "Sidekiq" => sidekiq(25, queues)}
    results = bench(workers, *%w[--queues 20 --jobs 1000])
    show("the slowest of 20 queues", results, :pickup_us)
    figure "times Sidekiq's pickup", ratio(results, :pickup_us, "stdq", "Sidekiq")

    beside([stdq(*%w[-c 200 --queues 20])]) do
      sleep 1
      figure "connections of 200 idle threads", redis.info("clients")["connected_clients"].to_i - 1
      commands = IO.popen(%W[timeout 10 redis-cli -u #{loopback} monitor], &:readlines)
      figure "calls a second while idle", commands.grep(/\[\d+ 127/).size / 10.0
    end

    rows = [1, 20].map { |count| [count, *beside([stdq("-c", 5)] * count) { cost_of_a_lone_job }] }
    table(["idle workers", "round trips a job", "Redis CPU a job, µs"], rows)
  end

  # Of jobs 50 ms apart, with their push, and less what the workers cost when there is no job.
  def self.cost_of_a_lone_job
    meter = lambda do
      info = redis.info
      [info["total_reads_processed"].to_i, (info["used_cpu_sys"].to_f + info["used_cpu_user"].to_f) * 1e6]
    end
    sleep 1
    readings = [meter.call, sleep(4).then { meter.call }]
    80.times { redis.lpush("queue:bench", payload(_1)).then { sleep 0.05 } }
    (readings << meter.call).transpose.map { |start, idle, busy| (busy - idle - (idle - start)) / 80.0 }
  end

  def self.promotion
    rows = [250_000, 1_000_000].map { |count| [count, *promote(count)] }
    table(["due jobs", "promoted in, s", "µs a job", "longest script, ms"], rows)
  end

  def self.promote(count)
    fill_schedule("shelf", count)
    beside([stdq]) do
      seconds = nil
      longest = longest_script { seconds = timed { make_due(count) } }
      [seconds, seconds * 1e6 / count, longest]
    end
  end

  def self.make_due(count)
    redis.rename("shelf", "schedule")
    await { redis.llen("queue:unserved") == count }
  end

  def self.redis_cost
    ordinary = longest_script { bench({"stdq" => stdq}, *%w[--load all --jobs 9000 --time 2]) }
    table(["longest script", "ms"], {"under every load" => ordinary, "200 jobs of 1 MB wait and wake" => wake_large_jobs})

    compare("workers that promote 20,000 due jobs", 1, 20) do |workers|
      fill_schedule("shelf", 20_000)
      beside([stdq("-c", 5)] * workers) { sleep(1) && redis_cpu { make_due(20_000) } }
    end
    compare("queues served, for 200,000 jobs in one", 1, 1000) do |queues|
      fill("shelf", 200)
      beside([stdq("--queues", queues)]) { sleep(1) && redis_cpu { run_shelf } }
    end
    compare("keys of a rate, each with a job run and a job waiting", 10_000, 100_000) do |keys|
      jobs = Array.new(2 * keys) { payload(_1, args: ["string", _1 % keys, {}]) }
      jobs.each_slice(1000) { redis.lpush("shelf", _1) }
      beside([limited({rate: 1, per: "1h", by: "1"})]) do
        # The pause takes in what the waiting jobs cost afterwards.
        redis_cpu { run_shelf.then { sleep 2 } }
      end
    end
  end

  # Shows Redis's CPU, which the block returns, for a small and a large case.
  def self.compare(title, *sizes, &measure)
    rows = sizes.map { |size| [size, median { measure.call(size) }] }
    table([title, "Redis CPU, ms"], rows)
    figure "times the CPU", rows.last.last / rows.first.last
  end

  def self.wake_large_jobs
    fill("shelf", 1)
    redis.ltrim("shelf", 0, 199)
    200.times { redis.lpush("shelf", payload(_1, args: ["x" * 1_000_000, _1, {}])) }
    beside([limited({rate: 200, per: "5s"})]) do
      longest_script { run_shelf.then { await { redis.get("stat:processed") == "400" } } }
    end
  end
end
