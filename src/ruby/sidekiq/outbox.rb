# frozen_string_literal: true

module Stdq
  # Lines for the worker. A thread writes them as soon as Ruby lets it run, unless `hurry` has.
  class Outbox
    # How many lines have come since the last write.
    attr_reader :count

    def initialize(socket)
      @socket = socket
      @lock = Mutex.new
      @filled = ConditionVariable.new
      @unsent = +""
      @count = 0
    end

    def <<(line)
      @lock.synchronize do
        @unsent << line
        @count += 1
        @filled.signal
      end
    end

    # The worker reads the app's settings first, and nothing may follow them until it has.
    def open
      @writer = Thread.new { loop { write_when_filled } }
      @writer.name = "stdq.answers"
      @writer.abort_on_exception = true
    end

    def open?
      !@writer.nil?
    end

    # Writes what it can without waiting, and so without a switch to another thread.
    def hurry
      @lock.synchronize { write_what_fits unless @unsent.empty? }
    rescue SystemCallError
      # The writer meets it too, and ends the process.
    end

    def flush
      sleep 0.001 while @writer&.alive? && !@unsent.empty?
    end

    private

    def write_when_filled
      @lock.synchronize do
        @filled.wait(@lock) while @unsent.empty?
        write_what_fits
      end
      @socket.wait_writable unless @unsent.empty?
    end

    def write_what_fits
      @count = 0
      written = @socket.write_nonblock(@unsent, exception: false)
      @unsent = @unsent.byteslice(written..) unless written == :wait_writable
    end
  end
end
