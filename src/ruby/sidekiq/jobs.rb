# frozen_string_literal: true

# What a running job can ask of stdq. Outside a job that the worker runs, as in a console or with
# `perform_inline`, a result and progress go nowhere, and follow-ups are pushed at once.
module Stdq
  class << self
    # It is stored if the job succeeds.
    def result=(value)
      Run.current&.result = JSON.generate(value)
    end

    def progress(done, total)
      note("progress #{Integer(done)} #{Integer(total)}")
    end

    # The id of the job's batch, or nil.
    def batch
      Run.current&.payload&.fetch("stdq_batch", nil)
    end

    # The jobs that the block pushes are pushed by this job's success instead, exactly once.
    def follow_up(in_batch: false)
      return yield unless Run.current
      raise ArgumentError, "this job is in no batch" if in_batch && !batch

      begin
        outer = Thread.current[:stdq_follow_up]
        Thread.current[:stdq_follow_up] = in_batch ? {"batch" => batch} : {}
        yield
      ensure
        Thread.current[:stdq_follow_up] = outer
      end
    end

    # Sends a line about the running job that does not end it.
    def note(line)
      run = Run.current or return
      App.current.outbox << "#{run.id} #{line}\n"
    end
  end

  # Prepended to Sidekiq::Client, beneath its middleware.
  module FollowUps
    # Sidekiq copies these from the class, whose options the worker has already.
    CLASS_OPTIONS = %w[stdq unique_for unique_until expires_in].freeze

    private

    def raw_push(payloads)
      settings = Thread.current[:stdq_follow_up] or return super
      payloads.each do |payload|
        own = Classes.plain(payload["stdq"] || {}).to_a - stdq_declared(payload).to_a
        job = payload.except(*CLASS_OPTIONS, "enqueued_at").merge("stdq" => own.to_h.merge(settings))
        Stdq.note("push #{Sidekiq.dump_json(job)}")
      end
      true
    end

    def stdq_declared(payload)
      Classes.options_of(Object.const_get((payload["wrapped"] || payload["class"]).to_s))
    rescue NameError
      {}
    end
  end
end
