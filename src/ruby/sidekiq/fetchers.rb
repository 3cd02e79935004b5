# frozen_string_literal: true

module Stdq
  # A fetcher can run if it ends in a blocking pop, where the worker hands it a job. One that moves
  # jobs in Redis by itself would take them from under the worker.
  module Fetchers
    POP = /\bbrpop\b/i
    OWN_MOVE = /rpoplpush|lmove/i
    CURE = "stdq already keeps each job in Redis while it runs, so turn that fetcher off; for limits, give classes a \"limit\""

    class << self
      # Takes a fetcher, or the class of one.
      def check(fetcher)
        return unless fetcher

        method = fetcher.is_a?(Class) ? fetcher.instance_method(:retrieve_work) : fetcher.method(:retrieve_work)
        files = Enumerator.produce(method, &:super_method).take_while(&:itself).filter_map { |it| it.source_location&.first }
        code = files.flat_map { |file| File.file?(file) ? File.readlines(file, mode: "rb").grep_v(/\A\s*#/) : [] }
        return if code.any?(POP) && code.none?(OWN_MOVE)

        name = fetcher.is_a?(Module) ? fetcher : fetcher.class
        Stdq.refuse("the fetcher #{name}, in #{files.first}, takes jobs from Redis by itself; #{CURE}")
      end

      # Whether it always pops from all of its queues.
      def plain?(fetcher)
        fetcher.is_a?(Sidekiq::BasicFetch) && %i[retrieve_work queues_cmd].all? { |name| App.sidekiqs?(fetcher.method(name)) }
      end

      def refuse_a_stranger(work)
        work.requeue
        Stdq.refuse("a fetcher took a #{work.class} from Redis by itself, and it has been put back; #{CURE}")
      end
    end
  end
end
