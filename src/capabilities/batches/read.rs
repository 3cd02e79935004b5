//! Reading a batch's progress and its members' results.

use super::BatchStatus;
use crate::error::Result;
use crate::json::{Raw, Value};
use crate::store::{MAX_BYTES, Store};
use crate::util::sort;

impl Store {
    pub(crate) fn batch(&self, id: &str) -> Result<Option<BatchStatus>> {
        let key = self.keys.batch(id);
        let mut look = self.moves();
        look.require_live(&key).reply_to(&[
            &"HMGET",
            &key,
            &"id",
            &"description",
            &"total",
            &"staged",
        ]);
        look.reply_to(&[&"SCARD", &format!("{key}:pending")]);
        look.reply_to(&[&"SCARD", &format!("{key}:failed")]);
        let [fields, pending, failed] = look.apply()?.into_parts();
        let [id, description, total, staged] = fields.into_parts();
        let staged = staged.integer() as u64;
        Ok((!id.text().is_empty()).then(|| BatchStatus {
            id: id.text().to_owned(),
            description: description.text().to_owned(),
            total: total.integer() as u64 + staged,
            // One member stands for all that are staged.
            pending: pending.integer() as u64 + staged.saturating_sub(1),
            failed: failed.integer() as u64,
        }))
    }

    /// Reads them in pieces, each sized by the results in the last.
    pub(crate) fn batch_results(&self, id: &str) -> Result<Vec<(String, Value)>> {
        let batch = self.keys.batch(id);
        let key = format!("{batch}:results");
        let mut results = Vec::new();
        let mut cursor = String::from("0");
        let mut count = 1;
        loop {
            let [next, found] = self
                .moves()
                .require_live(&batch)
                .reply_to(&[&"HSCAN", &key, &cursor, &"COUNT", &count])
                .apply_one()?
                .into_parts();
            let mut largest = 1;
            for (jid, result) in found.into_pairs() {
                largest = largest.max(result.bytes().len());
                results.push((jid.text().to_owned(), Raw::new(result.text())?.to_value()));
            }
            count = (MAX_BYTES / largest).clamp(1, 1000).min(count * 4);
            cursor = next.text().to_owned();
            if matches!(&*cursor, "0" | "") {
                break;
            }
        }
        // A scan can give a field twice.
        sort::by(&mut results, |a, b| a.0.cmp(&b.0));
        results.dedup_by(|a, b| a.0 == b.0);
        Ok(results)
    }
}
