# What the sections of `run` work with: builds, peers, a Redis of their own, and workers.
require "fileutils"
require "json"
require "redis"
require "shellwords"
require "socket"
require "tmpdir"

module Lab
  HERE = __dir__
  ROOT = File.expand_path("../..", HERE)
  CACHE = File.join(ENV.fetch("XDG_CACHE_HOME") { File.join(Dir.home, ".cache") }, "stdq-bench")
  MUSL_TARGET = "#{RbConfig::CONFIG["host_cpu"]}-unknown-linux-musl"
  MUSL_BUILD = ENV.fetch("MUSL_BUILD", "cargo build --release --target #{MUSL_TARGET}").shellsplit
  GLIBC_BUILD = %w[cargo build --release]

  # It could name another variable than REDIS_URL, and so send a worker to another Redis.
  ENV.delete("REDIS_PROVIDER")
  Redis.silence_deprecations = true if Redis.respond_to?(:silence_deprecations=)

  # Builds

  def musl = @musl ||= build(MUSL_BUILD, ROOT, "#{MUSL_TARGET}/release/stdq")

  def glibc = @glibc ||= build(GLIBC_BUILD, ROOT, "release/stdq")

  def builds = {"stdq, static" => musl, "stdq, cargo install" => glibc}

  # The release, built as today's is.
  def released(command)
    commit = File.read("#{ROOT}/tests/released")[/^release=(\h+)/, 1]
    folder = File.join(CACHE, commit)
    FileUtils.mkdir_p(folder)
    system("git archive #{commit} | tar -x -C #{folder.shellescape}", chdir: ROOT, exception: true)
    build(command, folder, command == GLIBC_BUILD ? "release/stdq" : "#{MUSL_TARGET}/release/stdq")
  end

  def build(command, folder, product)
    target = File.join(folder, "target")
    system({"CARGO_TARGET_DIR" => target}, *command, "--quiet", chdir: folder, exception: true)
    File.join(target, product)
  end

  # A crate outside the repository, since the repository's manifest may name no other crate.
  def crate(name, dependencies, profile, source: name)
    folder = File.join(CACHE, name)
    FileUtils.mkdir_p("#{folder}/src")
    manifest = <<~TOML
      [package]
      name = "#{name}"
      edition = "2024"
      [workspace]
      [dependencies]
      #{dependencies}
      #{profile}
    TOML
    sources = {"src/main.rs" => source, "src/handler.rs" => "handler"}.transform_values { File.read("#{HERE}/#{_1}.rs") }
    {"Cargo.toml" => manifest, **sources}.each do |file, text|
      path = File.join(folder, file)
      File.write(path, text) unless File.exist?(path) && File.read(path) == text
    end
    folder
  end

  def own_profile = File.read("#{ROOT}/Cargo.toml")[/^\[profile\.release\].*/m]

  def app_with(features, source: "app", profile: own_profile, static: true)
    stdq = %(stdq = { path = "#{ROOT}", default-features = false, features = #{features.to_json} })
    folder = crate("app", stdq, profile, source:)
    static ? build(MUSL_BUILD, folder, "#{MUSL_TARGET}/release/app") : build(GLIBC_BUILD, folder, "release/app")
  end

  # It is built for speed, whatever stdq's own profile says.
  def rusty_program
    profile = "[profile.release]\nlto = true\nstrip = true"
    @rusty_program ||= build(GLIBC_BUILD, crate("rusty", <<~TOML, profile), "release/rusty")
      rusty-sidekiq = "=0.15.2"
      async-trait = "0.1"
      bb8 = "0.9"
      serde_json = "1"
      tokio = { version = "1", features = ["macros", "rt-multi-thread", "time"] }
    TOML
  end

  # Workers, as lists of words

  def stdq(*flags, way: "thread", binary: musl) = [binary, "bench", "serve:#{way}", *flags]

  # A worker whose BenchJob has this limit. The job runs in a persistent command, which Redis cannot tell.
  def limited(limit)
    job = {command: [musl, "bench", "serve:loop"], persistent: true, limit:}
    File.write("#{scratch}/limited.json", {jobs: {BenchJob: job}}.to_json)
    [musl, *%W[work -C #{scratch}/limited.json -q bench -c 25 --log-level warn]]
  end

  def sidekiq(threads = 25, queues = ["bench"], program: "sidekiq")
    [program, "-r", "#{HERE}/sidekiq_jobs.rb", "-c", threads, *queues.flat_map { ["-q", _1] }]
  end

  # Each Sidekiq that there is, by its version.
  def sidekiqs(threads = 25)
    ["sidekiq", *ENV["NEWER_SIDEKIQ"]].to_h do |program|
      [IO.popen([program, "-V"], &:read).lines.last.strip, sidekiq(threads, program:)]
    end
  end

  def rusty(threads = 25) = [rusty_program, threads, "bench"]

  def resque = ["ruby", "-W0", "-I", "#{ENV.fetch("RESQUE")}/lib", "#{HERE}/resque_worker.rb"]

  # Servers

  def scratch = @scratch ||= Dir.mktmpdir("stdq-bench").tap { |folder| at_exit { FileUtils.rm_r(folder) } }

  def loopback
    @loopback ||= begin
      port = TCPServer.open("127.0.0.1", 0) { _1.addr[1] }
      server = ENV.fetch("STDQ_TEST_SERVER", "redis-server")
      stop_at_exit spawn(server, *%W[--bind 127.0.0.1 --port #{port} --save], "", chdir: scratch, out: File::NULL)
      await { TCPSocket.open("127.0.0.1", port) { true } rescue false }
      "redis://127.0.0.1:#{port}"
    end
  end

  def delayed
    @delayed ||= begin
      system(*%W[rustc -O --edition 2024 #{HERE}/delay.rs -o #{scratch}/delay], exception: true)
      proxy = IO.popen(["#{scratch}/delay", loopback[/\d+$/]])
      stop_at_exit proxy.pid
      "redis://127.0.0.1:#{proxy.gets.to_i}"
    end
  end

  def networks = {"loopback" => loopback, "replies delayed 1 ms" => delayed}

  def redis = @redis ||= Redis.new(url: loopback, timeout: 60)

  def stop_at_exit(pid) = at_exit { stop(pid) }

  def stop(pid) = Process.kill(:KILL, pid).then { Process.wait(pid) }

  # Measuring

  # Runs `stdq bench`, and returns each worker's figures by its name, and those of its other loads by
  # "NAME, LOAD". A copy of the binary does the measuring, since sharing pages with it would
  # lower a worker's PSS.
  def bench(workers, *flags, url: loopback, binary: musl)
    FileUtils.cp(binary, "#{scratch}/measure")
    named = workers.map { |name, words| "#{name}=#{words.map { "'#{_1}'" }.join(" ")}" }
    line = ["#{scratch}/measure", "bench", "--json", "--redis", url, *flags.map(&:to_s), *named]
    output = IO.popen(line, chdir: scratch, &:read)
    abort "stdq bench failed" unless $?.success?
    redis.flushall # Of keys that a newer peer may write, and that `stdq bench` would not know.
    report = JSON.parse(output, symbolize_names: true)
    report[:workers].flat_map do |worker|
      loads = worker.fetch(:loads, []).map { ["#{worker[:name]}, #{_1[:name]}", _1] }
      [[worker[:name], worker.except(:loads).merge(report.slice(:pushes_per_second))], *loads]
    end.to_h
  end

  # The same several times over, and each figure's median, since rates swing on a shared machine.
  def steady_bench(...)
    medians(Array.new(rounds) { bench(...) })
  end

  def medians(runs)
    middle = ->(name, figure) { runs.map { _1[name][figure] }.sort[runs.size / 2] }
    runs.first.to_h { |name, figures| [name, figures.to_h { |figure, _| [figure, middle[name, figure]] }] }
  end

  def rounds = @rounds || 5

  def median(&measure) = Array.new(rounds, &measure).sort[rounds / 2]

  # Runs the block beside these workers, once they are up, and gives it their pids and logs.
  def beside(workers)
    logs = workers.each_index.map { "#{scratch}/#{_1}.log" }
    pids = workers.zip(logs).map do |words, log|
      spawn({"REDIS_URL" => loopback}, *words.map(&:to_s), chdir: scratch, out: log)
    end
    await { redis.scard("processes") == workers.size }
    yield pids, logs
  ensure
    pids&.each { stop(_1) }
    await { redis.info("clients")["connected_clients"].to_i <= 1 }
    redis.flushall
  end

  def payload(number, klass: "BenchJob", args: ["string", number, {kind: "box"}], queue: "bench")
    now = Time.now.to_f.round(6)
    {class: klass, args:, queue:, retry: true, jid: "%024x" % number, created_at: now, enqueued_at: now}.to_json
  end

  def fill(key, thousands)
    jobs = Array.new(1000) { payload(_1) }
    redis.eval("for _ = 1, #{thousands} do redis.call('LPUSH', KEYS[1], unpack(ARGV)) end", [key], jobs)
  end

  def await_drained = await { redis.llen("queue:bench").zero? && redis.keys("stdq:held:*").empty? }

  def run_shelf
    redis.rename("shelf", "queue:bench")
    await_drained
  end

  def fill_schedule(key, count)
    head, tail = payload(0, queue: "unserved").split("0" * 24)
    redis.eval(<<~LUA, [key], [head, tail])
      for n = 1, #{count} do redis.call('ZADD', KEYS[1], n, ARGV[1] .. string.format('%024x', n) .. ARGV[2]) end
    LUA
  end

  # The milliseconds of CPU that Redis spends during the block.
  def redis_cpu
    spent = -> { redis.info("cpu").values_at("used_cpu_sys", "used_cpu_user").sum(&:to_f) * 1e3 }
    before = spent.call
    yield
    spent.call - before
  end

  # The milliseconds for which the longest of the workers' scripts holds Redis during the block.
  def longest_script
    {"slowlog-log-slower-than" => 200, "slowlog-max-len" => 100_000}.each { redis.config(:set, _1, _2) }
    redis.slowlog(:reset)
    yield
    scripts = redis.slowlog(:get, 100_000).select { |_, _, _, words| words.first.casecmp?("evalsha") }
    (scripts.map { _1[2] }.max || 200) / 1e3
  ensure
    redis.config(:set, "slowlog-log-slower-than", -1)
  end

  def peak_rss(pid) = File.read("/proc/#{pid}/status")[/^VmHWM:\s+(\d+)/, 1].to_i

  def rss(pid) = File.read("/proc/#{pid}/smaps_rollup")[/^Rss: +(\d+)/, 1].to_i

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def timed = now.then { |start| yield; now - start }

  def await(patience = 600)
    deadline = now + patience
    until yield
      abort "gave up waiting, at #{caller(1, 1).first}" if now > deadline
      sleep 0.01
    end
  end

  # Printing

  def number(value)
    return value.to_s unless value.is_a?(Numeric)
    value.is_a?(Float) && value.abs < 100 ? "%.2f" % value : value.round.to_s.gsub(/(\d)(?=(\d{3})+$)/, '\1,')
  end

  def table(head, rows)
    puts "", "| #{head.join(" | ")} |", "|#{"---|" * head.size}"
    rows.each { |row| puts "| #{row.map { number(_1) }.join(" | ")} |" }
    puts
  end

  COLUMNS = {
    jobs_per_second: ["jobs/s", 1], cpu_ns: ["CPU a job, µs", 1e3], redis_cpu_ns: ["Redis CPU a job, µs", 1e3],
    share_ppm: ["share of plain, %", 1e4], script_calls: ["script calls", 1], jobs: ["jobs run", 1],
    pickup_us: ["pickup, ms", 1e3], first_job_us: ["first job, ms", 1e3], connections: ["connections", 1],
    idle_rss_kib: ["idle RSS, KiB", 1], idle_pss_kib: ["idle PSS, KiB", 1],
    peak_rss_kib: ["peak RSS, KiB", 1], peak_pss_kib: ["peak PSS, KiB", 1]
  }

  def show(title, results, *columns)
    rows = results.map { |name, figures| [name, *columns.map { figures[_1] / COLUMNS[_1].last }] }
    table([title, *columns.map { COLUMNS[_1].first }], rows)
  end

  def ratio(results, figure, one, other) = results[one][figure].fdiv(results[other][figure])

  def figure(what, value) = puts("- #{what}: #{number(value)}")
end
