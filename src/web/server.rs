//! Connections. One loop gathers requests from all of them without blocking, and only a complete
//! request that the guard admits gets a thread. A slow client therefore holds up nobody.

use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guard::{Guard, WRONG_PASSWORD};
use super::request::{Method, Refusal, Request};
use super::response::Response;
use super::throttle::Throttle;
use crate::sys::io::{Interest, wait};
use crate::util::threads::spawn;

/// One more connection closes the oldest that has yet to be answered.
const MAX_WAITING: usize = 64;
const MAX_THREADS: usize = 16;
/// For sending a whole request, and again for taking a whole response.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// How long a request waits for its password to be looked at, and how often it asks.
const LONGEST_DELAY: Duration = Duration::from_secs(3);
const DELAY_STEP: Duration = Duration::from_millis(50);

pub(super) type Answer = Box<dyn FnOnce(&Request) -> Response + Send>;

pub(super) struct Server {
    listener: TcpListener,
    guard: Guard,
    throttle: Throttle,
    waiting: Vec<Visitor>,
    /// Each thread holds a clone.
    threads: Arc<()>,
}

struct Visitor {
    socket: TcpStream,
    address: IpAddr,
    since: Instant,
    stage: Stage,
}

enum Stage {
    Sending(Vec<u8>),
    /// Its address has given too many wrong passwords.
    Delayed(Request),
    /// Closing before it stops sending could lose it the reason.
    Refused,
}

impl Server {
    pub(super) fn bind(guard: &Guard) -> io::Result<Self> {
        let listener = TcpListener::bind(guard.address)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            guard: *guard,
            throttle: Throttle::default(),
            waiting: Vec::new(),
            threads: Arc::new(()),
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap_or(self.guard.address)
    }

    /// Waits up to `patience` for something to do, and does it without blocking.
    pub(super) fn turn(&mut self, mut patience: Duration, answer: &dyn Fn() -> Answer) {
        let mut interests = vec![Interest::read(&self.listener)];
        for visitor in &self.waiting {
            match visitor.stage {
                Stage::Delayed(_) => patience = patience.min(DELAY_STEP),
                _ => interests.push(Interest::read(&visitor.socket)),
            }
        }
        wait(&mut interests, patience);
        match self.accept() {
            Ok(visitor) => self.waiting.push(visitor),
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            // With no descriptor to spare, the listener stays ready, and this would spin.
            Err(_) => std::thread::sleep(Duration::from_millis(20)),
        }
        let too_many = self.waiting.len().saturating_sub(MAX_WAITING);
        for (age_rank, visitor) in mem::take(&mut self.waiting).into_iter().enumerate() {
            if let Some(visitor) = self.advance(visitor, answer)
                && age_rank >= too_many
            {
                self.waiting.push(visitor);
            }
        }
    }

    fn accept(&self) -> io::Result<Visitor> {
        let (socket, peer) = self.listener.accept()?;
        socket.set_nonblocking(true)?;
        Ok(Visitor {
            socket,
            address: peer.ip(),
            since: Instant::now(),
            stage: Stage::Sending(Vec::new()),
        })
    }

    /// Gives the visitor back if there is more to wait for.
    fn advance(&mut self, mut visitor: Visitor, answer: &dyn Fn() -> Answer) -> Option<Visitor> {
        if visitor.since.elapsed() > TIME_LIMIT {
            return None;
        }
        let request = match mem::replace(&mut visitor.stage, Stage::Refused) {
            Stage::Refused => return visitor.receive(&mut Vec::new()).then_some(visitor),
            Stage::Delayed(request) => request,
            Stage::Sending(mut received) => {
                if !visitor.receive(&mut received) {
                    return None;
                }
                match Request::parse(&received) {
                    Ok(Some(request)) => request,
                    Ok(None) => return Some(visitor.at(Stage::Sending(received))),
                    Err(refusal) => {
                        return Some(visitor.refuse(refusal, received.starts_with(b"HEAD ")));
                    }
                }
            }
        };
        let verdict = if self.may_check(&request, visitor.address) {
            self.admit(&request, visitor.address)
        } else if visitor.since.elapsed() < LONGEST_DELAY {
            return Some(visitor.at(Stage::Delayed(request)));
        } else {
            Err(Refusal(
                429,
                "too many wrong passwords came from this address; try again",
            ))
        };
        if let Err(refusal) = verdict {
            return Some(visitor.refuse(refusal, request.method == Method::Head));
        }
        self.hand_over(visitor.socket, request, answer());
        None
    }

    fn may_check(&mut self, request: &Request, address: IpAddr) -> bool {
        !self.guard.tries_a_password(request) || self.throttle.allows(address, Instant::now())
    }

    fn admit(&mut self, request: &Request, address: IpAddr) -> Result<(), Refusal> {
        let verdict = self.guard.check(request);
        if verdict == Err(WRONG_PASSWORD) && self.guard.tries_a_password(request) {
            self.throttle.count_wrong_guess(address, Instant::now());
        }
        verdict?;
        if Arc::strong_count(&self.threads) > MAX_THREADS {
            return Err(Refusal(503, "too many requests are under way; try again"));
        }
        Ok(())
    }

    fn hand_over(&self, socket: TcpStream, request: Request, answer: Answer) {
        let ticket = self.threads.clone();
        let respond = move || {
            let response = answer(&request).encode(request.method == Method::Head);
            if socket.set_nonblocking(false).is_ok() {
                send(&socket, &response);
            }
            drop(ticket);
        };
        // If there is no thread to be had, the connection just closes.
        let _ = spawn("web", Box::new(respond));
    }
}

impl Visitor {
    /// Adds what has arrived. False if the visitor has gone.
    fn receive(&mut self, received: &mut Vec<u8>) -> bool {
        let mut chunk = [0; 4096];
        match self.socket.read(&mut chunk) {
            Ok(length) => {
                received.extend(&chunk[..length]);
                length > 0
            }
            Err(cause) => cause.kind() == ErrorKind::WouldBlock,
        }
    }

    fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    fn refuse(self, refusal: Refusal, is_head: bool) -> Self {
        send(&self.socket, &Response::from(refusal).encode(is_head));
        self.at(Stage::Refused)
    }
}

/// A client that has gone, or is too slow, is nobody's trouble but its own.
fn send(mut socket: &TcpStream, mut rest: &[u8]) {
    let deadline = Instant::now() + TIME_LIMIT;
    while !rest.is_empty()
        && socket
            .set_write_timeout(Some(deadline - Instant::now()))
            .is_ok()
        && let Ok(written @ 1..) = socket.write(rest)
    {
        rest = &rest[written..];
    }
    let _ = socket.shutdown(Shutdown::Write);
}
