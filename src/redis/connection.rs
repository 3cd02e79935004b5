//! Requests and replies on one open connection. Nothing here repeats a request.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::time::Duration;

use super::dial::Stream;
use super::url::Address;
use super::{Command, Reply, Socket, Word, refusal, resp};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::io::{Interest, NotAdmitted, wait};

const MAX_GATHERED: usize = 64 * 1024;

type Writer<'a> = BufWriter<&'a mut Box<dyn Stream>>;

pub(crate) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    socket: Socket,
    timeout: Duration,
    pub(super) address: Address,
    /// In a Cluster, what every script must declare. `cluster.rs` says why.
    pub(super) absent_key: Option<String>,
    /// If sentinels named its address, the way to ask them again.
    #[cfg(feature = "failover")]
    pub(super) named_through: Option<Box<super::Server>>,
    /// A forked child must not talk on its parent's connection.
    opened_by: u32,
    /// Set before each exchange and cleared after it, so that an error or a panic leaves it set.
    mid_exchange: bool,
    /// The server may no longer be the primary.
    turned_away: bool,
    /// Messages that arrived between replies.
    pub pushes: Vec<Vec<Reply>>,
    /// Used buffers for the strings of the next reply.
    pub spare: Vec<Vec<u8>>,
}

impl Connection {
    pub(super) fn new(
        stream: Box<dyn Stream>,
        socket: Socket,
        address: Address,
        timeout: Duration,
    ) -> Self {
        Self {
            stream: BufReader::new(stream),
            socket,
            timeout,
            address,
            absent_key: None,
            #[cfg(feature = "failover")]
            named_through: None,
            opened_by: std::process::id(),
            mid_exchange: false,
            turned_away: false,
            pushes: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// A write to a closed socket succeeds, so this looks for the close first. Between requests
    /// there should be nothing to read.
    pub(crate) fn is_reusable(&self) -> bool {
        let is_ours = self.opened_by == std::process::id();
        let is_sound = is_ours && !self.mid_exchange && !self.turned_away;
        #[cfg(feature = "failover")]
        let is_sound = is_sound && self.is_to_primary();
        is_sound && !self.has_input()
    }

    #[cfg(feature = "failover")]
    pub(super) fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.timeout = timeout;
        self.socket.set_read_timeout(timeout)
    }

    fn has_input(&self) -> bool {
        !self.stream.buffer().is_empty()
            || wait(&mut [Interest::read(&self.socket)], Duration::ZERO)
    }

    /// A second handle on the socket, by which another thread can shut it down.
    pub(crate) fn share_socket(&self) -> Socket {
        self.socket.clone()
    }

    pub(crate) fn call(&mut self, words: &[&dyn Word]) -> Result<Reply> {
        self.send(&Command::new(words))
    }

    pub(crate) fn send(&mut self, command: &Command) -> Result<Reply> {
        let reply = self.exchange(&[command])?;
        self.accept(reply)
    }

    /// Sends all the commands at once. A command that failed leaves a `Reply::Error` in its place.
    pub(crate) fn pipeline(&mut self, commands: &[Command]) -> Result<Vec<Reply>> {
        self.converse(|connection| {
            connection.write(commands.iter().map(Command::size).sum(), &|out| {
                let mut commands = commands.iter();
                commands.try_for_each(|command| Command::write(&[command], out))
            })?;
            commands.iter().map(|_| connection.read_reply()).collect()
        })
    }

    /// One command, given in pieces. An error reply is returned as a reply.
    pub(super) fn exchange(&mut self, pieces: &[&Command]) -> Result<Reply> {
        self.converse(|connection| {
            let size = pieces.iter().map(|piece| piece.size()).sum();
            connection.write(size, &|out| Command::write(pieces, out))?;
            connection.read_reply()
        })
    }

    /// Turns an error reply into an error.
    pub(crate) fn accept(&mut self, reply: Reply) -> Result<Reply> {
        let Reply::Error(said) = reply else {
            return Ok(reply);
        };
        let kind = if refusal::is_temporary(&said) {
            self.turned_away = true;
            ErrorKind::Unavailable
        } else {
            ErrorKind::Refused
        };
        let message = format!("Redis at {}: {}", self.address, refusal::explained(&said));
        Err(Error::new(kind, message))
    }

    /// Waits for a message to arrive in `pushes`. It reads rather than polls, since only a read
    /// can tell whether a connector's stream has something buffered.
    pub(crate) fn await_push(&mut self, timeout: Duration) -> Result<()> {
        if !self.pushes.is_empty() {
            return Ok(());
        }
        self.converse(|connection| {
            if connection.input_arrives(timeout)? {
                connection.read_message()?;
            }
            Ok(())
        })
    }

    /// All input and output goes through here. Once it has been cut short, the next reply could
    /// belong to an earlier request, so the connection takes no other.
    fn converse<T>(&mut self, talk: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T> {
        if self.mid_exchange {
            let message = format!("the connection to Redis at {} was lost", self.address);
            return Err(Error::new(ErrorKind::Unconfirmed, message));
        }
        self.mid_exchange = true;
        let outcome = talk(self).map_err(|cause| self.lost(&cause))?;
        self.mid_exchange = false;
        Ok(outcome)
    }

    /// A request goes in one write, unless it is so large that a copy would cost more.
    fn write(
        &mut self,
        size: usize,
        request: &dyn Fn(&mut Writer) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(size.min(MAX_GATHERED), self.stream.get_mut());
        let written = request(&mut out).and_then(|()| out.flush());
        // Dropping it after an error would try the write again.
        drop(out.into_parts());
        written
    }

    fn input_arrives(&mut self, timeout: Duration) -> io::Result<bool> {
        if timeout.is_zero() {
            self.socket.set_nonblocking(true)?;
        } else {
            self.socket.set_read_timeout(timeout)?;
        }
        let arrived = match self.stream.fill_buf() {
            Ok(_) => true,
            Err(cause) if is_timeout(&cause) || cause.kind() == io::ErrorKind::Interrupted => false,
            Err(cause) => return Err(cause),
        };
        if timeout.is_zero() {
            self.socket.set_nonblocking(false)?;
        } else {
            self.socket.set_read_timeout(self.timeout)?;
        }
        Ok(arrived)
    }

    fn read_reply(&mut self) -> io::Result<Reply> {
        loop {
            if let Some(reply) = self.read_message()? {
                return Ok(reply);
            }
        }
    }

    /// `None` if the message was a push, which is now in `pushes`.
    fn read_message(&mut self) -> io::Result<Option<Reply>> {
        match resp::read_reusing(&mut self.stream, &mut self.spare)? {
            Reply::Push(message) => {
                self.pushes.push(message);
                Ok(None)
            }
            reply => Ok(Some(reply)),
        }
    }

    fn lost(&self, cause: &io::Error) -> Error {
        if cause
            .get_ref()
            .is_some_and(|cause| cause.is::<NotAdmitted>())
        {
            let message = format!("Redis at {}: {cause}", self.address);
            return Error::new(ErrorKind::Refused, message);
        }
        let cause: &dyn std::fmt::Display = match cause.kind() {
            io::ErrorKind::UnexpectedEof => &"the connection was closed",
            _ if is_timeout(cause) => &"timed out",
            _ => cause,
        };
        let message = format!("no reply from Redis at {}: {cause}", self.address);
        Error::new(ErrorKind::Unconfirmed, message)
    }
}

fn is_timeout(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut
    )
}

/// A reply lost while setting up leaves no doubt about the caller's own request: it was not sent.
pub(crate) fn nothing_done(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Unconfirmed => Error::new(ErrorKind::Unavailable, error.to_string()),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// Like TLS, it takes more from the socket than it hands on.
    struct Hoarder(BufReader<Socket>);

    impl Read for Hoarder {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }

    impl Write for Hoarder {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.get_mut().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_push_that_the_stream_has_buffered_is_seen_without_waiting() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let socket = Socket::Unix(ours.into());
        let stream = Box::new(Hoarder(BufReader::new(socket.clone())));
        let address = Address::Unix("pair".into());
        let mut connection = Connection::new(stream, socket, address, Duration::from_secs(60));
        theirs.write_all(b">1\r\n:1\r\n>1\r\n:2\r\n").unwrap();
        for expected in [Some(1), Some(2), None] {
            connection.await_push(Duration::ZERO).unwrap();
            let push = connection.pushes.pop();
            assert_eq!(push.map(|push| push[0].integer()), expected);
        }
    }
}
