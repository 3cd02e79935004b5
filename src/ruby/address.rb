# frozen_string_literal: true

module Stdq
  # Where a connection of redis 4, redis 5 or redis-client leads, in the worker's terms.
  class Address
    VERIFY_NONE = 0
    TLS_SETTINGS = %i[ca_file ca_path cert key extra_chain_cert verify_mode].freeze
    # The worker's own TLS, which is 1.2 or 1.3 and checks the host's name, keeps to these.
    # A version has a name and a number.
    USUAL_TLS = {
      verify_hostname: /\Atrue\z/,
      min_version: /\A(TLS1|TLS1_1|TLS1_2|769|770|771)\z/,
      max_version: /\A(TLS1_3|772)\z/,
      ssl_version: /\A(TLS|SSLv23|TLSv1_2)(_client)?\z/
    }.freeze
    # They only say how Ruby keeps its sessions.
    SESSION_SETTINGS = %i[timeout ssl_timeout session_cache_mode session_cache_size].freeze
    Unsupported = Class.new(StandardError)

    # "flags" are values for the worker's flags, and "pems" the contents of files for them.
    def self.report(connection)
      address = new(connection)
      flags, pems = address.tls.partition { |_, value| !value.include?("-----BEGIN") }.map(&:to_h)
      {flags: {"redis" => address.url, "namespace" => address.namespace, **flags}, pems: pems, login: address.login}
    rescue Unsupported => error
      {flags: {}, pems: {}, refusal: error.message}
    end

    attr_reader :namespace

    def initialize(connection)
      has_namespace = connection.class.name == "Redis::Namespace"
      @namespace = has_namespace ? connection.namespace.to_s : ""
      connection = connection.redis if has_namespace
      client = (connection.class.name == "Redis") ? connection._client : connection
      @fields = client.respond_to?(:options) ? fields_of_redis_4(client) : fields_of(client)
    end

    def url
      host, port, path, db, sentinels = @fields.values_at(:host, :port, :path, :db, :sentinels)
      scheme = @fields[:ssl] ? "rediss" : "redis"
      if sentinels
        hosts = sentinels.map { |it| authority(it[:host], it[:port]) }
        "#{scheme}+sentinel://#{user_info}#{hosts.join(",")}/#{host}/#{db.to_i}#{sentinel_login}"
      elsif path
        "unix://#{user_info}#{File.expand_path(path)}?db=#{db.to_i}"
      else
        "#{scheme}://#{user_info}#{authority(host, port)}/#{db.to_i}"
      end
    end

    # The user and the password. A proc may give another password each time.
    def login
      [@fields[:username] || "default", @fields[:password].to_s] if @fields[:password]
    end

    # Like the gems, it ignores `ssl_params` where there is no TLS.
    def tls
      return {} unless @fields[:ssl]

      params = (@fields[:ssl_params] || {}).transform_keys(&:to_sym).compact
      params = params.except(:ca_file, :ca_path, :cert_store, :verify_hostname) if params[:verify_mode] == VERIFY_NONE
      other, = params.except(*TLS_SETTINGS, *SESSION_SETTINGS).find { |name, value| !USUAL_TLS[name]&.match?(value.to_s) }
      raise Unsupported, "ssl_params[:#{other}]" if other

      {
        "tls-ca" => file_or_pem(params[:ca_file], *certificates_in(params[:ca_path])),
        "tls-cert" => file_or_pem(params[:cert], *params[:extra_chain_cert]),
        "tls-key" => file_or_pem(params[:key]),
        "tls-insecure" => ("true" if params[:verify_mode] == VERIFY_NONE)
      }.compact
    end

    private

    # It replaces its host with the primary's address, so only its connector still has the name.
    def fields_of_redis_4(client)
      fields = client.options.merge(ssl: client.options[:ssl] || client.options[:scheme] == "rediss")
      return fields unless fields[:sentinels]

      name = client.instance_variable_get(:@connector).instance_variable_get(:@master)
      fields.merge(host: name, sentinels: fields[:sentinels].map { |it| it.transform_keys(&:to_sym) })
    end

    def fields_of(client)
      config = client.config if client.respond_to?(:config)
      raise Unsupported, "a client of the class #{client.class}" unless config.respond_to?(:ssl_params)

      common = %i[db username password ssl_params].to_h { |name| [name, config.public_send(name)] }
      common[:ssl] = config.ssl?
      return common.merge(host: config.host, port: config.port, path: config.path) unless config.sentinel?
      raise Unsupported, "TLS for only one of Redis and its sentinels" if config.sentinels.any? { |it| !it.ssl? != !config.ssl? }

      sentinels = config.sentinels.map { |it| {host: it.host, port: it.port, username: it.username, password: it.password} }
      common.merge(host: config.name, sentinels: sentinels)
    end

    def sentinel_login
      logins = @fields[:sentinels].map { |it| it.values_at(:username, :password) }.select(&:last).uniq
      raise Unsupported, "different passwords for its sentinels" if logins.size > 1

      user, password = logins.first
      return "" unless password

      "?#{"sentinel_username=#{escape(user)}&" if user && user != "default"}sentinel_password=#{escape(password)}"
    end

    def certificates_in(folder)
      folder ? Dir.glob("*.[0-9]", base: folder).map { |name| File.join(folder, name) } : []
    end

    # Each part is a path, PEM, or one of OpenSSL's objects.
    def file_or_pem(*parts)
      texts = parts.compact.map { |part| part.respond_to?(:to_pem) ? part.to_pem : part.to_s }
      return texts.first if texts.size < 2

      texts.map { |text| text.include?("-----BEGIN") ? text : File.read(text) }.join("\n")
    end

    def authority(host, port)
      (host.include?(":") && !host.start_with?("[")) ? "[#{host}]:#{port}" : "#{host}:#{port}"
    end

    def user_info
      user, password = login
      password ? "#{escape(user) unless user == "default"}:#{escape(password)}@" : ""
    end

    def escape(text)
      text.to_s.b.gsub(/[^\w.~-]/) { |byte| format("%%%02X", byte.ord) }
    end
  end

  # The gems cannot read a redis+sentinel:// URL. The app gets one with the primary's name for a
  # host, and whatever connects to that is given the sentinels too.
  module SentinelUrl
    FORM = %r{\A(rediss?)\+sentinel://(.*@)?([^/]+)/([^/?]+)(/\d*)?(?:\?(.*))?\z}
    PORT = 26_379

    # Prepended to Redis.
    module Client
      def initialize(options = {})
        super(SentinelUrl.completed(options))
      end
    end

    # Prepended to the singleton class of Sidekiq::RedisConnection.
    module Pool
      def create(options = {})
        super(SentinelUrl.completed(options))
      end
    end

    class << self
      def adopt(variable)
        scheme, login, hosts, name, database, query = FORM.match(ENV[variable].to_s)&.captures
        return unless scheme

        require "uri"
        given = query.to_s.split("&").to_h { |pair| pair.partition("=").values_at(0, 2) }
        own = {username: given["sentinel_username"], password: given["sentinel_password"]}.compact
        own.transform_values! { |text| URI.decode_www_form_component(text.gsub("+", "%2B")) }
        @sentinels = hosts.split(",").map { |it| URI("//#{it}") }.map { |it| {host: it.hostname, port: it.port || PORT, **own} }
        @url = ENV[variable] = "#{scheme}://#{login}#{name}#{database}"
        @is_tls = scheme == "rediss"
        Sidekiq::RedisConnection.singleton_class.prepend(Pool) if defined?(Sidekiq::RedisConnection)
        require "redis"
        Redis.prepend(Client)
      rescue LoadError
        # Sidekiq 7 and later do without that gem.
      end

      def completed(options)
        own = options.to_h.transform_keys(&:to_sym)
        return options if own[:sentinels] || own[:host] || own[:path] || (own[:url] || @url) != @url

        own.merge(url: @url, sentinels: @sentinels.map(&:dup), ssl: @is_tls)
      end
    end
  end
end
