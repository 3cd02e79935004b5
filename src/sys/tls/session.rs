//! One connection. OpenSSL works on two buffers in memory and never sees the socket, so timeouts,
//! signals and shutdowns are `std`'s, as on plain TCP.

use std::ffi::{CString, c_int};
use std::io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData};
use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::ptr::NonNull;

use super::{Context, check, ffi, invalid, last_error, text};
use crate::sys::io::NotAdmitted;

/// The most that a TLS record holds.
const RECORD: usize = 16 * 1024;

/// Dropping it sends nothing, so a forked child cannot disturb its parent's connection.
pub(crate) struct Session {
    ssl: NonNull<ffi::Ssl>,
    /// Encrypted bytes from the socket, and for it. `ssl` owns both buffers.
    incoming: *mut ffi::Bio,
    outgoing: *mut ffi::Bio,
    socket: TcpStream,
    /// Whether the server has sent any data, which shows that it accepts this client.
    is_admitted: bool,
}

// SAFETY: OpenSSL lets a session move between threads, and nothing else points to this one.
unsafe impl Send for Session {}

impl Session {
    pub(super) fn new(context: &Context, socket: TcpStream) -> io::Result<Self> {
        // SAFETY: the context is live. The session takes over the buffers, even null ones.
        let session = unsafe {
            let ssl = NonNull::new(ffi::SSL_new(context.as_ptr())).ok_or_else(last_error)?;
            let incoming = ffi::BIO_new(ffi::BIO_s_mem());
            let outgoing = ffi::BIO_new(ffi::BIO_s_mem());
            ffi::SSL_set_bio(ssl.as_ptr(), incoming, outgoing);
            Self {
                ssl,
                incoming,
                outgoing,
                socket,
                is_admitted: false,
            }
        };
        if session.incoming.is_null() || session.outgoing.is_null() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(session)
    }

    /// Has the certificate checked against `host`, and tells the server which name is wanted.
    pub(super) fn expect(&mut self, host: &str) -> io::Result<()> {
        let ssl = self.ssl.as_ptr();
        // OpenSSL would take the first for any name at all, and the second for a whole domain.
        if host.is_empty() || host.starts_with('.') {
            return Err(invalid(format!("\"{host}\" is no host's name")));
        }
        let name = CString::new(host.strip_suffix('.').unwrap_or(host))?;
        // SAFETY: the session is live, and OpenSSL copies the name.
        unsafe {
            if host.parse::<IpAddr>().is_ok() {
                let rules = ffi::SSL_get0_param(ssl);
                return check(ffi::X509_VERIFY_PARAM_set1_ip_asc(rules, name.as_ptr()));
            }
            check(ffi::SSL_set1_host(ssl, name.as_ptr()))?;
            check(ffi::SSL_ctrl(
                ssl,
                ffi::SSL_CTRL_SET_TLSEXT_HOSTNAME,
                0,
                name.as_ptr(),
            ))
        }
    }

    pub(super) fn shake_hands(&mut self) -> io::Result<()> {
        // SAFETY: the session is live.
        match self.drive(|ssl| unsafe { ffi::SSL_connect(ssl) })? {
            0 => Err(io::Error::other("it hung up during the TLS handshake")),
            _ => Ok(()),
        }
    }

    /// What was wrong with the server's certificate, if anything was.
    pub(super) fn certificate_error(&self) -> Option<io::Error> {
        // SAFETY: the session is live, and the description is one of OpenSSL's constant strings.
        let problem = unsafe {
            match ffi::SSL_get_verify_result(self.ssl.as_ptr()) {
                ffi::X509_V_OK => return None,
                code => text(ffi::X509_verify_cert_error_string(code)),
            }
        };
        Some(invalid(format!("its certificate is refused: {problem}")))
    }

    /// Repeats an operation until it has the input that it needs, and sends what it produces.
    /// The result is the operation's count, or 0 if the server has hung up.
    fn drive(&mut self, mut operation: impl FnMut(*mut ffi::Ssl) -> c_int) -> io::Result<usize> {
        let ssl = self.ssl.as_ptr();
        loop {
            // SAFETY: it empties the thread's own queue, where an old error would pass for a new one.
            unsafe { ffi::ERR_clear_error() };
            let status = operation(ssl);
            if status > 0 {
                self.send()?;
                return Ok(status as usize);
            }
            // SAFETY: the session is live, and the status is that of its last call.
            match unsafe { ffi::SSL_get_error(ssl, status) } {
                ffi::SSL_ERROR_WANT_READ => self.send()?,
                ffi::SSL_ERROR_ZERO_RETURN => return Ok(0),
                _ => return Err(self.failure()),
            }
            if self.receive()? == 0 {
                return Ok(0);
            }
        }
    }

    fn failure(&self) -> io::Error {
        let reason = last_error().to_string();
        let is_about_us = reason.contains("alert")
            && ["certificate", "unknown ca"]
                .iter()
                .any(|it| reason.contains(it));
        if self.is_admitted || !is_about_us {
            return invalid(format!("TLS failed: {reason}"));
        }
        let problem = format!(
            "it wants a client certificate that it trusts; check --tls-cert and --tls-key ({reason})"
        );
        io::Error::new(InvalidData, NotAdmitted(problem))
    }

    /// Under TLS 1.3 the server judges the client's certificate after the handshake has ended here.
    /// Its hanging up can then fail a write, while its reason waits to be read.
    fn explain(&mut self, error: io::Error) -> io::Error {
        let has_hung_up = matches!(error.kind(), BrokenPipe | ConnectionReset);
        if self.is_admitted || !has_hung_up {
            return error;
        }
        let reason = self.read(&mut [0]).err();
        reason
            .filter(|it| it.kind() == InvalidData)
            .unwrap_or(error)
    }

    fn send(&mut self) -> io::Result<()> {
        let mut buffer = [0; RECORD];
        loop {
            // SAFETY: the BIO is live, and the length is the buffer's.
            match unsafe { ffi::BIO_read(self.outgoing, buffer.as_mut_ptr(), RECORD as c_int) } {
                count @ 1.. => self.socket.write_all(&buffer[..count as usize])?,
                _ => return Ok(()),
            }
        }
    }

    fn receive(&mut self) -> io::Result<usize> {
        let mut buffer = [0; RECORD];
        let count = loop {
            match self.socket.read(&mut buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        // SAFETY: the BIO is live, and the count is within the buffer.
        let stored = unsafe { ffi::BIO_write(self.incoming, buffer.as_ptr(), count as c_int) };
        if count > 0 && stored != count as c_int {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(count)
    }
}

impl Read for Session {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let length = buffer.len().min(RECORD) as c_int;
        // SAFETY: the session is live, and the length is within the buffer.
        let count = self.drive(|ssl| unsafe { ffi::SSL_read(ssl, buffer.as_mut_ptr(), length) })?;
        self.is_admitted |= count > 0;
        Ok(count)
    }
}

impl Write for Session {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        let length = bytes.len().min(RECORD) as c_int;
        // SAFETY: the session is live, and the length is within the bytes.
        self.drive(|ssl| unsafe { ffi::SSL_write(ssl, bytes.as_ptr(), length) })
            .map_err(|error| self.explain(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: nothing uses the session or its buffers after this.
        unsafe { ffi::SSL_free(self.ssl.as_ptr()) }
    }
}
