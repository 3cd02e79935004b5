//! Whether Redis may delete jobs to make room.

use super::Store;
use crate::error::Result;

impl Store {
    /// The server's policy, if it has a memory limit and may evict any key at that. A `volatile-`
    /// policy is harmless, since it takes only keys with a TTL, and no outcome depends on those.
    pub(crate) fn policy_that_deletes_jobs(&self) -> Result<Option<String>> {
        let info = self.call(&[&"INFO", &"memory"])?;
        let field = |name| info.text().lines().find_map(|line| line.strip_prefix(name));
        let policy = field("maxmemory_policy:").filter(|policy| policy.starts_with("allkeys"));
        let has_limit = field("maxmemory:") != Some("0");
        Ok(policy.filter(|_| has_limit).map(String::from))
    }
}
