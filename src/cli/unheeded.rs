//! Settings for jobs in processes that are each valid, but that this worker would not heed.

use super::call::Call;
use super::setting::Setting;
use crate::error::{Error, Result};
use crate::handler::Body;

const OF_A_COMMAND: [&str; 4] = ["persistent", "max_jobs", "max_memory", "idle_timeout"];

/// For a call whose handlers are all registered.
pub(super) fn refuse(call: &Call) -> Result<()> {
    let mut commands = Vec::new();
    for flag in call.all("job")? {
        let class = flag.text.split('=').next().unwrap_or_default().trim();
        if commands.contains(&class) {
            let problem = format!("--job is given twice for {class:.60}");
            return Err(Error::invalid(problem));
        }
        commands.push(class);
    }
    for job in call.config.sections("jobs")? {
        // Another worker may read the same file, and run the class.
        let Some(index) = call.registry.own_position(job.name()) else {
            continue;
        };
        let handler = &call.registry.handlers[index];
        let has_command = job.get("command").is_some() || commands.contains(&job.name());
        if !has_command && let Some(key) = OF_A_COMMAND.iter().find_map(|key| job.get(key)) {
            return Err(key.wrong("it is for a class with a \"command\" of its own"));
        }
        if matches!(handler.body, Body::Function(_))
            && handler.options.memory_limit.is_some()
            && job.read("isolate", Setting::switch)? == Some(false)
        {
            return Err(job.wrong("it has a memory limit, which needs \"isolate\""));
        }
    }
    Ok(())
}
