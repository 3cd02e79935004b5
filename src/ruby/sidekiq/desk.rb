# frozen_string_literal: true

module Stdq
  # Lines for the worker. Each write takes all that came during the last one.
  class Outbox
    def initialize(socket)
      @socket = socket
      @lines = Queue.new
    end

    def <<(line)
      @lines << line
    end

    # The worker reads the app's settings first, and nothing may follow them until it has.
    def open
      @writer = Thread.new { loop { write_a_batch } }
      @writer.name = "stdq.answers"
      @writer.abort_on_exception = true
    end

    def flush
      sleep 0.001 while @writer&.alive? && !(@lines.empty? && @lines.num_waiting == 1)
    end

    private

    def write_a_batch
      batch = +@lines.pop
      batch << @lines.pop until @lines.empty?
      @socket.write(batch)
    end
  end

  # Where the worker's jobs wait for Sidekiq's blocking pop.
  #
  # The worker sends a job only for a free seat. A capsule with Sidekiq's plain fetcher is one row
  # of seats. Any other fetcher may pop from just some queues, or not pop for a while, so a thread
  # has a seat only from its pop to its job's end, in the row for the queues that it asked for.
  class Desk
    POP_TIMEOUT = 2
    Capsule = Struct.new(:weights, :fixed_row, :rows)

    class Row
      attr_reader :number, :queues, :runs, :arrival
      # A row `is_for_a_while` if its threads come and go with their pops.
      attr_accessor :seats, :waiting, :is_help_coming, :is_for_a_while

      def initialize(number, queues)
        @number = number
        @queues = queues
        @runs = []
        @arrival = ConditionVariable.new
        @seats = @waiting = 0
      end
    end

    def initialize(outbox)
      @outbox = outbox
      @lock = Mutex.new
      @capsules = {}
      @rows = []
      @running = {}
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
      @lock.synchronize do
        row = capsule.fixed_row || take_a_seat(hand, capsule, yield)
        wait(row) if row.runs.empty? && !@is_closed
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
          row.arrival.broadcast
        end
      end
    end

    private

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

    def wait(row)
      row.waiting += 1
      row.arrival.wait(@lock, POP_TIMEOUT)
    ensure
      row.waiting -= 1
      row.is_help_coming = false
    end

    # Only one thread at a time is woken, so short jobs run one after another with no switch between them.
    def call_for_help(row)
      return if row.is_help_coming || row.runs.empty? || row.waiting.zero?

      row.is_help_coming = true
      row.arrival.signal
    end

    def decline_surplus(row)
      decline(row.runs.pop) while row.runs.size > (@is_closed ? 0 : row.waiting)
    end

    def decline(run)
      @outbox << "#{run.id} declined\n"
    end
  end
end
