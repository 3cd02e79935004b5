# The same Ruby app under stdq and under its own gem. Both use the Ruby and the gems that PATH and RUBYLIB lead to.
module Sections
  APP_COLUMNS = %i[jobs_per_second cpu_ns redis_cpu_ns pickup_us idle_pss_kib peak_pss_kib connections]

  def self.sidekiq_app
    workers = {"Sidekiq" => sidekiq, "stdq" => [glibc, "work", "--log-level=warn", *sidekiq.drop(1)]}
    results = steady_bench(workers, *%w[--jobs 200000 --time 2], binary: glibc)
    show(`sidekiq -V`.lines.last.strip, results, *APP_COLUMNS)
    figure "times Sidekiq's rate", ratio(results, :jobs_per_second, "stdq", "Sidekiq")
    %i[idle_pss_kib peak_pss_kib].each do |name|
      figure "#{name} above Sidekiq's", results["stdq"][name] - results["Sidekiq"][name]
    end
  end

  def self.resque_app
    return puts "RESQUE names no checkout of Resque." unless ENV["RESQUE"]

    work = [glibc, "work", "--log-level=warn", "--format=resque", "-r", resque.last, "-q", "bench"]
    workers = {"Resque" => resque, "stdq" => ["env", "RUBYLIB=#{ENV["RESQUE"]}/lib", *work]}
    results = steady_bench(workers, *%w[--format resque --jobs 10000 --time 2], binary: glibc)
    show("1 fork at once", results, *APP_COLUMNS)
    figure "times Resque's rate", ratio(results, :jobs_per_second, "stdq", "Resque")
  end
end
