//! A Redis of a test's own, and a way to look into it that shares no code with stdq's client.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use stdq::admin::Admin;
use stdq::json::{ToJson, Value};
use stdq::{Client, Handlers, Worker};

use super::{Folder, PATIENCE, Program, Transcript, free_port, wait_for, wait_until};

/// `STDQ_TEST_SERVER` names the program, which is `redis-server` unless set.
pub struct Redis {
    server: Option<Program>,
    options: Vec<String>,
    clock_file: Option<String>,
    /// 0 unless it listens on TCP as well as on its socket.
    pub port: u16,
    pub folder: Folder,
}

impl Redis {
    /// On a private socket.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(options: &[&str]) -> Self {
        Self::launch(0, options).expect("the server did not start")
    }

    /// Its clock is off by the seconds that this file says at the time, such as `-60`.
    pub fn start_with_clock(file: &str) -> Self {
        let mut redis = Self::start();
        redis.clock_file = Some(file.to_owned());
        redis.restart();
        redis
    }

    /// Also on a loopback port, which its URL then names.
    pub fn start_on_tcp(options: &[&str]) -> Self {
        wait_for("a free port", || Self::launch(free_port(), options))
    }

    fn launch(port: u16, options: &[&str]) -> Option<Self> {
        let options = options.iter().map(ToString::to_string).collect();
        let mut redis = Self {
            server: None,
            options,
            clock_file: None,
            port,
            folder: Folder::new(),
        };
        redis.try_restart().then_some(redis)
    }

    /// Kills it with SIGKILL.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Starts it again, in the same place and with whatever it saved.
    pub fn restart(&mut self) {
        wait_until("the server to restart", || self.try_restart());
    }

    /// The same, but false if the server refuses to start.
    pub fn try_restart(&mut self) -> bool {
        self.kill();
        let mut command =
            Command::new(std::env::var("STDQ_TEST_SERVER").unwrap_or("redis-server".into()));
        command.current_dir(self.folder.path()).args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--loglevel",
            "warning",
        ]);
        command
            .args([
                "--port",
                &self.port.to_string(),
                "--unixsocket",
                &self.socket(),
            ])
            .args(&self.options);
        if let Some(file) = &self.clock_file {
            command.envs([
                // The C library comes before jemalloc, whose start would ask for the time too early.
                (
                    "LD_PRELOAD",
                    "/usr/$LIB/faketime/libfaketimeMT.so.1 libc.so.6",
                ),
                ("FAKETIME_TIMESTAMP_FILE", file),
                ("FAKETIME_NO_CACHE", "1"),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ]);
        }
        let mut server = Program::start(&mut command);
        let is_up = || {
            Connection::open(&self.socket())
                .and_then(|mut connection| connection.try_call(&["PING"]))
        };
        wait_until("the server to start", || {
            server.has_exited() || is_up().is_ok_and(|reply| !reply.to_string().contains("LOADING"))
        });
        self.server = (!server.has_exited()).then_some(server);
        self.server.is_some()
    }

    pub fn signal(&self, name: &str) {
        self.server.as_ref().unwrap().signal(name);
    }

    pub fn socket(&self) -> String {
        self.folder.file("redis.sock")
    }

    pub fn url(&self) -> String {
        if self.port == 0 {
            format!("unix://{}", self.socket())
        } else {
            format!("redis://127.0.0.1:{}", self.port)
        }
    }

    pub fn client(&self) -> Client {
        Client::new(&self.url()).unwrap()
    }

    /// A worker that has yet to be started, and its log.
    pub fn worker<S>(&self, handlers: Handlers<S>) -> (Worker, Transcript) {
        let log = Transcript::default();
        (
            Worker::new(self.client(), handlers).log_to(log.clone()),
            log,
        )
    }

    /// Runs a worker until nothing is left to do, and returns its log.
    pub fn drain<S>(&self, handlers: Handlers<S>) -> String {
        self.drain_with(handlers, |worker| worker)
    }

    pub fn drain_with<S>(
        &self,
        handlers: Handlers<S>,
        settings: impl Fn(Worker) -> Worker,
    ) -> String {
        let (worker, log) = self.worker(handlers);
        let worker = settings(worker).until_empty(true).start().unwrap();
        log.await_text("stopped", 1);
        worker.wait().unwrap();
        log.text()
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.socket()).unwrap()
    }

    #[track_caller]
    pub fn call(&self, words: &[impl AsRef<[u8]>]) -> Value {
        self.connect().call(words)
    }

    /// A reply that is a number, or the text of one. Nil is 0.
    #[track_caller]
    pub fn number(&self, words: &[&str]) -> i64 {
        let reply = self.call(words);
        reply.as_str().map_or_else(
            || reply.to::<Option<i64>>().unwrap().unwrap_or(0),
            |text| text.parse().unwrap(),
        )
    }

    #[track_caller]
    pub fn texts(&self, words: &[&str]) -> Vec<String> {
        self.call(words).to().unwrap()
    }

    /// A list's items from the left, or a sorted set's members from the lowest.
    pub fn items(&self, key: &str) -> Vec<String> {
        match self.call(&["TYPE", key]).as_str() {
            Some("none") => Vec::new(),
            Some("list") => self.texts(&["LRANGE", key, "0", "-1"]),
            _ => self.texts(&["ZRANGE", key, "0", "-1"]),
        }
    }

    /// The same, parsed.
    pub fn jobs(&self, key: &str) -> Vec<Value> {
        self.items(key)
            .iter()
            .map(|text| text.parse().unwrap())
            .collect()
    }

    /// Waits until a list or a sorted set has exactly `count` jobs.
    #[track_caller]
    pub fn await_jobs(&self, key: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} jobs in {key}"), || {
            Some(self.jobs(key)).filter(|jobs| jobs.len() == count)
        })
    }

    pub fn admin(&self) -> Admin {
        Admin::new(self.client())
    }

    /// Waits until exactly `count` jobs wait for limits.
    #[track_caller]
    pub fn await_waiting(&self, count: u64) {
        wait_until(&format!("{count} jobs to wait for limits"), || {
            self.waiting() == count
        });
    }

    /// How many jobs wait for limits, in today's lines and in the first release's.
    pub fn waiting(&self) -> u64 {
        let script = "local count = 0 \
            for _, pattern in ipairs(ARGV) do for _, line in ipairs(redis.call('KEYS', pattern)) do \
            count = count + redis.call('ZCARD', line) end end return count";
        self.number(&["EVAL", script, "0", "stdq:line:*", "stdq:waiting:*"]) as u64
    }

    /// The keys that match a pattern, sorted.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys = self.texts(&["KEYS", pattern]);
        keys.sort();
        keys
    }

    /// stdq's own keys, but for those that are meant to last.
    pub fn leftovers(&self) -> Vec<String> {
        let mut keys = self.keys("stdq:*");
        keys.retain(|key| !["stdq:layout", "stdq:limits:declared"].contains(&&**key));
        keys.retain(|key| !key.starts_with("stdq:stat:"));
        keys
    }

    /// Until a key's deadline.
    pub fn seconds_left(&self, key: &str) -> i64 {
        let deadline = self.call(&["ZSCORE", "stdq:deadlines", key]);
        let deadline: f64 = deadline.as_str().unwrap().parse().unwrap();
        deadline as i64 - self.texts(&["TIME"])[0].parse::<i64>().unwrap()
    }

    /// Makes every job in a sorted set due now.
    pub fn make_due(&self, key: &str) {
        self.call(&["ZUNIONSTORE", key, "1", key, "WEIGHTS", "0"]);
    }
}

/// Replies come as JSON values, an error as `{"error": …}`. Bytes that are not UTF-8 come as an
/// array of numbers.
pub struct Connection(BufReader<UnixStream>);

impl Connection {
    pub fn open(socket: &str) -> io::Result<Self> {
        let stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    #[track_caller]
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Value {
        let reply = self.try_call(words).unwrap();
        assert!(reply["error"].is_null(), "{reply}");
        reply
    }

    pub fn try_call(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        let mut request = format!("*{}\r\n", words.len()).into_bytes();
        for word in words.iter().map(AsRef::as_ref) {
            request.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
        self.0.get_mut().write_all(&request)?;
        self.reply()
    }

    fn reply(&mut self) -> io::Result<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let (kind, rest) = line
            .trim_end()
            .split_at_checked(1)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(match (kind, rest.parse::<usize>()) {
            ("-", _) => stdq::json!({"error": rest}),
            ("+", _) => rest.to_json(),
            (":", _) => rest.parse().unwrap(),
            ("*", Ok(count)) => {
                Value::Array((0..count).map(|_| self.reply()).collect::<Result<_, _>>()?)
            }
            ("$", Ok(length)) => {
                let mut bytes = vec![0; length + 2];
                self.0.read_exact(&mut bytes)?;
                bytes.truncate(length);
                String::from_utf8(bytes).map_or_else(|odd| odd.as_bytes().to_json(), Value::String)
            }
            _ => Value::Null,
        })
    }
}
