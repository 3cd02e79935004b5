# How fast jobs are pushed and run.
module Sections
  LOAD = %w[--jobs 1000000 --time 3]
  COSTS = %i[jobs_per_second cpu_ns redis_cpu_ns]

  def self.throughput
    workers = {
      "stdq, static" => stdq, "stdq, cargo install" => stdq(binary: glibc),
      "stdq, static, logging" => stdq("--log-level=info"), "the library alone" => [app_with([], source: "embedded"), 25],
      **sidekiqs, "rusty-sidekiq" => rusty
    }
    networks.each do |title, url|
      results = steady_bench(workers, *LOAD, url:)
      show(title, results, *COSTS, :first_job_us, :peak_rss_kib)
      (workers.keys - ["stdq, static"]).each do |other|
        figure "stdq, static, over #{other}", ratio(results, :jobs_per_second, "stdq, static", other)
      end
    end
  end

  # Whether a change has slowed plain or unique jobs.
  def self.against_release
    {"static" => [musl, released(Lab::MUSL_BUILD)], "cargo install" => [glibc, released(Lab::GLIBC_BUILD)]}.each do |build, (now, before)|
      workers = {"now" => stdq(binary: now), "release" => stdq(binary: before)}
      # The machine's speed drifts, so they take turns to go first, and each round gives its own ratio.
      runs = Array.new(2 * rounds + 1) { bench(workers.to_a.rotate(_1).to_h, *%w[--load unique --jobs 300000 --time 10]) }
      show(build, medians(runs), *COSTS, :script_calls)
      ["", ", unique"].each do |load|
        ratios = runs.map { ratio(_1, :jobs_per_second, "now#{load}", "release#{load}") }.sort
        figure "times the release's rate#{load}", ratios[rounds]
      end
    end
  end

  # Not `admitted-ordered`, whose class slows every fetch of its worker, and so would flatter the others' shares.
  LOADS = "expiring,rate,keyed,concurrent,unique,batch,due,failing,ordered,follow-up,kept,admitted-unique,admitted-kept,shared"

  # Each load runs to its end. Cut short, a limited one would show only its jobs lining up.
  def self.loads
    [LOADS, "ordered,admitted-ordered"].each do |names|
      worker = {"stdq" => stdq("--load=#{names}", binary: glibc)}
      results = steady_bench(worker, "--load", names, *%w[--jobs 100000 --time 30])
      results["stdq"][:share_ppm] = 1e6
      show("loopback", results, :share_ppm, *COSTS)
      results = steady_bench(worker, "--load", names, *%w[--jobs 30000 --time 30], url: delayed)
      show("replies delayed 1 ms", results, :jobs_per_second)
    end
  end

  def self.long_order
    File.write("#{scratch}/ordered.json", {jobs: {ordered: {queue: "bench", ordered: {by: "2.kind"}}}}.to_json)
    rows = [0, 100_000].map { |behind| [behind, median { rate_beside_a_long_order(behind) }] }
    table(["jobs behind one key's delayed job", "jobs/s of 1,000 other keys"], rows)
    figure "share of the rate that is left", rows.last.last / rows.first.last
  end

  def self.rate_beside_a_long_order(behind)
    job = ->(number, key) { {class: "ordered", args: ["string", number, {kind: key}]}.to_json }
    push = [musl, "push", "-C", "#{scratch}/ordered.json", "--redis", loopback, "--file", "-", {out: File::NULL}]
    IO.popen([*push[..-2], "--in", "1h", push.last], "w") { _1.puts job[0, "long"] }
    IO.popen(push, "w") { |input| behind.times { input.puts job[_1, "long"] } } if behind > 0
    IO.popen(push, "w") { |input| 100_000.times { input.puts job[_1, (_1 % 1000).to_s] } }
    redis.rename("queue:bench", "shelf")
    beside([stdq]) do
      100_000 / timed { redis.rename("shelf", "queue:bench").then { await { redis.hlen("stdq:orders") == 1 } } }
    end
  end

  def self.real_jobs
    workers = {"stdq" => stdq, **sidekiqs, "rusty-sidekiq" => rusty}
    results = bench(workers, *%w[--sleep 10ms --jobs 10000], url: delayed)
    busy = results.transform_values { _1[:jobs_per_second] * 0.010 / 25 * 100 }
    table(["10 ms jobs, replies delayed 1 ms", "threads busy, %"], busy)

    fill("shelf", 50)
    redis.lpush("shelf", Array.new(80) { payload(_1, klass: "BenchSleep", args: [250]) })
    beside([stdq(*%w[-c 10 --log-level info --log-format json])] * 2) do |_, logs|
      run_shelf
      sleep 1
      runs = logs.map { |log| File.foreach(log).grep(/BenchSleep/).map { JSON.parse(_1) } }
      first, last = runs.flatten.map { Time.iso8601(_1["time"]) }.minmax
      shares = runs.map { |lines| lines.uniq { _1["jid"] }.size }
      puts "- 80 jobs of 250 ms, right behind 50,000 short ones, on two workers of 10 threads: " \
        "split #{shares.join(" to ")}, done in #{number(last - first)} s (1.00 s is ideal)"
    end
  end

  def self.bulk
    rates = builds.transform_values do |binary|
      steady_bench({"stdq" => stdq}, *%w[--jobs 500000 --time 0], binary:)["stdq"][:pushes_per_second]
    end
    push_bulk = [{"REDIS_URL" => loopback}, "ruby", "-W0", "#{Lab::HERE}/push_bulk.rb"]
    rates["Sidekiq"] = median { IO.popen(push_bulk, &:read).to_f.tap { redis.flushall } }
    table(["bulk push", "jobs/s"], rates)
    figure "times push_bulk's rate", rates["stdq, static"] / rates["Sidekiq"]
  end

  def self.tokens
    workers = [1, 2, 3, 25].to_h { [_1, stdq("--tokens", _1)] }
    networks.each do |title, url|
      show("tokens, #{title}", steady_bench(workers, *LOAD, url:), *COSTS, :connections)
    end
  end

  def self.ways
    columns = [:jobs_per_second, :cpu_ns, :pickup_us, :idle_pss_kib, :peak_pss_kib]
    results = [1, 5].flat_map do |threads|
      workers = %w[thread fork command persistent].to_h { ["#{_1}, #{threads} at once", stdq("-c", threads, way: _1)] }
      steady_bench(workers, *%w[--jobs 200000 --time 2]).to_a
    end
    return show("way", results, *columns) unless ENV["RESQUE"]

    results += steady_bench({"Resque, 1 at once" => resque}, *%w[--format resque --jobs 10000 --time 2]).to_a
    show("way", results, *columns)
    figure "times Resque's rate", ratio(results.to_h, :jobs_per_second, "fork, 1 at once", "Resque, 1 at once")
  end

  def self.durability
    rows = %w[no everysec always].map do |policy|
      redis.config(:set, "appendfsync", policy)
      redis.config(:set, "appendonly", policy == "no" ? "no" : "yes")
      lone_pushes = 500 / timed { 500.times { redis.lpush("lone", payload(_1)) } }
      redis.flushall
      results = steady_bench({"stdq" => stdq}, *%w[--jobs 200000 --time 2])["stdq"]
      [policy == "no" ? "no file" : policy, lone_pushes, results[:jobs_per_second], results[:pickup_us] / 1e3]
    end
    table(["appendfsync", "pushes a second, one at a time", "jobs/s", "pickup, ms"], rows)
  ensure
    redis.config(:set, "appendonly", "no")
  end
end
