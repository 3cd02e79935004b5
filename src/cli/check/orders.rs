//! Whether each ordered key will go on.

use super::{Report, Verdict};
use crate::admin::Admin;
use crate::error::Result;
use crate::log::Count;

const MOST_NAMED: usize = 10;

pub(super) fn examine(admin: &Admin, report: &mut Report) -> Result<()> {
    let orders = admin.worst_orders(usize::MAX)?;
    let mut halted = orders
        .iter()
        .filter_map(|order| Some((order, order.command_to_go_on()?)));
    for (order, command) in halted.by_ref().take(MOST_NAMED) {
        let (verdict, state) = match order.stuck {
            true => (Verdict::Fault, "is stuck"),
            false => (Verdict::Warning, "has stopped"),
        };
        let first = if order.job.is_some() { "dead" } else { "gone" };
        let (key, jobs) = (&order.key, Count(order.waiting as usize, "job"));
        let text =
            format!("{key:.200} {state} with {jobs}, since its first is {first}; run {command}");
        report.add(verdict, "ordered", text);
    }
    if let more @ 1.. = halted.count() {
        let text = format!("`stats ordered` shows {more} more that are stuck or stopped");
        report.add(Verdict::Warning, "ordered", text);
    }
    if !orders.is_empty() {
        report.or_ok("ordered", "each key's first job can still run");
    }
    Ok(())
}
