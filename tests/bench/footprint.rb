# Bytes on disk and in memory.
module Sections
  def self.memory
    [5, 25].each do |threads|
      workers = builds.transform_values { stdq("-c", threads, binary: _1) }
      workers.merge!(sidekiqs(threads), "rusty-sidekiq" => rusty(threads))
      figures = bench(workers, *%w[--jobs 500000 --time 1.5])
      show("#{threads} threads", figures, :idle_rss_kib, :idle_pss_kib, :peak_rss_kib, :peak_pss_kib)
    end
    table(["build", "KiB on disk"], builds.transform_values { kib(_1) })
  end

  # A program with one handler on the library alone, static, and where its memory is.
  def self.smallest
    app = app_with([], source: "embedded")
    weights = Array.new(rounds) { weigh(app) }.transpose.map { _1.sort[rounds / 2] }
    WEIGHTS.zip(weights) { figure _1, _2 }
    fill("shelf", 500)
    rows = beside([[app, 25]]) do |(pid), _|
      sleep 1
      idle = resident_parts(pid)
      redis.rename("shelf", "queue:bench")
      await { redis.llen("queue:bench") < 100_000 }
      [["idle", *idle], ["under load", *resident_parts(pid)]]
    end
    table(["25 threads, KiB", "the binary", "stacks", "heap"], rows)
  end

  # Every thread holds a job with one long string, as docs/deployment.md supposes.
  def self.formula
    app = app_with([], source: "embedded")
    rows = [5, 25, 100].product([1, 100, 1000]).map do |threads, kib|
      peak = beside([[app, threads]]) do |(pid), _|
        job = payload(0, klass: "BenchSlow", args: ["x" * 1024 * kib])
        redis.eval("for _ = 1, #{3 * threads} do redis.call('LPUSH', KEYS[1], ARGV[1]) end", ["queue:bench"], [job])
        await_drained
        peak_rss(pid)
      end
      [threads, kib, peak, 1600 + threads * (25 + 2 * kib)]
    end
    table(["threads", "payload, KiB", "peak RSS, KiB", "by the formula"], rows)
  end

  # A program with the README's features and profile, on glibc.
  def self.against_rusty
    manifest = File.read("#{Lab::ROOT}/README.md")[/^```toml\n(.*?)^```/m, 1]
    app = app_with(JSON.parse(manifest[/, features = (\[.*\])/, 1]), profile: manifest[/^\[profile.*/m], static: false)
    figure "KiB on disk", kib(app)
    {5 => :idle_rss_kib, 25 => :peak_rss_kib}.each do |threads, column|
      workers = {"stdq" => [app, "work", "-c", threads, "--log-level=warn"], "rusty-sidekiq" => rusty(threads)}
      figures = steady_bench(workers, *%w[--jobs 500000 --time 1.5])
      show("#{threads} threads", figures, :idle_rss_kib, :peak_rss_kib, :jobs_per_second)
      figure "share of rusty-sidekiq's #{Lab::COLUMNS[column].first}", ratio(figures, column, *workers.keys)
    end
  end

  def self.endurance
    fill("shelf", 1000)
    beside([stdq]) do |(pid), _|
      after = Array.new(10) do
        redis.call("COPY", "shelf", "queue:bench")
        await_drained
        rss(pid)
      end
      table(["million jobs run", *1..10], [["RSS, KiB", *after]])
    end
    rows = builds.map do |name, binary|
      beside([stdq(binary:)]) do |(pid), _|
        sleep 1
        idle = peak = rss(pid)
        redis.lpush("queue:bench", Array.new(200) { payload(_1, args: ["x" * 1_000_000, _1, {}]) })
        await { (peak = [peak, rss(pid)].max) && redis.llen("queue:bench").zero? }
        sleep 3
        [name, idle, peak, rss(pid)]
      end
    end
    table(["200 payloads of 1 MB, RSS in KiB", "before", "peak", "3 s after"], rows)
  end

  def self.recovery
    20.times do |number|
      job = payload(number, args: ["x" * 8_000_000, number, {}], queue: "unserved")
      redis.hset("stdq:held:killed", "#{number}:unserved", job)
    end
    redis.zadd("stdq:leases", 0, "killed")
    peak = beside([stdq]) { |(pid), _| await { redis.llen("queue:unserved") == 20 }.then { peak_rss(pid) } }
    figure "peak RSS while recovering 20 jobs of 8 MB, MiB", peak / 1024.0
  end

  # A program with one handler: on the library alone, and then with a command line and each feature.
  def self.features
    alone = weigh(app_with([], source: "embedded"))
    work_only, base = [%w[cli-work], %w[cli]].map { weigh(app_with(_1), "work") }
    table(["program", *WEIGHTS], [["the library alone", *alone], ["cli-work", *work_only], ["cli", *base]])

    rows = [%w[resque], %w[failover], %w[cron], %w[process], %w[ruby], %w[web], %w[cron ruby web]].map do |features|
      weights = weigh(app_with(["cli", *features]), "work")
      [features.join(", "), *weights.zip(base).map { _1 - _2 }]
    end
    table(["added to cli", *WEIGHTS], rows)
  end

  # The same program under the release profiles that a user's crate might have.
  def self.profiles
    small = own_profile
    profiles = {"Cargo's default" => "", "stdq's, with opt-level = 3" => small.sub('"z"', "3"), "stdq's" => small}
    rows = profiles.map do |name, profile|
      app = app_with([], source: "embedded", profile:)
      [name, *weigh(app), steady_bench({"app" => [app, 25]}, *LOAD)["app"][:jobs_per_second]]
    end
    table(["profile", *WEIGHTS, "jobs/s"], rows)
  end

  WEIGHTS = ["KiB on disk", "idle RSS on 5 threads, KiB", "peak RSS on 25 threads, KiB"]

  def self.weigh(app, command = nil)
    few, many = [5, 25].map do |threads|
      words = command ? [app, command, "-c", threads, "--log-level=warn"] : [app, threads]
      bench({"app" => words}, *%w[--jobs 500000 --time 1.5])["app"]
    end
    [kib(app), few[:idle_rss_kib], many[:peak_rss_kib]]
  end

  # A thread's stack is an anonymous mapping of 2 MiB, to which a neighbour may be joined.
  def self.resident_parts(pid)
    parts = {binary: 0, stacks: 0, heap: 0}
    File.read("/proc/#{pid}/smaps").split(/^(?=\h+-)/).each do |mapping|
      name, size = mapping.lines.first.split[5], mapping[/^Size: +(\d+)/, 1].to_i
      part = if name&.start_with?("/") then :binary
      elsif name == "[stack]" || size >= 2048 then :stacks
      else :heap
      end
      parts[part] += mapping[/^Rss: +(\d+)/, 1].to_i
    end
    parts.values
  end

  def self.kib(file) = File.size(file).fdiv(1024).round
end
