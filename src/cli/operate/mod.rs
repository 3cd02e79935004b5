//! The commands that look at and change jobs, queues and workers.

mod change;
mod limit;
pub(super) mod list;
mod recover;
mod rows;
mod screen;
mod select;
mod stats;
mod steer;
pub(super) mod table;
mod top;

use super::Command;
use super::call::Call;
use super::flags::Flag;
use super::setting::Setting;
use crate::admin::Admin;
use crate::error::Result;

pub(super) const COMMANDS: &[Command] = &[
    stats::COMMAND,
    top::COMMAND,
    list::LS,
    list::FAILURES,
    change::RM,
    change::RETRY,
    change::KILL,
    change::MOVE,
    steer::PAUSE,
    steer::RESUME,
    limit::COMMAND,
    steer::QUIET,
    steer::STOP,
    steer::UNLOCK,
    steer::PROCEED,
    recover::COMMAND,
];

const JSON: Flag = Flag::new("json", "", "print JSON, one object to a line");

impl Call {
    pub(super) fn admin(&self) -> Result<Admin> {
        let mut admin = Admin::new(self.client()?);
        if self.is_on(select::SHOW_ARGS.name)? {
            return Ok(admin.show_hidden_args());
        }
        let built_in = self
            .registry
            .handlers
            .iter()
            .filter(|it| it.options.hides_args);
        let mut hidden: Vec<_> = built_in.map(|handler| handler.class.to_owned()).collect();
        for job in self.config.sections("jobs")? {
            if job.read("hide_args", Setting::switch)? == Some(true) {
                hidden.push(job.name().to_owned());
            }
        }
        admin.hidden_classes = hidden.into();
        Ok(admin)
    }
}
