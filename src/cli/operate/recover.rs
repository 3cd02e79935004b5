//! `stdq recover`

use super::JSON;
use crate::admin::{Admin, Process, Recovery};
use crate::cli::Command;
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::{print, remark};
use crate::error::{Error, Result};
use crate::json;
use crate::log::Count;

pub(super) const COMMAND: Command = Command {
    name: "recover",
    words: "",
    about: "Return dead workers' jobs to their queues, with no worker running\n\n\
        With --all it leaves no job in stdq's own keys, for a move back to Sidekiq or an earlier stdq.",
    example: "recover\nrecover --all",
    flags: &[&[
        Flag::new(
            "all",
            "",
            "also the jobs that wait in stdq's own keys; stop its workers first",
        ),
        JSON,
    ]],
    run,
};

fn run(call: Call) -> Result<()> {
    let admin = call.admin()?;
    let wants_all = call.is_on("all")?;
    let is_alive = |worker: &&Process| worker.is_stdq() && !worker.silent;
    let alive = admin.processes()?.iter().filter(is_alive).count();
    if wants_all && alive > 0 {
        let workers = Count(alive, "stdq worker");
        let problem =
            format!("{workers} would take the jobs again; `stop --all` tells them to stop");
        return Err(Error::other(problem));
    }

    let Recovery {
        recovered,
        still_held,
    } = admin.recover()?;
    // A held job may be its key's first, and the others must not get ahead of it.
    let requeued = if wants_all && still_held == 0 {
        admin.requeue_waiting()?
    } else {
        0
    };
    if call.is_on("json")? {
        let counts =
            json!({"recovered": recovered, "requeued": requeued, "still_held": still_held});
        print(&format!("{counts}\n"))?;
    } else {
        print(&format!("recovered {}\n", Count(recovered as usize, "job")))?;
        if wants_all {
            print(&format!(
                "requeued {}\n",
                Count(requeued as usize, "waiting job")
            ))?;
        }
    }

    if still_held > 0 {
        let held = Count(still_held as usize, "job");
        let not_yet = format!(
            "workers that do not respond hold {held} until their leases end; try again then"
        );
        if wants_all {
            return Err(Error::other(not_yet));
        }
        remark(&not_yet);
    }
    if wants_all {
        check_that_none_waits(&admin)?;
    }
    Ok(())
}

fn check_that_none_waits(admin: &Admin) -> Result<()> {
    let stats = admin.stats()?;
    match stats.waiting + stats.ordered {
        0 => Ok(()),
        count => {
            let jobs = Count(count as usize, "job");
            let problem = format!(
                "{jobs} could not be moved; `ls waiting` and `ls ordered` show them. If an ordered \
                 key's first job is scheduled, retrying or dead, retry or delete it"
            );
            Err(Error::other(problem))
        }
    }
}
