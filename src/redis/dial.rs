//! Opening a socket, and the stream over it.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::url::Address;
use super::{Connection, Socket};
use crate::error::{Error, ErrorKind, Result, catching_panics};
use crate::sys;
use crate::util::threads::{lock, spawn, wait_for};

pub(crate) trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// Wraps a TCP connection, given its host's name.
pub(crate) type Connector = Arc<dyn Fn(TcpStream, &str) -> Result<Box<dyn Stream>> + Send + Sync>;

/// A user's function as a connector. Whatever makes it fail is taken to be temporary.
pub(crate) fn connector_from<S: Stream + 'static>(
    wrap: impl Fn(TcpStream, &str) -> io::Result<S> + Send + Sync + 'static,
) -> Connector {
    Arc::new(move |socket, host| Ok(Box::new(wrap(socket, host).map_err(unavailable)?)))
}

/// Looking up a name and connecting to a Unix socket take no timeout, so a thread does the work.
pub(super) fn open(
    address: &Address,
    timeout: Duration,
    connector: Option<Connector>,
) -> Result<Connection> {
    let slot = Arc::new((Mutex::new(None), Condvar::new()));
    let (its_slot, its_address, its_connector) = (slot.clone(), address.clone(), connector.clone());
    let work = move || {
        let open = || Ok(open_here(&its_address, timeout, its_connector));
        let opened =
            catching_panics("the connector", open).unwrap_or_else(|it| Err(unavailable(it)));
        // Nobody looks if it took too long.
        let (outcome, filled) = &*its_slot;
        *lock(outcome) = Some(opened);
        filled.notify_one();
    };
    let Ok(thread) = spawn("connect", Box::new(work)) else {
        // A worker whose idle threads hold all of its pids could otherwise never connect.
        return open_here(address, timeout, connector);
    };
    let (outcome, filled) = &*slot;
    let Some(opened) = wait_for(filled, lock(outcome), timeout, &Option::is_some).take() else {
        return Err(unavailable("timed out"));
    };
    // Joined, so that a program can still fork after it has connected.
    let _ = thread.join();
    opened
}

fn open_here(
    address: &Address,
    timeout: Duration,
    connector: Option<Connector>,
) -> Result<Connection> {
    let socket = open_socket(address, timeout).map_err(unavailable)?;
    let stream = match (connector, &socket, address) {
        (Some(connector), Socket::Tcp(socket), Address::Tcp { host, .. }) => {
            connector(socket.try_clone().map_err(unavailable)?, host)?
        }
        _ => Box::new(socket.clone()),
    };
    Ok(Connection::new(stream, socket, address.clone(), timeout))
}

fn open_socket(address: &Address, timeout: Duration) -> io::Result<Socket> {
    let socket = match address {
        Address::Unix(path) => Socket::Unix(UnixStream::connect(path)?.into()),
        Address::Tcp { host, port } => {
            let socket = first_to_answer(host, *port, timeout)?;
            socket.set_nodelay(true)?;
            sys::io::keep_alive(&socket)?;
            Socket::Tcp(socket.into())
        }
    };
    socket.set_read_timeout(timeout)?;
    socket.set_write_timeout(timeout)?;
    Ok(socket)
}

fn first_to_answer(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let addresses = (host, port).to_socket_addrs()?;
    let share = timeout / addresses.len().max(1) as u32;
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for address in addresses {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, share));
    }
    outcome
}

pub(super) fn unavailable(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Unavailable, cause.to_string())
}
