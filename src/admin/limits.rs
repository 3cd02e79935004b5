//! Changing limits while workers run.

use super::{Admin, LimitOverride};
use crate::error::Result;
use crate::store::inspect::{MASK, masked, name_of};

impl Admin {
    /// Gives limits other counts, for all workers and for the jobs that already wait, until they are
    /// [reset](Self::reset_limit). Zero holds the jobs. It returns the
    /// [id](super::LimitStatus::id) of each limit, with its count.
    ///
    /// # Errors
    /// If no worker has ever declared such a limit, or there are several that it could mean.
    pub fn set_limit(&self, change: &LimitOverride) -> Result<Vec<(String, u32)>> {
        let real = self.with_real_key(change)?;
        let set = self.store().set_limit(&real)?.into_iter();
        Ok(set
            .map(|(id, count)| (as_given(id, change, &real), count))
            .collect())
    }

    /// Ends the overrides of one key, or else those for all keys, and returns their ids.
    pub fn reset_limit(&self, which: &LimitOverride) -> Result<Vec<String>> {
        let real = self.with_real_key(which)?;
        let ids = self.store().reset_limit(&real)?.into_iter();
        Ok(ids.map(|id| as_given(id, which, &real)).collect())
    }

    fn with_real_key(&self, change: &LimitOverride) -> Result<LimitOverride> {
        let mut real = change.clone();
        real.key = change
            .key
            .as_ref()
            .map(|key| self.real_key(key))
            .transpose()?;
        Ok(real)
    }

    /// A key that is made of hidden arguments can be given as it is shown.
    pub(crate) fn real_key(&self, shown: &str) -> Result<String> {
        let ending = [":", shown].concat();
        if !ending.starts_with(MASK) {
            return Ok(shown.to_owned());
        }
        let limits = self.store().limits()?;
        let mut keys = limits
            .iter()
            .filter_map(|it| Some(it.id.split_once(':')?.1));
        let real = keys.find(|key| masked(key).ends_with(&ending));
        Ok(real
            .map_or(shown, |key| &key[name_of(key).len() + 1..])
            .to_owned())
    }
}

/// The id with the key that was given in place of the real one.
fn as_given(id: String, given: &LimitOverride, real: &LimitOverride) -> String {
    let start = real.key.as_ref().and_then(|key| id.strip_suffix(key));
    start
        .zip(given.key.as_ref())
        .map_or(id.clone(), |(start, key)| [start, key].concat())
}
