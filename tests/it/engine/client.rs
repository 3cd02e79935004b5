//! Pushing.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use stdq::json::Value;
use stdq::{Client, ErrorKind, Job, Pushed, Request, Unique, json};

use crate::support::{Finished, PROBE, Probe, Redis, example, free_port};

stdq::json_struct! { struct Invoice { order: u64, r#type: Option<String> } }

const MAIL: Job<Invoice> = Job::new("Billing::MailJob")
    .queue("mail")
    .retries(5)
    .tags(&["money"]);

#[test]
fn a_push_writes_the_jobs_defaults_under_the_calls_overrides() {
    let redis = Redis::start();
    let request = MAIL
        .with(Invoice {
            order: 7,
            r#type: None,
        })
        .retries(2)
        .field("tenant", "acme");
    let pushed = redis.client().push(request).unwrap();

    let mut job = redis.jobs("queue:mail")[0].as_object().unwrap().clone();
    assert_eq!(job.remove("jid"), Some(json!(pushed.jid())));
    assert_eq!(job.remove("created_at"), job.remove("enqueued_at"));
    let expected = json!({
        "class": "Billing::MailJob", "args": [{"order": 7, "type": null}], "queue": "mail",
        "retry": 2, "tags": ["money"], "tenant": "acme"
    });
    assert_eq!(Value::Object(job), expected);
    assert_eq!(redis.texts(&["SMEMBERS", "queues"]), ["mail"]);
}

#[test]
fn a_time_in_the_future_schedules_and_one_in_the_past_queues() {
    let redis = Redis::start();
    let at = |seconds| Request::new("Job", ()).at(UNIX_EPOCH + Duration::from_secs(seconds));
    redis.client().push_all([at(4_000_000_000), at(1)]).unwrap();
    assert_eq!(
        redis.texts(&["ZRANGE", "schedule", "0", "-1", "WITHSCORES"])[1],
        "4000000000"
    );
    assert!(redis.jobs("schedule")[0]["enqueued_at"].is_null());
    assert_eq!(redis.jobs("queue:default").len(), 1);
}

#[test]
fn a_bulk_push_keeps_its_order_across_queues_and_calls() {
    let redis = Redis::start();
    let requests = (0..9000).map(|number| {
        Request::new("Job", number).queue(if number % 3000 == 7 { "b" } else { "a" })
    });
    let pushed = redis.client().push_all(requests).unwrap();
    let jobs = [redis.jobs("queue:a"), redis.jobs("queue:b")];
    assert_eq!(jobs.each_ref().map(Vec::len), [8997, 3]);
    for queue in jobs {
        let numbers: Vec<usize> = queue
            .iter()
            .rev()
            .map(|job| job["args"][0].to().unwrap())
            .collect();
        assert!(numbers.is_sorted());
        assert!(
            queue
                .iter()
                .rev()
                .zip(numbers)
                .all(|(job, number)| job["jid"].as_str() == pushed[number].jid())
        );
    }
}

#[test]
fn middleware_can_edit_or_stop_a_push() {
    let redis = Redis::start();
    let client = Client::builder()
        .url(redis.url())
        .middleware(|request| (request.args()[0] != json!("spam")).then_some(request))
        .middleware(|request| Some(request.queue("edited")));
    let pushed = client
        .build()
        .unwrap()
        .push_all(["spam", "ham"].map(|name| PROBE.with(name.into())))
        .unwrap();
    assert!(matches!(
        pushed[..],
        [Pushed::Stopped, Pushed::Accepted { .. }]
    ));
    assert_eq!(redis.jobs("queue:edited").len(), 1);
}

#[test]
fn a_namespace_is_in_front_of_every_key() {
    let (redis, probe) = (Redis::start(), Probe::default());
    let client = Client::builder()
        .url(redis.url())
        .namespace("shop")
        .build()
        .unwrap();
    client
        .push_all(["fine", "bad!"].map(|name| PROBE.with(name.into())))
        .unwrap();
    let worker = stdq::Worker::new(client, probe.handlers(&PROBE)).log_to(std::io::sink());
    worker.until_empty(true).start().unwrap().wait().unwrap();
    assert_eq!(redis.jobs("shop:retry").len(), 1);
    assert_eq!(redis.keys("shop:*"), redis.keys("*"));
}

#[test]
fn a_url_gives_the_user_the_password_and_the_database() {
    let redis = Redis::start_on_tcp(&["--user", "app", "on", ">p@ss/word", "~*", "+@all"]);
    let url = format!("redis://app:p%40ss%2Fword@localhost:{}/3", redis.port);
    Client::new(&url)
        .unwrap()
        .push(Request::new("Job", ()))
        .unwrap();
    let mut connection = redis.connect();
    connection.call(&["SELECT", "3"]);
    assert_eq!(connection.call(&["LLEN", "queue:default"]), json!(1));
}

#[test]
fn a_refused_push_says_why_and_what_is_certain() {
    let redis = Redis::start();
    redis.call(&["SET", "queue:broken", "text"]);
    let job = || Request::new("Job", ());
    let down = Client::new(&format!("redis://:s3cret@127.0.0.1:{}", free_port())).unwrap();
    for (error, kind, cause) in [
        (
            redis.client().push(Request::new("", ())),
            ErrorKind::Invalid,
            "class",
        ),
        (
            redis.client().push(job().queue("a\nb")),
            ErrorKind::Invalid,
            "queue",
        ),
        (
            redis.client().push(job().field("args", 1)),
            ErrorKind::Invalid,
            "fields",
        ),
        (
            redis.client().push(job().queue("broken")),
            ErrorKind::Refused,
            "WRONGTYPE",
        ),
        (down.push(job()), ErrorKind::Unavailable, "refused"),
    ] {
        let error = error.unwrap_err();
        assert!(
            error.kind() == kind && error.to_string().contains(cause),
            "{error:?}"
        );
        assert!(!format!("{error:?} {down:?}").contains("s3cret"));
    }
}

#[test]
fn a_push_survives_a_restart_that_closed_its_connection_and_forgot_its_script() {
    let mut redis = Redis::start();
    let client = redis.client();
    client.push(Request::new("Job", 1)).unwrap();
    redis.restart();
    client.push(Request::new("Job", 2)).unwrap();
    assert_eq!(redis.jobs("queue:default").len(), 1);
}

#[test]
fn a_client_from_the_environment_reaches_the_same_queues_as_the_command_line() {
    let redis = Redis::start();
    let run = |args: &[&str]| {
        let variables = [("STDQ_FORMAT", "resque"), ("STDQ_NAMESPACE", "app")];
        Finished::run(example("jobs", &redis, args).envs(variables)).success()
    };
    run(&["push", "RelayJob"]);
    assert!(run(&["work", "--until-empty"]).contains("echo []"));
}

#[test]
fn a_connectors_panic_is_an_error_that_names_it() {
    let redis = Redis::start_on_tcp(&[]);
    let client = Client::builder()
        .url(redis.url())
        .connector(|_, host| -> io::Result<TcpStream> { panic!("no key for {host}") });
    let pushed = client.build().unwrap().push(Request::new("Job", ()));
    let error = pushed.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    let cause = "the connector panicked: no key for 127.0.0.1";
    assert!(error.to_string().contains(cause), "{error}");
}

/// Panics in place of one read, once it is armed.
struct Tripwire {
    socket: TcpStream,
    armed: Arc<AtomicBool>,
}

impl Read for Tripwire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        assert!(!self.armed.swap(false, Ordering::SeqCst), "tripped");
        self.socket.read(buffer)
    }
}

impl Write for Tripwire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_reply_that_a_panic_left_unread_answers_no_later_request() {
    let redis = Redis::start_on_tcp(&[]);
    let armed = Arc::new(AtomicBool::new(false));
    let flag = armed.clone();
    let client = Client::builder()
        .url(redis.url())
        .connector(move |socket, _| {
            let armed = flag.clone();
            Ok(Tripwire { socket, armed })
        })
        .build()
        .unwrap();
    let unique = Unique::until_done(Duration::from_secs(600));
    let push = |number: u32| client.push(Request::new("Job", number).unique(unique));
    push(1).unwrap();

    // The pause keeps the reply from arriving before the next request looks for one.
    redis.call(&["CLIENT", "PAUSE", "500", "WRITE"]);
    armed.store(true, Ordering::SeqCst);
    thread::scope(|scope| assert!(scope.spawn(|| push(1)).join().is_err()));
    assert!(!push(2).unwrap().is_duplicate());
}

#[test]
fn only_a_push_that_needs_the_time_asks_for_it_and_only_once() {
    let redis = Redis::start();
    let client = redis.client();
    let statistics = || redis.call(&["INFO", "commandstats"]).to_string();
    client.push(Request::new("Job", ())).unwrap();
    assert!(!statistics().contains("cmdstat_time"));
    for _ in 0..3 {
        let later = Request::new("Job", ()).delay(Duration::from_secs(60));
        client.push(later).unwrap();
    }
    assert!(statistics().contains("cmdstat_time:calls=1,"));
}

fn unique_job(args: &str) -> Request {
    let args: Vec<Value> = json::parse(args).unwrap();
    Request::new("Job", args).unique(Unique::until_done(Duration::from_secs(600)))
}

#[test]
fn equal_values_are_one_unique_job() {
    let redis = Redis::start();
    let client = redis.client();
    let groups: &[&[&str]] = &[
        &[
            r#"[{"a":1,"b":{"c":2,"d":3}}]"#,
            r#"[{"b":{"d":3,"c":2},"a":0,"\u0061":1}]"#,
        ],
        &["[1]", "[1.0]", "[1e0]", "[10E-1]", "[0.001e+3]"],
        &["[-1]", "[-1.00]"],
        &["[0]", "[-0]", "[0.0e9]"],
        &["[100]", "[1e2]"],
        &["[0.05]", "[5e-2]"],
        &["[1e400]", "[10e399]"],
        &["[9007199254740992]"],
        &["[9007199254740993]", "[9007199254740993.0]"],
        &[r#"["1"]"#],
        &["[1,2]"],
        &["[2,1]"],
    ];
    for group in groups {
        let pushed = client.push_all(group.iter().map(|args| unique_job(args)));
        let pushed = pushed.unwrap();
        assert!(!pushed[0].is_duplicate(), "{group:?}");
        assert!(pushed[1..].iter().all(Pushed::is_duplicate), "{group:?}");
    }
    assert_eq!(redis.jobs("queue:default").len(), groups.len());
}

#[test]
fn a_request_is_the_same_job_after_a_trip_through_json() {
    const HOUR: Duration = Duration::from_secs(3600);
    let redis = Redis::start();
    let client = redis.client();
    let batch = stdq::Batch::new("all");
    let id = batch.id().to_owned();
    client.push_batch(batch, [Request::new("Job", ())]).unwrap();
    let request = Request::new("Job", (7, "seven".to_owned()))
        .queue("mail")
        .retries(2)
        .field("tenant", "acme")
        .delay(HOUR)
        .expires_in(HOUR)
        .unique(Unique::until_started(HOUR).by("1"))
        .batch(&id)
        .active_job();
    let row = json!(request);
    let read = || row.to::<Request>().unwrap();
    assert_eq!(json!(read()), row);

    assert_eq!(client.push(read()).unwrap().jid(), row["jid"].as_str());
    assert!(client.push(request).unwrap().is_duplicate());
    let [job] = redis.jobs("schedule").try_into().unwrap();
    let fields = ["wrapped", "queue", "retry", "tenant", "stdq_batch"].map(|name| &job[name]);
    assert_eq!(json!(fields), json!(["Job", "mail", 2, "acme", id]));
    let time = |name: &str| job[name].to::<f64>().unwrap();
    assert_eq!(
        (time("stdq_expires_at") - time("created_at")).round(),
        7200.0
    );

    let slip = json!({"class": "Job", "stdq": {"inn": 5}}).to::<Request>();
    let error = slip.unwrap_err().to_string();
    assert!(error.starts_with("stdq: expected in or "), "{error}");
}
