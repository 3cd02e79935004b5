//! The dashboard and a worker's endpoints, through plain HTTP on loopback.

mod access;
mod browser;
mod changes;
mod classes;
mod driver;
mod embedded;
mod endpoints;
mod features;
mod guards;
mod incidents;
mod limits;
mod pages;
mod peers;
mod reading;
mod schedules;
mod stale;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::support::{PATIENCE, Program, Redis, stdq};

/// A program that serves HTTP, and is used as a browser would use it.
struct Site {
    program: Program,
    port: u16,
}

#[derive(Debug)]
struct Reply {
    status: u16,
    head: String,
    body: String,
}

impl Site {
    fn start(redis: &Redis, flags: &[&str]) -> Self {
        Self::of(
            stdq(redis, &["web", "--listen", "0"])
                .args(flags)
                .env_remove("STDQ_WEB_PASSWORD"),
        )
    }

    fn of(command: &mut Command) -> Self {
        let program = Program::start(command);
        program.out.await_text("at http://", 1);
        let log = program.out.text();
        let port = between(&log, "at http://127.0.0.1:", "/").parse().unwrap();
        Self { program, port }
    }

    fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    fn send(&self, bytes: impl AsRef<[u8]>) -> Reply {
        let mut socket = self.connect();
        socket.write_all(bytes.as_ref()).unwrap();
        Reply::read(socket)
    }

    /// Each of `headers` ends in CRLF.
    fn ask(&self, method: &str, link: &str, headers: &str, body: &str) -> Reply {
        let (path, port, length) = (link.trim_start_matches("./"), self.port, body.len());
        let host = if headers.contains("Host:") {
            String::new()
        } else {
            format!("Host: localhost:{port}\r\n")
        };
        self.send(format!(
            "{method} /{path} HTTP/1.1\r\n{host}{headers}Content-Length: {length}\r\n\r\n{body}"
        ))
    }

    fn get(&self, link: &str) -> Reply {
        self.ask("GET", link, "", "")
    }

    #[track_caller]
    fn page(&self, link: &str) -> Reply {
        let reply = self.get(link);
        assert_eq!(reply.status, 200, "{link}: {}", reply.body);
        reply
    }

    fn post(&self, link: &str, body: &str) -> Reply {
        self.ask(
            "POST",
            link,
            &format!("Origin: http://localhost:{}\r\n", self.port),
            body,
        )
    }

    /// Presses a page's first button with this label, and returns the page that it leads to.
    #[track_caller]
    fn press(&self, page: &Reply, label: &str, body: &str) -> Reply {
        let reply = self.post(&page.target("action", &format!(">{label}</button>")), body);
        assert_eq!(reply.status, 303, "{}", reply.body);
        self.page(between(&reply.head, "Location: ", "\r"))
    }

    #[track_caller]
    fn follow(&self, page: &Reply, label: &str) -> Reply {
        self.page(&page.target("href", &format!(">{label}</a>")))
    }
}

impl Reply {
    fn read(mut socket: TcpStream) -> Self {
        let mut text = String::new();
        socket.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect("a response");
        Self {
            status: head[9..12].parse().unwrap(),
            head: format!("{head}\r\n"),
            body: body.to_owned(),
        }
    }

    /// The last such attribute before the first `mark` below the menu.
    #[track_caller]
    fn target(&self, attribute: &str, mark: &str) -> String {
        let main = between(&self.body, "<main>", "</main>");
        let before = main
            .split_once(mark)
            .unwrap_or_else(|| panic!("no {mark} in {main}"))
            .0;
        between(
            &before[before.rfind(&format!(" {attribute}=")).unwrap()..],
            "\"",
            "\"",
        )
        .replace("&#38;", "&")
    }

    /// What it says below the menu, with one space in place of any markup.
    fn text(&self) -> String {
        let pieces = between(&self.body, "<main>", "</main>").split('<');
        let words = pieces.flat_map(|piece| {
            piece
                .split_once('>')
                .map_or(piece, |(_, text)| text)
                .split_whitespace()
        });
        let text = words.collect::<Vec<_>>().join(" ");
        "<>\"'&".chars().fold(text, |text, letter| {
            text.replace(&format!("&#{};", letter as u32), &letter.to_string())
        })
    }

    #[track_caller]
    fn says(&self, part: &str) -> &Self {
        assert!(
            self.text().contains(part),
            "no {part:?} in {:?}",
            self.text()
        );
        self
    }

    #[track_caller]
    fn never_says(&self, part: &str) -> &Self {
        assert!(!self.text().contains(part), "{part:?} in {:?}", self.text());
        self
    }
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text
        .split_once(start)
        .unwrap_or_else(|| panic!("no {start} in {text}"))
        .1;
    rest.split_once(end).unwrap().0
}

/// Adds a job that has failed, with the jid `j<number>`, to a sorted set.
fn add_failed(redis: &Redis, set: &str, class: &str, number: u32) {
    let job = stdq::json!({
        "class": class, "args": [format!("order-{number}.")], "queue": "mail", "jid": format!("j{number}"),
        "error_class": "Timeout", "error_message": "too slow", "retry_count": 2, "failed_at": 1_700_000_000
    });
    redis.call(&[
        "ZADD",
        set,
        &(4_000_000_000 + number).to_string(),
        &job.to_string(),
    ]);
}

/// Adds 120 such jobs, of two classes in turn.
fn add_even_and_odd(redis: &Redis, set: &str) {
    (0..120).for_each(|number| {
        add_failed(
            redis,
            set,
            ["EvenJob", "OddJob"][number as usize % 2],
            number,
        )
    });
}

fn now(redis: &Redis) -> i64 {
    redis.texts(&["TIME"])[0].parse().unwrap()
}

/// Writes a worker's heartbeat, so far ahead that it is not overdue before the test ends.
fn add_worker(redis: &Redis, host: &str, version: &str, queue: &str) {
    let info = stdq::json!({
        "hostname": host, "pid": 7, "version": version, "queues": [queue], "concurrency": 50
    });
    let beat = (now(redis) + 600).to_string();
    redis.call(&["SADD", "processes", host]);
    redis.call(&["HSET", host, "info", &info.to_string(), "beat", &beat]);
}

/// Has such a worker show a job that started so many seconds before a fixed time.
fn add_running(redis: &Redis, host: &str, jid: &str, age: i64) {
    let job = stdq::json!({"class": "SlowJob", "args": [], "jid": jid}).to_string();
    let work = stdq::json!({"queue": "mail", "payload": job, "run_at": 1_700_000_000 - age});
    redis.call(&["HSET", &format!("{host}:work"), jid, &work.to_string()]);
}
