//! ACL users and TLS, set up as the manual says.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread;

use stdq::cron::Schedule;
use stdq::{Batch, Client, Format, Unique};

use super::{NUMBER, Runs, SECOND, from_the_manual, life, statistic};
use crate::support::{Finished, Folder, Program, Redis, free_port, wait_until};

/// Makes the manual's user, has it work, and checks that it needed no more and no less.
fn as_user(redis: &Redis, name: &str, work: impl Fn(&dyn Fn(Format) -> Client)) {
    let rule = from_the_manual(&format!("SETUSER {name}")).replace(['\\', '\''], " ");
    let rule: Vec<_> = rule
        .split_whitespace()
        .skip_while(|word| *word != "ACL")
        .collect();
    redis.call(&rule);
    redis.call(&["SCRIPT", "FLUSH"]);
    redis.call(&["CONFIG", "RESETSTAT"]);
    let url = format!("unix://{name}:PASSWORD@{}", redis.socket());
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        work(&|format| Client::builder().url(&url).format(format).build().unwrap());
    }));

    assert_eq!(
        redis.call(&["ACL", "LOG"]).to_string(),
        "[]",
        "the {name} was denied something"
    );
    outcome.unwrap();
    let granted = rule.iter().filter_map(|word| word.strip_prefix('+'));
    let unused =
        granted.filter(|command| statistic(redis, &format!("cmdstat_{command}"), "calls") == 0);
    assert_eq!(
        unused.collect::<Vec<_>>(),
        [""; 0],
        "the {name} does not need these"
    );
}

/// Uses the commands that only rarer pushes need.
fn push_the_rest(client: &dyn Fn(Format) -> Client) {
    let outer = Batch::new("outer");
    let sidekiq = client(Format::Sidekiq);
    let id = outer.id().to_owned();
    let unserved = NUMBER.with(0).queue("unserved");
    sidekiq.push_batch(outer, [unserved.clone()]).unwrap();
    sidekiq
        .push_batch(Batch::new("empty").inside(&id).on_complete(unserved), [])
        .unwrap();
    assert_eq!(sidekiq.batch(&id).unwrap().unwrap().pending, 2);
    assert_eq!(sidekiq.batch_results(&id).unwrap(), []);
    let debounced = NUMBER.unique(Unique::debounce(3600 * SECOND)).keep(SECOND);
    for _ in 0..2 {
        let pushed = sidekiq.push(debounced.with(0)).unwrap();
        assert!(sidekiq.status(pushed.jid().unwrap()).unwrap().is_some());
    }
    client(Format::Resque)
        .push_all([NUMBER.with(0), NUMBER.with(1).delay(SECOND / 100)])
        .unwrap();
}

fn push_a_large_batch_beside_an_older_worker(redis: &Redis, client: &Client) {
    redis.call(&["ZADD", "stdq:leases", "4000000000", "older"]);
    let batch = Batch::new("large");
    let pending = format!("stdq:batch:{}:pending", batch.id());
    let members = (0..1001).map(|number| NUMBER.with(number).queue("unserved"));
    client.push_batch(batch, members).unwrap();
    assert!(redis.number(&["TTL", &pending]) > 0);
}

#[test]
fn the_manuals_acls_allow_everything_and_no_more() {
    let redis = Redis::start();
    as_user(&redis, "producer", |client| {
        life::push(&client(Format::Sidekiq));
        push_the_rest(client);
        assert!(client(Format::Sidekiq).status("kept").unwrap().is_some());
        push_a_large_batch_beside_an_older_worker(&redis, &client(Format::Sidekiq));
    });
    redis.call(&["FLUSHALL"]);
    as_user(&redis, "worker", |client| {
        life::push(&client(Format::Sidekiq));
        life::work(&redis, client(Format::Sidekiq), || {});
        push_the_rest(client);
        push_a_large_batch_beside_an_older_worker(&redis, &client(Format::Sidekiq));
        let runs = Runs::default();
        let yearly = Schedule::new("yearly", "@yearly", NUMBER.with(0)).unwrap();
        let worker = runs.worker(client(Format::Resque)).0.cron([yearly]);
        let worker = worker.unwrap().start().unwrap();
        runs.await_count(2);
        wait_until("the schedule is published", || {
            !redis.keys("*stdq:schedules").is_empty()
        });
        redis.call(&[
            "LPUSH",
            &format!("resque:stdq:{}-signals", worker.id()),
            "TERM",
        ]);
        worker.wait().unwrap();
        runs.worker(client(Format::Resque))
            .0
            .until_empty(true)
            .start()
            .unwrap()
            .wait()
            .unwrap();
    });
}

/// A certificate for `name` that is its own authority.
fn certify(folder: &Folder, name: &str) -> [String; 2] {
    let [certificate, key] = ["crt", "key"].map(|ending| folder.file(&format!("{name}.{ending}")));
    let mut openssl = Command::new("openssl");
    openssl.args([
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]);
    Finished::run(openssl.args([
        "-subj",
        &format!("/CN={name}"),
        "-out",
        &certificate,
        "-keyout",
        &key,
    ]))
    .success();
    [certificate, key]
}

#[test]
fn the_manuals_stunnel_recipe_carries_jobs_and_checks_the_certificate() {
    let folder = Folder::new();
    let [certificate, key] = certify(&folder, "redis.example.com");
    let port = free_port().to_string();
    let tls = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
    ];
    let redis = Redis::start_with(&[&tls[..], &["--tls-auth-clients", "no"]].concat());
    let tunnel = |name: &str, authority: &str| {
        let socket = folder.file(name);
        let config = from_the_manual("[redis]")
            .replace("/run/stunnel/redis.sock", &socket)
            .replace("redis.example.com:6380", &format!("127.0.0.1:{port}"))
            .replace(
                "checkHost = redis.example.com",
                &format!("checkHost = {name}"),
            )
            .replace("/etc/ssl/certs/ca-certificates.crt", authority);
        let stunnel =
            Program::start(Command::new("stunnel").arg(folder.write("stunnel.conf", config)));
        wait_until("stunnel to listen", || UnixStream::connect(&socket).is_ok());
        (stunnel, Client::new(&format!("unix://{socket}")).unwrap())
    };

    let [stranger, _] = certify(&folder, "stranger");
    for (name, authority) in [
        ("other.example.com", &certificate),
        ("redis.example.com", &stranger),
    ] {
        let (stunnel, client) = tunnel(name, authority);
        assert!(client.push(NUMBER.with(0)).is_err());
        stunnel.err.await_text("certificate verify failed", 1);
        std::fs::remove_file(folder.file(name)).unwrap();
    }
    let (_stunnel, client) = tunnel("redis.example.com", &certificate);
    life::push(&client);
    life::work(&redis, client, || {});
}

/// Stands in for a TLS crate's stream: it changes every byte, and reads ahead into its own buffer.
struct Scrambled(BufReader<TcpStream>);

impl Read for Scrambled {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(bytes)?;
        for byte in &mut bytes[..count] {
            *byte = !*byte;
        }
        Ok(count)
    }
}

impl Write for Scrambled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .get_mut()
            .write(&Vec::from_iter(bytes.iter().map(|byte| !byte)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_connector_carries_every_connection_of_a_rediss_url() {
    let redis = Redis::start();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = redis.socket();
    let url = format!("rediss://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (outer, inner) in listener
            .incoming()
            .flatten()
            .map_while(|outer| Some((outer, UnixStream::connect(&socket).ok()?)))
        {
            let [mut from, mut to] =
                [(); 2].map(|()| Scrambled(BufReader::new(outer.try_clone().unwrap())));
            let replies = inner.try_clone().unwrap();
            thread::spawn(move || io::copy(&mut from, &mut &inner));
            thread::spawn(move || io::copy(&mut &replies, &mut to));
        }
    });
    assert!(
        Client::new(&url)
            .unwrap_err()
            .to_string()
            .contains("stunnel")
    );

    let refusing = Client::builder()
        .url(&url)
        .connector(|_, host| Err::<Scrambled, _>(io::Error::other(host)));
    assert!(
        refusing
            .build()
            .unwrap()
            .push(NUMBER.with(0))
            .unwrap_err()
            .to_string()
            .ends_with(": 127.0.0.1")
    );
    let client = Client::builder()
        .url(url)
        .connector(|socket, _| Ok(Scrambled(BufReader::new(socket))));
    let client = client.build().unwrap();
    life::push(&client);
    life::work(&redis, client, || {});
}
