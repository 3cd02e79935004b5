//! Classes' options: those that the app declares, and those of the config file that Ruby applies.

use super::NAME;
use crate::cli::call::Call;
use crate::cli::config::Node;
use crate::cli::jobs;
use crate::error::Result;
use crate::handler::ANY_CLASS;
use crate::json::{Object, Value};
use crate::ruby::AppSettings;

/// Sidekiq has its own options for queues and retries, and only the config file names programs.
const DECLARABLE: &[&str] = &[
    "timeout",
    "expires_in",
    "unique",
    "limit",
    "keep",
    "ordered",
    "hide_args",
    "backoff",
    "memory_limit",
];

/// Puts what the app's classes declare beneath the config file's `jobs`.
pub(super) fn adopt(call: &mut Call, app: &AppSettings) -> Result<()> {
    call.app.is_loaded = true;
    call.app.classes.clear();
    for class in Node::parse("sidekiq_options", app.classes.clone().leak())?.members()? {
        let checked = class.only(DECLARABLE).and_then(jobs::check_class);
        checked.map_err(|error| error.within(&class.name()))?;
        call.app.classes.push(class);
    }
    Ok(())
}

/// Whether a section under `jobs` names no other way to run its class.
pub(super) fn is_left_to_ruby(job: Node) -> bool {
    let is_other = |runner: Node| runner.raw.as_word() != NAME;
    job.get("command").or(job.get("forward")).is_none() && !job.get("runner").is_some_and(is_other)
}

/// The classes that the config file names, and that the app must therefore have.
pub(super) fn classes_for_ruby(call: &Call) -> Result<Vec<&'static str>> {
    let sections = call.config.sections("jobs")?;
    let is_any = |job: &&Node| job.name() == ANY_CLASS;
    let rest_is_rubys = sections
        .iter()
        .find(is_any)
        .is_none_or(|job| is_left_to_ruby(*job));
    let commands = call.all("job")?;
    let has_command = |class| {
        let mut classes = commands.iter().filter_map(|it| it.text.split_once('='));
        classes.any(|(name, _)| name.trim() == class)
    };
    let is_rubys = |job: &&Node| {
        let has_handler =
            call.registry.own_position(job.name()).is_some() || has_command(job.name());
        let is_meant = job.get("runner").is_some() || (rest_is_rubys && !has_handler);
        is_meant && is_left_to_ruby(**job) && !is_any(job)
    };
    Ok(sections
        .iter()
        .filter(is_rubys)
        .map(|job| job.name())
        .collect())
}

/// A job that waits for a limit or behind its key is in none of Sidekiq's own keys.
pub(super) fn lock_fault(call: &Call, app: &AppSettings) -> Result<Option<String>> {
    let Some(gem) = &app.lock_reaper else {
        return Ok(None);
    };
    let sections = call.config.sections("jobs")?;
    let mut classes = sections.iter().chain(&call.app.classes);
    let can_wait = |job: &&Node| {
        let is_ordered = job
            .get("ordered")
            .is_some_and(|it| it.raw.text() != "false");
        is_ordered || job.get("limit").is_some()
    };
    Ok(classes.find(can_wait).map(|job| {
        format!(
            "{gem} frees the locks of jobs that it cannot find, and it cannot see those of {} while \
            they wait for a limit or their turn; set its reaper to :none, or use stdq's \"unique\" instead",
            job.name()
        )
    }))
}

/// Each named class's options for retries, as a payload's fields. It is `null` for a class with none.
pub(super) fn for_retries(call: &Call) -> Result<Value> {
    let mut classes = Object::default();
    for job in call.config.sections("jobs")? {
        let fields = call.own_options(job.name())?.retry_fields();
        let has_any = fields.iter().len() > 0;
        classes.insert(job.name(), has_any.then_some(Value::Object(fields)));
    }
    Ok(Value::Object(classes))
}
