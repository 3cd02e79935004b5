# frozen_string_literal: true

module Stdq
  # Where the worker's jobs wait for Sidekiq's blocking pop.
  #
  # The worker sends a job only for a free seat. A capsule with Sidekiq's plain fetcher is one row
  # of seats. Any other fetcher may pop from just some queues, or not pop for a while, so a thread
  # has a seat only from its pop to its job's end, in the row for the queues that it asked for.
  class Desk
    POP_TIMEOUT = 2
    # The worker refills these seats while the other jobs run.
    ANSWERS_IN_A_WRITE = 8
    LONGEST_TURN = 0.002
    UNBROKEN = {Object => :never}.compare_by_identity.freeze
    Capsule = Struct.new(:weights, :fixed_row, :rows)

    class Row
      # `waiting` has the bell of each thread that waits for a job.
      attr_reader :number, :queues, :runs, :waiting
      # A row `is_for_a_while` if its threads come and go with their pops.
      attr_accessor :seats, :is_help_coming, :is_for_a_while

      def initialize(number, queues)
        @number = number
        @queues = queues
        @runs = []
        @waiting = []
        @seats = 0
      end
    end

    # The block adds the jobs that have come, without waiting for any.
    def initialize(outbox, &read_jobs)
      @outbox = outbox
      @read_jobs = read_jobs
      @lock = Mutex.new
      @capsules = {}
      @rows = []
      @running = {}
      @turn_ends_at = 0
    end

    def add_capsule(name, threads, weights, is_plain:, is_only:)
      # A row with no queues takes all of the worker's, which may be patterns.
      row = new_row(is_only ? [] : weights.to_a) if is_plain
      @capsules[name] = Capsule.new(weights, row, {})
      change_seats(row, threads) if row
    end

    def add(number, run)
      row = @rows[number]
      @lock.synchronize do
        row.runs << run
        decline_surplus(row) if row.is_for_a_while || @is_closed
        call_for_help(row)
      end
    end

    # Waits for a job, or gives nil after a while. The block gives the keys that were asked for.
    def pop(hand)
      capsule = @capsules.fetch(hand.capsule_name)
      keep_up(capsule.fixed_row) if capsule.fixed_row
      @lock.synchronize do
        row = capsule.fixed_row || take_a_seat(hand, capsule, yield)
        wait(hand, row) if row.runs.empty? && !@is_closed
        run = row.runs.shift or next
        @running[run.id] = Thread.current
        call_for_help(row)
        hand.run = run
      end
    end

    # Ends a thread's turn. Its seat goes before its answer, so that the worker does not fill it again.
    def settle(hand, answer)
      @lock.synchronize do
        @running.delete(hand.run.id) if hand.run
        give_up_a_seat(hand) if hand.row
      end
      @outbox << "#{hand.run.id} #{answer}\n" if hand.run
    end

    def stop(id, error)
      @lock.synchronize do
        @rows.each { |row| row.runs.reject! { |run| run.id == id && decline(run) } }
        thread = @running.delete(id) or next
        Hand.of(thread).was_stopped = true
        thread.raise(error)
      end
    end

    # No more jobs will be taken.
    def close
      @lock.synchronize do
        @is_closed = true
        @rows.each do |row|
          decline(row.runs.shift) until row.runs.empty?
          change_seats(row, -row.seats)
          row.waiting.each(&:signal)
        end
      end
    end

    private

    # Between jobs a processor does the writing and reading itself, since a switch of threads takes
    # longer than a short job. It reads only while no other job runs, which would get no turn.
    def keep_up(row)
      return unless (row.runs.empty? || @outbox.count >= ANSWERS_IN_A_WRITE) && @outbox.open?

      Thread.handle_interrupt(UNBROKEN) do
        @outbox.hurry
        @read_jobs.call if row.runs.empty? && @running.empty?
      end
      let_others_run
    end

    # Under Sidekiq, the app's other threads get their turns during each pop.
    def let_others_run
      now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      return if now < @turn_ends_at

      @turn_ends_at = now + LONGEST_TURN
      Thread.pass
    end

    def new_row(queues)
      Row.new(@rows.size, queues).tap { |row| @rows << row }
    end

    def take_a_seat(hand, capsule, keys)
      names = keys.map { |key| key.delete_prefix("queue:") }.uniq.sort
      hand.row = capsule.rows[names] ||= begin
        weights = capsule.weights.slice(*(capsule.weights.keys & names))
        usual_weight = capsule.weights.values.any?(&:positive?) ? 1 : 0
        new_row(weights.to_a + (names - weights.keys).map { |name| [name, usual_weight] }).tap { |row| row.is_for_a_while = true }
      end
      change_seats(hand.row, 1) unless @is_closed
      hand.row
    end

    def give_up_a_seat(hand)
      change_seats(hand.row, -1) unless @is_closed
      decline_surplus(hand.row)
      hand.row = nil
    end

    def change_seats(row, change)
      row.seats += change
      @outbox << "seats #{JSON.generate([row.number, row.seats, row.queues])}\n"
    end

    def wait(hand, row)
      row.waiting << hand.bell
      hand.bell.wait(@lock, POP_TIMEOUT)
    ensure
      row.waiting.delete(hand.bell)
      row.is_help_coming = false
    end

    # Only one thread at a time is woken, so short jobs run one after another with no switch between them.
    # It is the last to have slept, so a light load touches few threads' memory.
    def call_for_help(row)
      return if row.is_help_coming || row.runs.empty? || row.waiting.empty?

      row.is_help_coming = true
      row.waiting.last.signal
    end

    def decline_surplus(row)
      decline(row.runs.pop) while row.runs.size > (@is_closed ? 0 : row.waiting.size)
    end

    def decline(run)
      @outbox << "#{run.id} declined\n"
    end
  end
end
