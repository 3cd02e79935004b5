//! `rediss://` through the system's OpenSSL, against a Redis that speaks TLS.

use std::env;
use std::net::TcpListener;
use std::process::Command;

use stdq::{Client, ClientBuilder, ErrorKind};

use crate::reliability::{NUMBER, Runs, SECOND, life, push_numbers, statistic};
use crate::support::{
    Finished, Folder, Program, Redis, example, free_port, stdq, wait_for, wait_until,
};

const BOTH_NAMES: &str = "DNS:localhost,IP:127.0.0.1";
const NEW_KEY: &str = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";

/// A certificate authority, and the files of what it has signed.
struct Authority(Folder);

impl Authority {
    fn new() -> Self {
        let authority = Self(Folder::new());
        authority.renew();
        authority
    }

    /// Makes its key and certificate, in place of any that it had.
    fn renew(&self) {
        let words = format!("{NEW_KEY} -subj /CN=authority -out ca.crt -keyout ca.key");
        self.run(&mut Command::new("openssl"), &words);
    }

    fn run(&self, openssl: &mut Command, words: &str) {
        Finished::run(openssl.args(words.split(' ')).current_dir(self.0.path())).success();
    }

    fn file(&self, name: &str) -> String {
        self.0.file(name)
    }

    /// Writes `STEM.crt` and `STEM.key`, good for a day from `start`, such as `-2d`.
    fn sign(&self, stem: &str, names: &str, start: &str) {
        let mut openssl = Command::new("openssl");
        openssl.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
        let words = format!(
            "{NEW_KEY} -CA ca.crt -CAkey ca.key -days 1 -subj /CN={stem} \
             -addext subjectAltName={names} -out {stem}.crt -keyout {stem}.key"
        );
        self.run(openssl.env("FAKETIME", start), &words);
    }

    fn server(&self, names: &str, start: &str, options: &[&str]) -> Secure {
        self.sign("server", names, start);
        let port = free_port();
        let files = format!(
            "--tls-port {port} --tls-cert-file {} --tls-key-file {} --tls-ca-cert-file {} \
             --tls-auth-clients no",
            self.file("server.crt"),
            self.file("server.key"),
            self.file("ca.crt")
        );
        let options: Vec<_> = files.split(' ').chain(options.iter().copied()).collect();
        Secure {
            redis: Redis::start_with(&options),
            port,
        }
    }

    fn client(&self, server: &Secure) -> ClientBuilder {
        let client = Client::builder().url(server.url("localhost"));
        client.tls_ca(self.file("ca.crt"))
    }
}

struct Secure {
    redis: Redis,
    port: u16,
}

impl Secure {
    fn url(&self, host: &str) -> String {
        format!("rediss://{host}:{}", self.port)
    }

    fn push(&self, host: &str, flags: &[&str]) -> Command {
        let mut command = stdq(&self.redis, &["push", "Job", "--redis", &self.url(host)]);
        command.args(flags);
        command
    }
}

#[test]
fn jobs_take_every_path_over_tls() {
    let authority = Authority::new();
    let server = authority.server(BOTH_NAMES, "-1m", &[]);
    let client = authority.client(&server).build().unwrap();
    life::push(&client);
    life::work(&server.redis, client.clone(), || {});

    let large = stdq::Request::new("Job", "é".repeat(3_000_000)).queue("large");
    client.push(large.clone()).unwrap();
    let handlers = stdq::Handlers::new(()).on(&stdq::Job::new("Job"), |_, cx, text: String| {
        cx.log(format!("{} bytes", text.len()));
        Ok(())
    });
    let log = crate::support::Transcript::default();
    let worker = stdq::Worker::new(client, handlers).queue("large");
    let worker = worker.log_to(log.clone()).start().unwrap();
    log.await_text("6000000 bytes", 1);
    worker.stop().unwrap();
}

#[test]
fn a_bad_certificate_is_refused_with_the_cause() {
    let authority = Authority::new();
    let trusted = authority.file("ca.crt");
    let stranger = Authority::new();
    let other = stranger.file("ca.crt");
    for (names, start, host, ca, cause) in [
        (BOTH_NAMES, "-1m", "localhost", &other, "refused: "),
        (BOTH_NAMES, "-2d", "localhost", &trusted, "has expired"),
        (BOTH_NAMES, "+1d", "localhost", &trusted, "not yet valid"),
        ("DNS:other", "-1m", "localhost", &trusted, "name mismatch"),
        ("DNS:localhost", "-1m", "127.0.0.1", &trusted, "IP address"),
    ] {
        let server = authority.server(names, start, &[]);
        let complaint = Finished::run(&mut server.push(host, &["--tls-ca", ca])).complaint(1);
        assert!(
            complaint.contains("its certificate is refused: "),
            "{complaint}"
        );
        assert!(complaint.contains(cause), "{complaint}");

        let client = Client::builder().url(server.url(host)).tls_ca(ca);
        let (worker, _) = Runs::default().worker(client.build().unwrap());
        assert_eq!(worker.start().unwrap_err().kind(), ErrorKind::Refused);
        assert_eq!(statistic(&server.redis, "cmdstat_hello", "calls"), 0);
    }
}

#[test]
fn the_roots_are_those_of_the_system_unless_a_setting_names_others() {
    let authority = Authority::new();
    let server = authority.server(BOTH_NAMES, "-1m", &[]);
    let ca = authority.file("ca.crt");
    let complaint = Finished::run(&mut server.push("localhost", &[])).complaint(1);
    assert!(complaint.contains("certificate is refused"), "{complaint}");
    for variable in ["SSL_CERT_FILE", "STDQ_TLS_CA"] {
        Finished::run(server.push("127.0.0.1", &[]).env(variable, &ca)).success();
    }
    let plain = server.url("localhost").replace("rediss", "redis");
    let complaint = Finished::run(&mut server.push("localhost", &["--redis", &plain])).complaint(1);
    assert!(complaint.contains("use rediss://"), "{complaint}");
    let in_url = format!("{}?ssl_ca_certs={ca}", server.url("localhost"));
    Finished::run(&mut server.push("localhost", &["--redis", &in_url])).success();

    let insecure = Finished::run(&mut server.push("localhost", &["--tls-insecure"]));
    assert!(insecure.err.contains("not verified"), "{insecure:?}");
    insecure.success();
    let client = Client::builder()
        .url(server.url("localhost"))
        .tls_insecure(true);
    let (worker, log) = Runs::default().worker(client.build().unwrap());
    worker.queue("other").start().unwrap().stop().unwrap();
    assert_eq!(
        log.count("certificate is not verified"),
        1,
        "{}",
        log.text()
    );
    assert_eq!(server.redis.jobs("queue:default").len(), 4);

    for (flags, cause) in [
        (&["--tls-ca", "missing.pem"][..], "missing.pem as a CA file"),
        (&["--tls-ca", &authority.file("ca.key")], "as a CA file"),
        (&["--tls-ca", &ca, "--tls-insecure"], "not both"),
        (&["--tls-key", &ca], "needs its client certificate"),
    ] {
        let complaint = Finished::run(&mut server.push("localhost", flags)).complaint(2);
        assert!(complaint.contains(cause), "{complaint}");
    }
}

#[test]
fn a_server_can_ask_for_the_certificate_of_the_client() {
    let authority = Authority::new();
    let server = authority.server(BOTH_NAMES, "-1m", &["--tls-auth-clients", "yes"]);
    authority.sign("client", "DNS:client", "-1m");
    let stranger = Authority::new();
    stranger.sign("client", "DNS:client", "-1m");
    let anonymous = authority.client(&server).build().unwrap();
    let unknown = authority
        .client(&server)
        .tls_cert(stranger.file("client.crt"));
    let unknown = unknown
        .tls_key(stranger.file("client.key"))
        .build()
        .unwrap();
    // The refusal races with the first request.
    for client in [&anonymous, &unknown].repeat(20) {
        let error = client.push(NUMBER.with(0)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
        assert!(
            error.to_string().contains("wants a client certificate"),
            "{error}"
        );
    }

    let with_key = |key| {
        let client = authority.client(&server);
        let client = client.tls_cert(authority.file("client.crt"));
        client.tls_key(authority.file(key)).build()
    };
    let error = with_key("server.key").unwrap_err().to_string();
    assert!(error.contains("certificate's key"), "{error}");
    push_numbers(&with_key("client.key").unwrap(), 0..1);
    assert_eq!(server.redis.jobs("queue:default").len(), 1);
}

#[test]
fn the_server_is_told_the_name_and_must_speak_tls_1_2() {
    let authority = Authority::new();
    authority.sign("server", BOTH_NAMES, "-1m");
    let greet = |options: &str| {
        let port = free_port();
        let mut command = Command::new("openssl");
        let words = format!("s_server -accept 127.0.0.1:{port} -cert server.crt -key server.key");
        command.args(words.split(' ')).args(options.split(' '));
        let server = Program::start(command.current_dir(authority.0.path()));
        server.out.await_text("ACCEPT", 1);
        let client = Client::builder().url(format!("rediss://localhost:{port}"));
        let client = client.tls_insecure(true).timeout(SECOND).build().unwrap();
        (server, client.push(NUMBER.with(0)).unwrap_err())
    };
    let (server, _) = greet("-servername localhost -cert2 server.crt -key2 server.key");
    server
        .out
        .await_text("Hostname in TLS extension: \"localhost\"", 1);
    let (_server, error) = greet("-tls1_1 -cipher DEFAULT@SECLEVEL=0");
    assert!(error.to_string().contains("protocol"), "{error}");
}

#[test]
fn a_server_that_is_silent_or_frozen_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("rediss://{}", listener.local_addr().unwrap());
    let client = Client::builder().url(url).timeout(SECOND / 10);
    let error = client.build().unwrap().push(NUMBER.with(0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().ends_with("timed out"), "{error}");

    let authority = Authority::new();
    let server = authority.server(BOTH_NAMES, "-1m", &[]);
    let client = authority.client(&server).timeout(SECOND).build().unwrap();
    wait_for("a push", || client.push(NUMBER.with(0)).ok());
    server.redis.signal("STOP");
    let error = client.push(NUMBER.with(1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unconfirmed);
    assert!(error.to_string().ends_with("timed out"), "{error}");
}

#[test]
fn an_idle_worker_is_woken_through_tls_and_outlives_a_restart() {
    let authority = Authority::new();
    let mut server = authority.server(BOTH_NAMES, "-1m", &[]);
    let client = authority.client(&server).build().unwrap();
    let runs = Runs::default();
    let worker = runs.worker(client.clone()).0.start().unwrap();
    for round in 1..=2 {
        wait_until("the worker to be idle", || {
            let info = server.redis.call(&["INFO", "stats"]).to_string();
            !info.contains("tracking_total_keys:0")
        });
        push_numbers(&client, 0..1);
        runs.await_count(round);
        server.redis.restart();
    }
    worker.stop().unwrap();
}

#[test]
fn a_forked_job_pushes_over_a_session_of_its_own() {
    let authority = Authority::new();
    let server = authority.server(BOTH_NAMES, "-1m", &[]);
    let jobs = (0..5).map(|_| stdq::Request::new("RiskyJob", "push".to_owned()));
    server.redis.client().push_all(jobs).unwrap();
    let mut work = example("forks", &server.redis, &["work", "--until-empty"]);
    work.args(["-q", "default", "--redis", &server.url("localhost")]);
    let log = Finished::run(work.args(["--tls-ca", &authority.file("ca.crt")])).success();
    assert_eq!(server.redis.jobs("queue:other").len(), 5, "{log}");
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}

#[test]
fn a_sentinel_and_the_primary_that_it_names_are_both_reached_over_tls() {
    let authority = Authority::new();
    let server = authority.server("DNS:localhost", "-1m", &[]);
    let port = free_port();
    let config = format!(
        "bind 127.0.0.1\nport 0\ntls-port {port}\ntls-cert-file server.crt\ntls-key-file server.key\n\
         tls-ca-cert-file ca.crt\ntls-auth-clients no\ntls-replication yes\n\
         sentinel monitor main 127.0.0.1 {} 1\n",
        server.port
    );
    let mut command = Command::new(env::var("STDQ_TEST_SERVER").unwrap_or("redis-sentinel".into()));
    command.args([&authority.0.write("sentinel.conf", config), "--sentinel"]);
    let sentinel = Program::start(command.current_dir(authority.0.path()));
    sentinel.out.await_text("+monitor", 1);

    let url = format!("rediss+sentinel://localhost:{port}/main");
    push_numbers(&authority.client(&server).url(url).build().unwrap(), 0..1);
    assert_eq!(server.redis.jobs("queue:default").len(), 1);
}

#[test]
fn renewed_certificates_are_read_for_the_next_connection() {
    let (authority, runs) = (Authority::new(), Runs::default());
    let mut server = authority.server(BOTH_NAMES, "-1m", &["--tls-auth-clients", "yes"]);
    authority.sign("client", "DNS:client", "-1m");
    let client = authority
        .client(&server)
        .tls_cert(authority.file("client.crt"));
    let client = client
        .tls_key(authority.file("client.key"))
        .build()
        .unwrap();
    let worker = runs.worker(client).0.start().unwrap();

    server.redis.kill();
    authority.renew();
    authority.sign("server", BOTH_NAMES, "-1m");
    authority.sign("client", "DNS:client", "-1m");
    server.redis.restart();
    push_numbers(&server.redis.client(), 0..1);
    runs.await_each_once(&server.redis, 0..1);
    worker.stop().unwrap();
}

#[test]
fn a_node_that_is_announced_by_its_address_is_verified_against_the_name_in_the_url() {
    let authority = Authority::new();
    let start = |names| {
        let bus = free_port().to_string();
        let options = [
            "--cluster-enabled",
            "yes",
            "--tls-cluster",
            "yes",
            "--cluster-port",
            &bus,
        ];
        (authority.server(names, "-1m", &options), bus)
    };
    for (names, is_trusted) in [
        ("DNS:localhost", true),
        ("IP:127.0.0.1", true),
        ("DNS:other", false),
    ] {
        let ((seed, _), (owner, bus)) = (start("DNS:localhost"), start(names));
        owner
            .redis
            .call(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
        seed.redis.call(&[
            "CLUSTER",
            "MEET",
            "127.0.0.1",
            &owner.port.to_string(),
            &bus,
        ]);
        wait_until("the nodes to agree", || {
            let info = |node: &Secure| node.redis.call(&["CLUSTER", "INFO"]).to_string();
            [&seed, &owner]
                .map(info)
                .iter()
                .all(|it| it.contains("cluster_state:ok"))
        });
        let client = authority.client(&seed).namespace("{jobs}").build().unwrap();
        match client.push(NUMBER.with(0)) {
            Ok(_) => assert!(is_trusted),
            Err(error) => assert!(
                !is_trusted && error.to_string().contains("mismatch"),
                "{error}"
            ),
        }
    }
}
