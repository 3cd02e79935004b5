//! What the server refuses.

use std::io::{Read, Write};

use super::{Reply, Site, add_failed};
use crate::support::{Finished, Redis, stdq, wait_until};

const DELETE: &str = "dead?do=Delete&at=dead&on=j1";

#[test]
fn an_address_off_loopback_needs_a_password() {
    let redis = Redis::start();
    let blank = redis.folder.write("blank", "\n");
    for (flags, cause) in [
        (&["web", "--listen", "0.0.0.0:0"][..], "needs a password"),
        (&["web", "--listen", "[::]:0"], "needs a password"),
        (
            &["work", "--job", "A=true", "--metrics", "0.0.0.0:0"],
            "needs a password",
        ),
        (
            &["web", "--listen", "0", "--password-file", &blank],
            "one line",
        ),
        (
            &["web", "--listen", "0", "--password-file", "missing"],
            "cannot read missing",
        ),
        (&["web", "--listen", "everywhere"], "expected a port"),
    ] {
        let complaint =
            Finished::run(stdq(&redis, flags).env_remove("STDQ_WEB_PASSWORD")).complaint(2);
        assert!(complaint.contains(cause), "{complaint}");
    }
    let site = Site::start(&redis, &[]);
    assert!(
        Finished::run(&mut stdq(&redis, &["web", "-l", &site.port.to_string()]))
            .complaint(1)
            .contains("cannot listen")
    );
}

#[test]
fn a_password_guards_all_but_the_health_check() {
    let redis = Redis::start();
    let from_file = Site::start(
        &redis,
        &[
            "--password-file",
            &redis.folder.write("secret", "\u{feff}pä:ss\r\n\r\n"),
        ],
    );
    let from_env = Site::of(stdq(&redis, &["web", "-l", "0"]).env("STDQ_WEB_PASSWORD", "pä:ss"));
    for site in [from_file, from_env] {
        let status = |link, given: &str| {
            site.ask("GET", link, &format!("Authorization: {given}\r\n"), "")
                .status
        };
        // me:pä:ss and :pä:ss
        assert_eq!(
            [
                status("", "Basic bWU6cMOkOnNz"),
                status("metrics", "basic OnDDpDpzcw==")
            ],
            [200, 200]
        );
        // me:pä:s, me:pä:sspä:ss, me: and pä:ss
        for wrong in [
            "Basic bWU6cMOkOnM=",
            "Basic bWU6cMOkOnNzcMOkOnNz",
            "Basic bWU6",
            "Basic cMOkOnNz",
            "Basic é",
            "",
        ] {
            assert_eq!(status("", wrong), 401, "{wrong}");
        }
        assert_eq!(
            ["metrics", "style.css", "healthz/../", "healthz"].map(|link| site.get(link).status),
            [401, 401, 401, 200]
        );
        assert!(
            site.post(DELETE, "")
                .head
                .contains("WWW-Authenticate: Basic")
        );
        assert!(!site.program.out.text().contains("pä:ss"));
    }
}

#[test]
fn only_its_own_host_names_are_answered() {
    let redis = Redis::start();
    let site = Site::start(&redis, &["--allow-host", "jobs.example"]);
    let status = |host: &str| site.ask("GET", "", &format!("Host: {host}\r\n"), "").status;
    for host in [
        "localhost",
        "127.0.0.1:80",
        "[::1]",
        "[::1]:8080",
        "Jobs.Example:443",
    ] {
        assert_eq!(status(host), 200, "{host}");
    }
    for host in [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "a.jobs.example",
        "localhost:1@x",
        "",
    ] {
        assert_eq!(status(host), 403, "{host}");
    }
    assert_eq!(site.send("GET / HTTP/1.0\r\n\r\n").status, 403);
}

#[test]
fn a_change_must_be_a_post_from_its_own_page() {
    let redis = Redis::start();
    add_failed(&redis, "dead", "MailJob", 1);
    let site = Site::start(&redis, &["--allow-host", "jobs.example"]);
    let own = format!("Origin: http://localhost:{}\r\n", site.port);
    for headers in [
        "",
        "Origin: null\r\n",
        "Origin: http://other.example\r\n",
        "Origin: http://localhost:1\r\n",
        "Origin: http://other.example\r\nSec-Fetch-Site: same-origin\r\n",
        "Origin: https://jobs.example\r\nSec-Fetch-Site: same-site\r\n",
        &format!("{own}Sec-Fetch-Site: cross-site\r\n"),
    ] {
        assert_eq!(
            site.ask("POST", DELETE, headers, "").status,
            403,
            "{headers}"
        );
    }
    assert_eq!(
        ["GET", "HEAD", "DELETE"].map(|method| site.ask(method, DELETE, &own, "").status),
        [200, 200, 405]
    );
    assert_eq!(redis.items("dead").len(), 1);

    let through_a_proxy = "Origin: https://jobs.example\r\nSec-Fetch-Site: same-origin\r\n";
    assert_eq!(site.ask("POST", DELETE, through_a_proxy, "").status, 303);
    assert_eq!(redis.items("dead").len(), 0);
}

#[test]
fn read_only_shows_no_button_and_takes_no_change() {
    let redis = Redis::start();
    add_failed(&redis, "dead", "MailJob", 1);
    let site = Site::start(&redis, &["--read-only"]);
    for page in ["dead", "dead?ask=Delete", "job?id=j1"] {
        assert!(
            !site
                .page(page)
                .says("MailJob")
                .body
                .contains("method=\"post\"")
        );
    }
    assert_eq!(
        (site.post(DELETE, "").status, redis.items("dead").len()),
        (403, 1)
    );
}

#[test]
fn every_response_has_the_policy_and_head_has_no_body() {
    let redis = Redis::start();
    let site = Site::start(&redis, &[]);
    for reply in [
        site.get(""),
        site.get("icon.svg"),
        site.get("nothing"),
        site.send("hello"),
    ] {
        assert!(
            reply
                .head
                .contains("Content-Security-Policy: default-src 'none'; style-src 'self';")
        );
        assert!(
            reply
                .head
                .contains(&format!("Content-Length: {}\r\n", reply.body.len()))
        );
    }
    assert_eq!(site.ask("HEAD", "", "", "").body, "");
}

#[test]
fn a_request_that_is_unclear_or_too_large_is_refused() {
    let redis = Redis::start();
    let site = Site::start(&redis, &[]);
    let with = |headers: &str| format!("POST / HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n");
    for (request, status) in [
        ("\u{16}\u{3}\u{1}".to_owned(), 400),
        ("GET /\r\n\r\n".to_owned(), 400),
        ("GET healthz HTTP/1.1\r\n\r\n".to_owned(), 400),
        (with("Host: localhost"), 400),
        (with("Content-Length : 0"), 400),
        (with("Content-Length: +0"), 400),
        (with("A: b\nContent-Length: 0"), 400),
        (with("Transfer-Encoding: chunked"), 411),
        (with("Content-Length: 65537"), 413),
        (with("Content-Length: 99999999999999999999999"), 413),
        (with(&format!("Cookie: {}", "a".repeat(1 << 20))), 431),
    ] {
        assert_eq!(site.send(&request).status, status, "{request:.80}");
    }
    site.page("");
}

#[test]
fn slow_clients_hold_up_nobody_and_are_cut_off() {
    let redis = Redis::start();
    let site = Site::start(&redis, &[]);
    let mut stalled: Vec<_> = (0..100).map(|_| site.connect()).collect();
    stalled
        .iter_mut()
        .for_each(|socket| _ = socket.write_all(b"GET / HTTP/1.1\r\nHost: "));

    let mut in_pieces = site.connect();
    in_pieces.set_nodelay(true).unwrap();
    b"GET /healthz HTTP/1.1\r\n\r\n"
        .chunks(1)
        .for_each(|byte| in_pieces.write_all(byte).unwrap());
    assert_eq!(Reply::read(in_pieces).status, 200);

    let mut dripping = site.connect();
    wait_until("a request that never ends to be cut off", || {
        dripping.write_all(b"G").is_err()
    });
    for mut socket in stalled {
        let end = socket.read(&mut [0]).map_err(|cause| cause.kind());
        assert!(
            matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)),
            "{end:?}"
        );
    }
}

#[test]
fn only_so_many_requests_are_worked_on_at_once() {
    let redis = Redis::start();
    let site = Site::start(&redis, &["--redis-timeout", "60"]);
    redis.signal("STOP");
    let mut held: Vec<_> = (0..16).map(|_| site.connect()).collect();
    held.iter_mut()
        .for_each(|socket| socket.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap());
    assert_eq!(site.get("style.css").status, 503);
    redis.signal("CONT");
    assert!(
        held.into_iter()
            .all(|socket| Reply::read(socket).status == 200)
    );
    wait_until("room", || site.get("style.css").status == 200);
}

#[test]
fn an_empty_password_is_refused_rather_than_taken_for_none() {
    let redis = Redis::start();
    let error = Finished::run(stdq(&redis, &["web", "--listen", "0"]).env("STDQ_WEB_PASSWORD", ""))
        .complaint(2);
    assert!(error.contains("is empty"), "{error}");
}

#[test]
fn a_groups_password_file_beats_the_environment() {
    let redis = Redis::start();
    redis.folder.write(
        "stdq.json",
        r#"{"groups": {"a": {"web_password_file": "missing"}}}"#,
    );
    let mut work = stdq(
        &redis,
        &["work", "--group", "a", "--job", "A=true", "--metrics", "0"],
    );
    let error = Finished::run(work.env("STDQ_WEB_PASSWORD", "other")).complaint(2);
    assert!(error.contains("cannot read missing"), "{error}");
}

#[test]
fn wrong_passwords_are_looked_at_only_so_fast() {
    let redis = Redis::start();
    let site = Site::of(stdq(&redis, &["web", "-l", "0"]).env("STDQ_WEB_PASSWORD", "pä:ss"));
    let mut guesses: Vec<_> = (0..40).map(|_| site.connect()).collect();
    for socket in &mut guesses {
        let guess = b"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic bWU6\r\n\r\n";
        socket.write_all(guess).unwrap();
    }
    assert_eq!(site.get("healthz").status, 200);
    let statuses = guesses.into_iter().map(|socket| Reply::read(socket).status);
    let (looked_at, put_off): (Vec<_>, Vec<_>) = statuses.partition(|status| *status == 401);
    assert!((5..=10).contains(&looked_at.len()), "{looked_at:?}");
    assert!(put_off.iter().all(|status| *status == 429));
    let right = "Authorization: Basic bWU6cMOkOnNz\r\n";
    assert_eq!(site.ask("GET", "", right, "").status, 200);
}

#[test]
fn a_changed_password_file_counts_at_once() {
    let redis = Redis::start();
    let file = redis.folder.write("secret", "old");
    let site = Site::start(&redis, &["--password-file", &file]);
    // :old and :new
    let statuses = || {
        ["Om9sZA==", "Om5ldw=="].map(|login| {
            let header = format!("Authorization: Basic {login}\r\n");
            site.ask("GET", "", &header, "").status
        })
    };
    assert_eq!(statuses(), [200, 401]);
    redis.folder.write("secret", "new");
    assert_eq!(statuses(), [401, 200]);
    redis.folder.write("secret", "");
    assert_eq!(statuses(), [401, 401]);
}
