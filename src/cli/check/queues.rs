//! Whether the jobs that are queued would be run.

use std::collections::HashSet;

use super::{Report, Verdict};
use crate::admin::coverage::unserved;
use crate::admin::{Admin, Filter, Place, QueueStatus};
use crate::cli::call::Call;
use crate::error::Result;
use crate::handler::Registry;
use crate::log::Count;
use crate::store::Queue;
use crate::util::sort;
use crate::worker::{Worker, serves};

/// How many jobs are read at each end of a queue.
const SAMPLE: usize = 1000;
const MOST_NAMED: usize = 10;

/// What the workers that this config describes would do.
pub(super) struct Planned {
    registry: Registry,
    /// The queues that each kind of worker is given.
    queue_lists: Vec<Vec<String>>,
    limited_queues: Vec<String>,
}

impl Planned {
    pub(super) fn new(worker: Worker, of_groups: Vec<Vec<Queue>>) -> Self {
        let names = |queues: &[Queue]| queues.iter().map(|it| it.name.to_string()).collect();
        let or_the_usual = |queues: &Vec<Queue>| {
            if queues.is_empty() {
                names(&worker.settings.queues)
            } else {
                names(queues)
            }
        };
        let mut queue_lists: Vec<_> = of_groups.iter().map(or_the_usual).collect();
        if queue_lists.is_empty() {
            queue_lists.push(names(&worker.settings.queues));
        }
        Self {
            limited_queues: worker.settings.queue_limits.queues(),
            registry: worker.registry,
            queue_lists,
        }
    }

    pub(super) fn hidden_classes(&self) -> impl Iterator<Item = String> {
        let handlers = self.registry.handlers.iter();
        let hidden = handlers.filter(|handler| handler.options.hides_args);
        hidden.map(|handler| handler.class.to_owned())
    }

    fn serves(&self, queue: &str) -> bool {
        self.queue_lists.iter().any(|given| serves(given, queue))
    }
}

/// The queues of each of the config file's groups, unless the call is about just one of them.
pub(super) fn of_groups(call: &mut Call) -> Result<Vec<Vec<Queue>>> {
    let mut lists = Vec::new();
    if call.text("group")?.is_none() {
        let format = call.client()?.format();
        for group in call.config.sections("groups")? {
            call.group = Some(group);
            let settings = crate::cli::work::settings(call, format);
            call.group = None;
            lists.push(settings?.queues);
        }
    }
    Ok(lists)
}

pub(super) fn examine(admin: &Admin, planned: Option<&Planned>, report: &mut Report) -> Result<()> {
    let queues = admin.queues()?;
    let workers = admin.processes()?;
    for QueueStatus {
        name,
        size,
        paused,
        broken,
        ..
    } in &queues
    {
        if *broken {
            report.add(
                Verdict::Fault,
                "queues",
                format!("the key of {name} is not a list"),
            );
        } else if *paused && *size > 0 {
            let text = format!("{name} has {} and is paused", Count(*size as usize, "job"));
            report.add(Verdict::Warning, "queues", text);
        }
    }
    let orphans = admin.store().count_orphans(&workers)? as usize;
    if orphans > 0 {
        let text = format!("workers that do not respond hold {}", Count(orphans, "job"));
        report.add(Verdict::Warning, "queues", text);
    }
    let Some(planned) = planned else {
        return Ok(());
    };
    for name in &planned.limited_queues {
        if !planned.serves(name) && queues.iter().all(|queue| queue.name != *name) {
            let text = format!("{name} has limits, but there is no such queue");
            report.add(Verdict::Warning, "queues", text);
        }
    }
    for queue in unserved(&queues, &workers) {
        let name = &queue.name;
        let jobs = Count((queue.size + queue.waiting) as usize, "job");
        if !planned.serves(name) {
            let text =
                format!("{name} has {jobs}, and neither a running worker nor this one serves it");
            report.add(Verdict::Fault, "queues", text);
        }
    }
    report.or_ok(
        "queues",
        "each that has jobs has a worker, or would have this one",
    );

    for queue in queues
        .iter()
        .filter(|it| it.size > 0 && planned.serves(&it.name))
    {
        let unknown = unknown_classes(admin, queue, &planned.registry)?;
        if !unknown.is_empty() {
            let named = &unknown[..unknown.len().min(MOST_NAMED)];
            let more = if unknown.len() > MOST_NAMED {
                " and more"
            } else {
                ""
            };
            let text = format!(
                "{} has jobs with no handler: {}{more}",
                queue.name,
                named.join(", ")
            );
            report.add(Verdict::Fault, "classes", text);
        }
    }
    report.or_ok(
        "classes",
        "each that was found in this worker's queues has a handler",
    );
    Ok(())
}

fn unknown_classes(admin: &Admin, queue: &QueueStatus, registry: &Registry) -> Result<Vec<String>> {
    let place = Place::Queue(queue.name.clone());
    let rest = (queue.size as usize).saturating_sub(SAMPLE);
    let mut unknown = HashSet::new();
    for end in [
        Filter::new().limit(SAMPLE),
        Filter::new().reverse().limit(rest.min(SAMPLE)),
    ] {
        admin.for_all(&place, &end, &mut |job| {
            if let Some(class) = job.class().filter(|class| registry.find(class).is_none()) {
                unknown.insert(format!("{class:.100}"));
            }
        })?;
    }
    let mut unknown = Vec::from_iter(unknown);
    sort::ascending(&mut unknown);
    Ok(unknown)
}
