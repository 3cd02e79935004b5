//! The way from requests to Redis: middleware, encoding, and calls of a bounded size.

use super::{Client, Pushed};
use crate::capabilities::batches::{Batch, Opening};
use crate::capabilities::{order, unique};
use crate::error::{Error, Result};
use crate::job::{Encoder, Entry, Format, Request};
use crate::redis::nothing_done;

const MAX_BATCH: usize = 100_000;

/// A push under way.
struct Outgoing {
    encoder: Encoder,
    /// The jobs for the next call.
    entries: Vec<Entry>,
    bytes: usize,
    /// One for each request so far, as it will stand unless Redis finds a duplicate.
    results: Vec<Pushed>,
    /// How many of those are final.
    sent: usize,
}

impl Outgoing {
    fn new(format: Format) -> Self {
        Self {
            encoder: Encoder::new(format),
            entries: Vec::new(),
            bytes: 0,
            results: Vec::new(),
            sent: 0,
        }
    }

    fn add(&mut self, entry: Entry) {
        let jid = entry.payload.jid().to_owned();
        self.results.push(Pushed::Accepted { jid });
        self.bytes += entry.payload.text().len();
        self.entries.push(entry);
    }

    fn is_full(&self) -> bool {
        Entry::fill_a_call(self.entries.len(), self.bytes)
    }

    /// Takes Redis's answer to a call, which is the jid that each entry duplicates, if any.
    fn confirm(&mut self, duplicates: Vec<Option<String>>) {
        let results = self.results[self.sent..].iter_mut();
        let answered = results.filter(|result| !matches!(result, Pushed::Stopped));
        for (result, duplicate) in answered.zip(duplicates) {
            if let Some(jid) = duplicate {
                *result = Pushed::Duplicate { jid };
            }
        }
        for entry in self.entries.drain(..) {
            self.encoder.recycle(entry);
        }
        self.bytes = 0;
        self.sent = self.results.len();
    }
}

impl Client {
    /// `None` if a middleware stopped it. It makes no call, so it suits a worker, whose heartbeat
    /// keeps the clock right.
    pub(crate) fn prepare(&self, request: Request) -> Result<Option<Entry>> {
        let request = self.run_middleware(request);
        request.map(|request| self.encode(request)).transpose()
    }

    pub(crate) fn encode(&self, request: Request) -> Result<Entry> {
        request.encode(self.format(), self.store().clock.now())
    }

    fn run_middleware(&self, request: Request) -> Option<Request> {
        let mut steps = self.0.middleware.iter();
        steps.try_fold(request, |request, step| step(request))
    }

    /// A job with a time or a span has the clock set by Redis's first.
    fn add(&self, mut request: Request, outgoing: &mut Outgoing) -> Result<()> {
        if !self.0.middleware.is_empty() {
            let Some(passed) = self.run_middleware(request) else {
                outgoing.results.push(Pushed::Stopped);
                return Ok(());
            };
            request = passed;
        }
        let store = self.store();
        if request.depends_on_the_time() && !store.clock.is_fresh() && self.0.stand_in.is_none() {
            store
                .read_clock()
                .map_err(|error| nothing_done(error).within(&"cannot push"))?;
        }
        let entry = request.encode_with(&mut outgoing.encoder, store.clock.now())?;
        outgoing.add(entry);
        Ok(())
    }

    pub(super) fn push_chunks(
        &self,
        requests: &mut dyn Iterator<Item = Request>,
    ) -> Result<Vec<Pushed>> {
        let mut outgoing = Outgoing::new(self.format());
        match self.send_all(requests, &mut outgoing) {
            Ok(()) => Ok(outgoing.results),
            Err(error) => Err(error.after(outgoing.sent as u64)),
        }
    }

    fn send_all(
        &self,
        requests: &mut dyn Iterator<Item = Request>,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        for request in requests {
            self.add(request, outgoing)?;
            if outgoing.is_full() {
                self.send(outgoing, None)?;
            }
        }
        if !outgoing.entries.is_empty() {
            self.send(outgoing, None)?;
        }
        Ok(())
    }

    pub(super) fn push_members(
        &self,
        batch: Batch,
        members: &mut dyn Iterator<Item = Request>,
    ) -> Result<Vec<Pushed>> {
        self.format().check_carries("batches")?;
        let mut opening = batch.opening;
        let parent = opening.parent.as_deref();
        opening.on_complete = self.prepare_callback(batch.on_complete, parent)?;
        opening.on_success = self.prepare_callback(batch.on_success, parent)?;

        // They are counted before any middleware has seen one.
        let members: Vec<_> = members.take(MAX_BATCH + 1).collect();
        if members.len() > MAX_BATCH {
            return Err(Error::invalid(
                "a batch starts with at most 100,000 jobs; let its jobs add the rest",
            ));
        }
        let mut outgoing = Outgoing::new(self.format());
        for member in members {
            self.add(member.batch(&opening.id), &mut outgoing)?;
        }
        self.send(&mut outgoing, Some(&opening))?;
        Ok(outgoing.results)
    }

    fn prepare_callback(
        &self,
        callback: Option<Request>,
        parent: Option<&str>,
    ) -> Result<Option<Entry>> {
        let Some(mut request) = callback.map(Request::never_expiring) else {
            return Ok(None);
        };
        if let Some(parent) = parent {
            request = request.batch(parent);
        }
        match self.prepare(request)? {
            Some(entry)
                if entry.at.is_some()
                    || unique::Lock::of(&entry.payload).is_some()
                    || order::Turn::of(&entry.payload).is_some() =>
            {
                Err(Error::invalid(
                    "a batch's callback cannot be delayed or unique, or have an order",
                ))
            }
            entry => Ok(entry),
        }
    }

    fn send(&self, outgoing: &mut Outgoing, batch: Option<&Opening>) -> Result<()> {
        let entries = &outgoing.entries;
        let (store, replicas) = (self.store(), self.0.replicas);
        let duplicates = match (&self.0.stand_in, batch) {
            (Some(stand_in), _) => stand_in.push(entries, batch, store.clock.now()),
            (None, Some(batch)) => store.push_batch(batch, entries, replicas),
            (None, None) => store.push(entries, replicas),
        };
        let duplicates = duplicates.map_err(|error| error.within(&"cannot push"))?;
        outgoing.confirm(duplicates);
        Ok(())
    }
}
