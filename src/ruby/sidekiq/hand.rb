# frozen_string_literal: true

module Stdq
  # What one of Sidekiq's processors has in hand.
  class Hand
    attr_reader :capsule_name, :bell
    # `is_fetching` lasts from the start of a turn until its job is processed.
    attr_accessor :run, :row, :is_fetching, :was_stopped

    def self.of(thread)
      thread.thread_variable_get(:stdq_hand)
    end

    def self.current
      Thread.current.thread_variable_get(:stdq_hand)
    end

    def initialize(capsule_name)
      @capsule_name = capsule_name
      @bell = ConditionVariable.new
      Thread.current.thread_variable_set(:stdq_hand, self)
    end

    # `raised` is what ended the turn, and `is_leaving` whether Sidekiq has told the processor to end.
    def settle(raised, is_leaving)
      App.current.desk.settle(self, @run&.answer(raised, is_leaving))
      @run = nil
      forget_a_late_stop if @was_stopped
    end

    private

    # It came too late for this job, and must not reach the next.
    def forget_a_late_stop
      @was_stopped = false
      Thread.handle_interrupt(Patches::STOPPABLE) { Thread.pass }
    rescue Stop
      nil
    end
  end

  # One job, and what Sidekiq has made of it.
  class Run
    attr_reader :id, :job, :queue_name
    # `error` is what the job raised, and `decision` what Sidekiq would have written. `handed_back` is
    # the answer for a job that its fetcher would not pass on.
    attr_accessor :payload, :instance, :error, :decision, :handed_back, :result
    attr_accessor :is_processed, :is_acknowledged, :is_interrupted

    def self.current
      Hand.current&.run
    end

    def initialize(id, job, queue_name)
      @id = id
      @job = job
      @queue_name = queue_name
    end

    # Stands in for Redis while Sidekiq schedules a retry.
    def zadd(_set, due, payload)
      @decision = "#{format("%.3f", [due.to_f - Time.now.to_f, 0].max)} #{payload}"
    end

    def answer(raised, is_leaving)
      return @handed_back || ((raised || is_leaving) ? "declined" : "dropped") unless @is_processed
      return "interrupted" if @is_interrupted
      return unacknowledged(raised, is_leaving) unless @is_acknowledged
      return "failed #{@decision}" if @decision
      return @result ? "ok #{@result}" : "ok" unless @error

      payload = JSON.parse(@job).merge("queue" => @queue_name, **Stdq.error_fields(@error))
      "failed #{ran?(payload) ? "discard" : "dead"} #{JSON.generate(payload)}"
    rescue JSON::JSONError
      Stdq.retry_answer(@error)
    end

    private

    def unacknowledged(raised, is_leaving)
      # Ruby also ends every thread when it exits, which is no job's failure.
      return "retry ThreadError: the job ended its thread" if Thread.current.status == "aborting" && !is_leaving
      return Stdq.retry_answer(raised) if raised && !raised.is_a?(Sidekiq::Shutdown)
      return "discard Sidekiq cannot parse it, and has put it in the dead set itself" unless @payload || raised

      is_leaving ? "interrupted" : "requeue"
    end

    # A job whose own code never began is never discarded.
    def ran?(payload)
      return false unless @instance

      wrapped = payload["wrapped"] && payload.dig("args", 0)
      job_class = wrapped.is_a?(Hash) ? Object.const_get(wrapped["job_class"]) : @instance.class
      arguments = wrapped.is_a?(Hash) ? wrapped["arguments"] : payload["args"]
      !@error.is_a?(ArgumentError) || fit?(job_class.instance_method(:perform), arguments)
    rescue NameError, TypeError
      false
    end

    def fit?(method, arguments)
      kinds = method.parameters.map(&:first)
      least = kinds.count(:req)
      takes_keywords = (kinds & %i[key keyreq keyrest]).any?
      most = kinds.include?(:rest) ? Float::INFINITY : least + kinds.count(:opt) + (takes_keywords ? 1 : 0)
      arguments.size.between?(least, most)
    end
  end
end
