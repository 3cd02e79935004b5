//! A proxy in front of Redis that spoils the round trips that a test picks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use stdq::Client;

use crate::support::{Folder, Redis, wait_until};

/// How long a delayed or late request is kept.
const LAG: Duration = Duration::from_millis(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection is cut, and Redis never sees the request.
    CutBefore,
    /// Redis acts, and the connection is cut in place of the reply.
    CutAfter,
    TruncateRequest,
    TruncateReply,
    /// The request is slow, and nothing else goes wrong.
    Delay,
    /// The connection is cut, and the request reaches Redis after the client has moved on.
    Late,
    /// Redis acts, and the connection stays open but never answers again.
    BlackHole,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::CutBefore,
        Self::CutAfter,
        Self::TruncateRequest,
        Self::TruncateReply,
        Self::Delay,
        Self::Late,
        Self::BlackHole,
    ];
}

/// Sees each request as it is on the wire.
type Rule = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

/// What has passed through a proxy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub largest_request: usize,
    pub largest_reply: usize,
    /// The most scripts that awaited their replies at once. A connection that waits for tracking
    /// notices is a worker's own, and does not count.
    pub most_calls: usize,
    calls: usize,
}

/// One connection's part in the traffic.
#[derive(Default)]
struct Exchange {
    is_tracking: bool,
    is_counted: bool,
    reply_bytes: usize,
}

impl Traffic {
    fn note_request(&mut self, exchange: &mut Exchange, request: &[u8]) {
        let head = String::from_utf8_lossy(&request[..request.len().min(40)]);
        self.largest_request = self.largest_request.max(request.len());
        exchange.reply_bytes = 0;
        exchange.is_tracking |= head.contains("TRACKING");
        if head.contains("EVALSHA") && !exchange.is_tracking && !exchange.is_counted {
            exchange.is_counted = true;
            self.calls += 1;
            self.most_calls = self.most_calls.max(self.calls);
        }
    }

    fn note_reply(&mut self, exchange: &mut Exchange, bytes: usize) {
        exchange.reply_bytes += bytes;
        self.largest_reply = self.largest_reply.max(exchange.reply_bytes);
        self.calls -= usize::from(exchange.is_counted);
        exchange.is_counted = false;
    }
}

/// One client's connection.
#[derive(Default)]
struct Link {
    /// It has one fault at most that lasts.
    fault: OnceLock<Fault>,
    exchange: Mutex<Exchange>,
}

pub struct Proxy {
    shared: Arc<Shared>,
    folder: Folder,
}

struct Shared {
    upstream: Mutex<String>,
    rule: Mutex<Rule>,
    clients: Mutex<Vec<Weak<UnixStream>>>,
    late: AtomicUsize,
    lag: Mutex<Duration>,
    traffic: Mutex<Traffic>,
}

impl Proxy {
    pub fn before(redis: &Redis) -> Self {
        let shared = Arc::new(Shared {
            upstream: redis.socket().into(),
            rule: Mutex::new(Box::new(|_| None)),
            clients: Mutex::default(),
            late: 0.into(),
            lag: Mutex::default(),
            traffic: Mutex::default(),
        });
        let folder = Folder::new();
        let weak = Arc::downgrade(&shared);
        let listener = UnixListener::bind(folder.file("proxy.sock")).unwrap();
        thread::spawn(move || {
            while let (Ok((client, _)), Some(shared)) = (listener.accept(), weak.upgrade()) {
                thread::spawn(move || shared.serve(Arc::new(client)));
            }
        });
        Self { shared, folder }
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.folder.file("proxy.sock"))
    }

    pub fn client(&self, timeout: Duration) -> Client {
        Client::builder()
            .url(self.url())
            .timeout(timeout)
            .build()
            .unwrap()
    }

    pub fn set_rule(&self, rule: impl FnMut(&str) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// Keeps every request this long.
    pub fn set_lag(&self, lag: Duration) {
        *self.shared.lag.lock().unwrap() = lag;
    }

    pub fn traffic(&self) -> Traffic {
        *self.shared.traffic.lock().unwrap()
    }

    /// Spoils the next request that contains `part`.
    pub fn spoil_next(&self, part: &'static str, fault: Fault) {
        let mut fault = Some(fault);
        self.set_rule(move |request| fault.take_if(|_| request.contains(part)));
    }

    /// Sends new connections to another server, as a changed DNS name would.
    pub fn redirect(&self, redis: &Redis) {
        *self.shared.upstream.lock().unwrap() = redis.socket();
    }

    pub fn cut_all(&self) {
        for client in self
            .shared
            .clients
            .lock()
            .unwrap()
            .iter()
            .filter_map(Weak::upgrade)
        {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn await_late_requests(&self) {
        wait_until("late requests to arrive", || {
            self.shared.late.load(SeqCst) == 0
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut_all();
    }
}

impl Shared {
    fn serve(&self, client: Arc<UnixStream>) {
        let Ok(server) = UnixStream::connect(&*self.upstream.lock().unwrap()) else {
            return;
        };
        let mut clients = self.clients.lock().unwrap();
        clients.retain(|client| client.strong_count() > 0);
        clients.push(Arc::downgrade(&client));
        drop(clients);

        let link = Link::default();
        // Either direction ends with an error once its side has hung up.
        thread::scope(|scope| {
            scope.spawn(|| {
                let _ = self.pass_replies(&server, &client, &link);
                let _ = client.shutdown(Shutdown::Both);
            });
            let _ = self.pass_requests(&client, &server, &link);
            let _ = server.shutdown(Shutdown::Write);
        });
        if link.fault.get() == Some(&Fault::Late) {
            self.late.fetch_sub(1, SeqCst);
        }
    }

    fn pass_requests(
        &self,
        client: &UnixStream,
        mut server: &UnixStream,
        link: &Link,
    ) -> io::Result<()> {
        let mut requests = BufReader::new(client);
        loop {
            let request = read_request(&mut requests)?;
            if link.fault.get().is_some() {
                continue;
            }
            self.traffic
                .lock()
                .unwrap()
                .note_request(&mut link.exchange.lock().unwrap(), &request);
            let lag = *self.lag.lock().unwrap();
            thread::sleep(lag);
            match self.judge(&request) {
                None => {}
                Some(Fault::Delay) => thread::sleep(LAG),
                Some(Fault::CutBefore) => return Ok(()),
                Some(Fault::TruncateRequest) => {
                    return server.write_all(&request[..request.len() / 2]);
                }
                Some(Fault::Late) => {
                    self.late.fetch_add(1, SeqCst);
                    link.fault.get_or_init(|| Fault::Late);
                    client.shutdown(Shutdown::Both)?;
                    thread::sleep(LAG);
                }
                Some(fault) => {
                    link.fault.get_or_init(|| fault);
                }
            }
            server.write_all(&request)?;
        }
    }

    /// The rule sees the start of a request, with each word of a script's packed
    /// moves on a line of its own.
    fn judge(&self, request: &[u8]) -> Option<Fault> {
        let request = &request[..request.len().min(100_000)];
        let text = match request.windows(3).position(|bytes| bytes == b"\r\n\xdd") {
            Some(at) => [&request[..at], &unpacked(&request[at + 2..])].concat(),
            None => request.to_vec(),
        };
        self.rule.lock().unwrap()(&String::from_utf8_lossy(&text))
    }

    fn pass_replies(
        &self,
        mut server: &UnixStream,
        mut client: &UnixStream,
        link: &Link,
    ) -> io::Result<()> {
        let mut bytes = vec![0; 64 * 1024];
        loop {
            let count = server.read(&mut bytes)?;
            self.traffic
                .lock()
                .unwrap()
                .note_reply(&mut link.exchange.lock().unwrap(), count);
            match link.fault.get() {
                _ if count == 0 => return Ok(()),
                Some(Fault::CutAfter) => return Ok(()),
                Some(Fault::TruncateReply) => return client.write_all(&bytes[..count / 2]),
                Some(_) => {}
                None => client.write_all(&bytes[..count])?,
            }
        }
    }
}

/// Each text in a list in MessagePack, on a line of its own, and then whatever follows the list.
fn unpacked(mut rest: &[u8]) -> Vec<u8> {
    let (mut lines, mut items_left) = (Vec::new(), 1);
    while items_left > 0 {
        let (kind, number, after) = match *rest {
            [0..0x80, ..] => (0xce, 0, &rest[1..]),
            [short @ 0xa0..0xc0, ..] => (0xdb, u32::from(short - 0xa0), &rest[1..]),
            [kind, a, b, c, d, ..] => (kind, u32::from_be_bytes([a, b, c, d]), &rest[5..]),
            _ => break,
        };
        (rest, items_left) = (after, items_left - 1);
        if kind == 0xdd {
            items_left += number;
        } else if kind == 0xdb {
            let (text, after) = rest.split_at(rest.len().min(number as usize));
            lines.extend([b"\r\n", text].concat());
            rest = after;
        }
    }
    [&lines, rest].concat()
}

/// One command, as it is on the wire.
pub fn read_request(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    fn read_count(input: &mut impl BufRead, request: &mut Vec<u8>) -> io::Result<usize> {
        let start = request.len();
        input.read_until(b'\n', request)?;
        let line = String::from_utf8_lossy(&request[start..]);
        line.trim_matches(['*', '$', '\r', '\n'])
            .parse()
            .map_err(io::Error::other)
    }
    let mut request = Vec::new();
    for _ in 0..read_count(input, &mut request)? {
        let length = read_count(input, &mut request)?;
        let start = request.len();
        request.resize(start + length + 2, 0);
        input.read_exact(&mut request[start..])?;
    }
    Ok(request)
}
