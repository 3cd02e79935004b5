//! The settings for `rediss://`, and the connector that they make.

use std::path::PathBuf;

use super::Connector;
use crate::error::{Error, Result};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct TlsSettings {
    /// The certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    /// If it is not in the certificate's file.
    pub key: Option<PathBuf>,
    pub insecure: bool,
}

impl TlsSettings {
    /// These, with `others` for whatever they leave unset.
    pub(crate) fn or(self, others: Self) -> Self {
        Self {
            ca: self.ca.or(others.ca),
            certificate: self.certificate.or(others.certificate),
            key: self.key.or(others.key),
            insecure: self.insecure || others.insecure,
        }
    }

    #[cfg(not(feature = "openssl"))]
    pub(crate) fn connector(&self) -> Result<Connector> {
        Err(Error::invalid(
            "this stdq has no TLS, so it cannot use rediss://; build it with --features openssl, \
             put stunnel in between, or give the client a connector, as docs/redis.md shows",
        ))
    }

    /// It reads the files now, and again for a new connection if they may have been renewed.
    #[cfg(feature = "openssl")]
    pub(crate) fn connector(&self) -> Result<Connector> {
        use std::io::ErrorKind::{InvalidData, WouldBlock};
        use std::sync::{Arc, Mutex};

        use super::dial::unavailable;
        use crate::util::threads::lock;

        let settings = self.clone();
        // The system's roots take a megabyte, so connections share what was read.
        let loaded = Mutex::new(Some((self.contents(), Arc::new(self.context()?))));
        Ok(Arc::new(move |socket, host| {
            let contents = settings.contents();
            let context = match &mut *lock(&loaded) {
                Some((earlier, context)) if *earlier == contents => context.clone(),
                // A renewal may be only half done, so an error is temporary.
                stale => {
                    let context = Arc::new(settings.context().map_err(unavailable)?);
                    stale.insert((contents, context)).1.clone()
                }
            };
            match context.connect(socket, host) {
                Ok(session) => Ok(Box::new(session)),
                Err(cause) if cause.kind() == InvalidData => {
                    // The system's roots may have changed too.
                    lock(&loaded).take_if(|_| settings.ca.is_none());
                    Err(Error::refused(cause.to_string()))
                }
                Err(cause) if cause.kind() == WouldBlock => Err(unavailable("timed out")),
                Err(cause) => Err(unavailable(cause)),
            }
        }))
    }

    /// A digest of the files, since a renewal may keep their times and sizes.
    #[cfg(feature = "openssl")]
    fn contents(&self) -> u64 {
        use std::hash::{DefaultHasher, Hash, Hasher};

        let mut digest = DefaultHasher::new();
        let files = [&self.ca, &self.certificate, &self.key]
            .into_iter()
            .flatten();
        // A pipe, as from `<(vault read …)`, can be read only once.
        for file in files.filter(|file| file.is_file()) {
            std::fs::read(file).ok().hash(&mut digest);
        }
        digest.finish()
    }

    #[cfg(feature = "openssl")]
    fn context(&self) -> Result<crate::sys::tls::Context> {
        let cannot_start = |cause| Error::cannot("set up TLS", &cause);
        let cannot_use = |what: &str, file: &PathBuf, cause| {
            Error::invalid(format!("cannot use {} as {what}: {cause}", file.display()))
        };
        let mut context = crate::sys::tls::Context::new(!self.insecure).map_err(cannot_start)?;
        match &self.ca {
            Some(_) if self.insecure => {
                return Err(Error::invalid(
                    "give a CA file or turn verification off, not both",
                ));
            }
            Some(file) => context
                .trust(file)
                .map_err(|cause| cannot_use("a CA file", file, cause))?,
            None if self.insecure => {}
            None => context.trust_the_system().map_err(cannot_start)?,
        }
        if let Some(file) = &self.certificate {
            context
                .use_certificate(file)
                .map_err(|cause| cannot_use("a client certificate", file, cause))?;
            let file = self.key.as_ref().unwrap_or(file);
            context
                .use_key(file)
                .map_err(|cause| cannot_use("the client certificate's key", file, cause))?;
        } else if self.key.is_some() {
            return Err(Error::invalid("a TLS key needs its client certificate"));
        }
        Ok(context)
    }
}
