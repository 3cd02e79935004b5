//! What an adapter says about its process as a whole. These lines have no id.

use super::member::Member;
use super::pool::Pool;
use crate::json;
use crate::store::Queue;
use crate::worker::{Mode, Row};

/// `None` if the line is no notice.
pub(super) fn hear(pool: &Pool, process: u32, line: &str) -> Option<()> {
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    // The only process stands for the whole worker. One of several is just replaced.
    let whole_worker = || pool.worker().filter(|_| pool.settings.processes == 1);
    match word {
        "seats" => {
            let row = read_row(rest)?;
            pool.with_member(process, |member| member.set_row(row))
        }
        "made_way" => pool.with_member(process, |member| member.has_made_way = true),
        "signalled_quiet" => match whole_worker() {
            Some(worker) => {
                worker.set_mode(Mode::Quiet);
                Some(())
            }
            None => pool.with_member(process, Member::retire),
        },
        "signalled_stop" => {
            if let Some(worker) = whole_worker() {
                worker.stop(Some(worker.settings.shutdown_timeout));
            }
            pool.with_member(process, |member| {
                member.is_stopping = true;
                member.retire();
            })
        }
        // Only the first process's report is needed, and that was read before the worker began.
        "started" => Some(()),
        _ => None,
    }
}

/// Reads `[NUMBER, SEATS, [[QUEUE, WEIGHT]]]`.
fn read_row(text: &str) -> Option<Row> {
    let (number, seats, queues): (_, _, Vec<(String, u32)>) = json::parse(text).ok()?;
    let queue = |(name, weight): (String, u32)| Queue {
        name: name.into(),
        weight,
    };
    Some(Row {
        number,
        section: queues.into_iter().map(queue).collect(),
        seats,
    })
}
