//! Taking over what earlier releases stored in another way. A worker does it before its first fetch.

use super::Store;
use crate::capabilities::limits::AppliedLimit;
use crate::error::Result;
use crate::redis::Reply;

impl Store {
    /// The first release kept one line of waiting jobs for each limit. They return to their queues,
    /// from where they claim anew. The result is how many there were.
    pub(crate) fn upgrade(&self) -> Result<usize> {
        let mut lines = Vec::new();
        let mut rank = 0;
        loop {
            let mut look = self.moves();
            look.read_members(&self.keys.limits(), rank);
            let limits = look.apply_one()?.into_texts();
            if limits.is_empty() {
                break;
            }
            rank += limits.len();
            let limits = limits.iter().filter_map(|it| AppliedLimit::parse(it));
            let page = Vec::from_iter(limits.map(|limit| self.keys.own("waiting:", &limit.id())));
            let mut look = self.moves();
            for line in &page {
                look.require_key(line).end();
            }
            let found = page.into_iter().zip(look.apply_each()?);
            lines.extend(found.filter_map(|(line, is)| (is == Reply::Nil).then_some(line)));
        }
        let moved = lines.iter().map(|line| self.requeue_line(line));
        let moved = moved.sum::<Result<_>>()?;
        let index = self.keys.own("released-lines", "");
        self.moves().delete(&[&index]).apply().map(|_| moved)
    }
}
