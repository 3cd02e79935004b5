//! The batches whose state is still kept.

use super::BatchStatus;
use crate::error::Result;
use crate::store::Store;

impl Store {
    /// Those that expire last come first, which puts the unfinished before those that succeeded.
    pub(crate) fn batches(&self, skip: usize, count: usize) -> Result<Vec<BatchStatus>> {
        let end = self.count_batches()?.min(skip.saturating_add(count));
        if end <= skip {
            return Ok(Vec::new());
        }
        let index = self.keys.batches();
        let ids = self
            .reads()
            .one(&[&"ZREVRANGE", &index, &skip, &(end - 1)])?;
        ids.into_items()
            .filter_map(|id| self.batch(id.text()).transpose())
            .collect()
    }

    /// The jids of these batches' callbacks, each with the index of its batch.
    #[cfg(feature = "web")]
    pub(crate) fn callbacks_of(&self, batches: &[BatchStatus]) -> Result<Vec<(String, usize)>> {
        let mut reads = self.reads();
        for batch in batches {
            reads.add(&[
                &"HMGET",
                &self.keys.batch(&batch.id),
                &"complete:jid",
                &"success:jid",
            ]);
        }
        let mut replies = reads.send()?;
        let mut callbacks = Vec::new();
        for index in 0..batches.len() {
            let jids = replies.next().into_texts().into_iter();
            callbacks.extend(jids.filter(|jid| !jid.is_empty()).map(|jid| (jid, index)));
        }
        Ok(callbacks)
    }

    pub(crate) fn count_batches(&self) -> Result<usize> {
        let mut reads = self.reads();
        reads.add(&[&"ZCOUNT", &self.keys.batches(), &self.clock.now(), &"inf"]);
        Ok(reads.send()?.count() as usize)
    }
}
