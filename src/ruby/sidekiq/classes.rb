# frozen_string_literal: true

module Stdq
  # The options for stdq that job classes declare with `sidekiq_options`.
  module Classes
    MENTION = /\bstdq\b|unique_for|\bexpires_in\b/
    UNIQUE_UNTIL = {"start" => "started", "success" => "done"}.freeze

    class << self
      # Outside production, Rails loads a class only when it is first used.
      def load_those_with_options
        return unless defined?(Rails.application) && Rails.application && !Rails.application.config.eager_load

        files = Rails.autoloaders.main.dirs.flat_map { |folder| Dir.glob(File.join(folder, "**/*.rb")) }
        texts = files.lazy.map { |file| File.binread(file) }
        Rails.application.eager_load! if texts.any? { |text| text.include?("sidekiq_options") && text.match?(MENTION) }
      end

      # In the form of stdq.json's "jobs", for the classes that have any.
      def options
        owners = ObjectSpace.each_object(Class).select { |it| Sidekiq::Worker::Options > it }
        owners.select(&:name).to_h { |it| [it.name, options_of(it)] }.reject { |_, options| options.empty? }
      end

      # A subclass's `stdq` adds to its parent's, where Sidekiq would replace it whole.
      def options_of(job_class)
        lineage = job_class.ancestors.grep(Class).select { |it| it.respond_to?(:get_sidekiq_options) }.reverse
        own = lineage.map { |it| plain(it.get_sidekiq_options["stdq"] || {}) }.reduce({}, :merge)
        paid_spellings(job_class.get_sidekiq_options).merge(own).compact
      end

      # As JSON has it. A duration becomes its seconds.
      def plain(value)
        case value
        when Hash then value.to_h { |name, inner| [name.to_s, plain(inner)] }
        when Array then value.map { |inner| plain(inner) }
        when Symbol then value.to_s
        else value.respond_to?(:parts) ? value.to_f : value
        end
      end

      private

      def paid_spellings(options)
        ending = options.fetch("unique_until", "success").to_s
        unique = {"ttl" => plain(options["unique_for"]), "until" => UNIQUE_UNTIL.fetch(ending, ending)} if options["unique_for"]
        {"unique" => unique, "expires_in" => plain(options["expires_in"]) || nil}
      end
    end
  end
end
