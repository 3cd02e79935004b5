//! The config file's `jobs`: each class's options, on top of those of its handler if it has one.

use std::time::Duration;

use super::call::Call;
use super::config::Node;
use super::setting::Setting;
use crate::capabilities::limits::Limit;
use crate::capabilities::limits::{LimitList, QueueLimits};
use crate::capabilities::order::Order;
use crate::capabilities::unique::Unique;
use crate::error::Result;
use crate::handler::ANY_CLASS;
use crate::job::{Backoff, Options, RETRY_OPTIONS, Retry};

const KEYS: &[&[&str]] = &[
    &[
        "queue",
        "tags",
        "retry",
        "retry_for",
        "retry_queue",
        "backoff",
        "dead",
    ],
    &["timeout", "expires_in", "unique", "limit"],
    &["keep", "ordered", "max_snoozes", "hide_args"],
    #[cfg(feature = "process")]
    super::programs::KEYS,
];

/// Finds a mistake in any class, whichever of them the command goes on to use.
pub(super) fn check(config: Node) -> Result<()> {
    queue_limits(config)?;
    config
        .sections("jobs")?
        .into_iter()
        .try_for_each(check_class)
}

pub(super) fn check_class(job: Node) -> Result<()> {
    apply(job, Options::DEFAULT).map(drop)
}

impl Call {
    /// The options for pushing or running a job of this class.
    pub(super) fn options(&self, class: &str) -> Result<Options> {
        self.own_options(self.name_for_options(class))
    }

    pub(super) fn name_for_options<'a>(&self, class: &'a str) -> &'a str {
        let is_named = self.section(class).or(self.declared(class)).is_some()
            || self.registry.own_position(class).is_some();
        if is_named { class } else { ANY_CLASS }
    }

    /// A class's options, with no regard to those for any class.
    pub(super) fn own_options(&self, class: &str) -> Result<Options> {
        let mut built_in = match self.registry.own_position(class) {
            Some(index) => self.registry.handlers[index].options,
            None => Options::DEFAULT,
        };
        let declared = self.declared(class).map(|node| node.raw.text());
        built_in.declared = declared.or(self.app.is_loaded.then_some("{}"));
        // An app's class that the file does not name is still among those that `*` stands for.
        let layers = match (self.declared(class), self.section(class)) {
            (Some(declared), None) => [self.section(ANY_CLASS), Some(declared)],
            (declared, section) => [declared, section],
        };
        let mut layers = layers.into_iter().flatten();
        layers.try_fold(built_in, |options, job| apply(job, options))
    }

    fn declared(&self, class: &str) -> Option<Node> {
        let mut classes = self.app.classes.iter().copied();
        classes.find(|declared| declared.name() == class)
    }

    fn section(&self, class: &str) -> Option<Node> {
        self.config.get("jobs")?.get(class)
    }
}

fn apply(job: Node, mut options: Options) -> Result<Options> {
    job.only(&KEYS.concat())?;
    options.queue = job.word("queue")?.unwrap_or(options.queue);
    apply_retries(job, &mut options)?;
    options.timeout = job.read("timeout", Setting::span)?.or(options.timeout);
    options.expires_in = job
        .read("expires_in", Setting::span)?
        .or(options.expires_in);
    options.isolate = job
        .read("isolate", Setting::switch)?
        .unwrap_or(options.isolate);
    options.memory_limit = job
        .read("memory_limit", Setting::size)?
        .or(options.memory_limit);
    if let Some(node) = job.get("unique") {
        options.unique = unique(node)?;
    }
    options.keep = job.read("keep", Setting::span)?.or(options.keep);
    options.max_snoozes = job
        .read("max_snoozes", Setting::number)?
        .or(options.max_snoozes);
    options.hides_args = job
        .read("hide_args", Setting::switch)?
        .unwrap_or(options.hides_args);
    if let Some(node) = job.get("ordered") {
        options.order = order(node)?;
    }
    if let Some(tags) = job.get("tags") {
        options.tags = list(tags, |tag| Ok(tag.text))?;
    }
    if let Some(node) = job.get("limit") {
        options.limits = limit_list(node, &options.limits)?;
    }
    Ok(options)
}

fn apply_retries(job: Node, options: &mut Options) -> Result<()> {
    let mut overrides = RETRY_OPTIONS.to_vec();
    overrides.retain(|name| job.get(name).is_some());
    options.retry = job.read("retry", retry)?.unwrap_or(options.retry);
    // A span takes the place of a count, so a count must end a span that the class declares.
    let is_limited = job.get("retry").is_some_and(|it| it.raw.text() != "true");
    match job.read("retry_for", Setting::span)? {
        Some(_) if is_limited => return Err(job.wrong(r#"give "retry" or "retry_for", not both"#)),
        Some(span) => options.retry_for = Some(span),
        None if is_limited => {
            options.retry_for = None;
            overrides.push("retry_for");
        }
        None => {}
    }
    options.retry_queue = job.word("retry_queue")?.or(options.retry_queue);
    options.dead = job.read("dead", Setting::switch)?.unwrap_or(options.dead);
    if let Some(waits) = job.get("backoff") {
        options.backoff = Backoff::Listed(list(waits, Setting::span)?);
    }
    options.overrides = overrides.leak();
    Ok(())
}

fn list<T>(node: Node, read: fn(Setting) -> Result<T>) -> Result<&'static [T]> {
    Ok(node
        .items()
        .into_iter()
        .map(|item| read(item.setting()?))
        .collect::<Result<Vec<_>>>()?
        .leak())
}

fn retry(setting: Setting) -> Result<Option<Retry>> {
    match (setting.number(), setting.switch()) {
        (Ok(count), _) => Ok(Some(Retry::Times(count))),
        (_, Ok(true)) => Ok(Some(Retry::Times(25))),
        (_, Ok(false)) => Ok(Some(Retry::Discard)),
        _ => Err(setting.expected("a number of retries, true or false")),
    }
}

fn unique(node: Node) -> Result<Option<Unique>> {
    if node.raw.is_object() {
        node.only(Unique::KEYS)?;
    }
    let unique = Unique::from_setting(node.raw).map_err(|error| node.wrong(&error.to_string()))?;
    let by = node.word("by")?;
    Ok(unique.map(|unique| by.map_or(unique, |path| unique.by(path))))
}

fn order(node: Node) -> Result<Option<Order>> {
    // Here "0" and "1" would be meant as paths.
    let is_number = node.setting().and_then(Setting::number).is_ok();
    if let Some(is_on) = node
        .setting()
        .and_then(Setting::switch)
        .ok()
        .filter(|_| !is_number)
    {
        return Ok(is_on.then(Order::all));
    }
    node.only(&["by", "name", "on_death"])?;
    let mut order = node.word("by")?.map_or(Order::all(), Order::by);
    if let Some(name) = node.word("name")? {
        order = order.name(name);
    }
    let stops = |choice: Setting| choice.choice(&[("skip", false), ("stop", true)]);
    if node.read("on_death", stops)? == Some(true) {
        order = order.stop_on_death();
    }
    Ok(Some(order))
}

pub(super) fn queue_limits(config: Node) -> Result<QueueLimits> {
    let mut all = QueueLimits::default();
    for queue in config.sections("queue_limits")? {
        *all.of(queue.name()) = limit_list(queue, &LimitList::EMPTY)?;
    }
    all.check().map(|()| all)
}

fn limit_list(node: Node, built_in: &LimitList) -> Result<LimitList> {
    let mut given = Vec::new();
    for section in node.items() {
        given.extend(limits(section)?);
    }
    let list = built_in.overlaid(&given);
    list.check(&node.to_string()).map(|()| list)
}

fn limits(node: Node) -> Result<Vec<Limit>> {
    node.only(&["per_process", "concurrent", "rate", "per", "by", "name"])?;
    if let (Some(per), None) = (node.get("per"), node.get("rate")) {
        return Err(per.wrong("it is the interval of a \"rate\", so give that too"));
    }
    let interval = node
        .read("per", Setting::span)?
        .unwrap_or(Duration::from_secs(1));
    let limits = [
        node.read("per_process", Setting::number)?
            .map(Limit::per_process),
        node.read("concurrent", Setting::number)?
            .map(Limit::concurrent),
        node.read("rate", Setting::number)?
            .map(|count| Limit::rate(count, interval)),
    ];
    let by = node.word("by")?;
    let name = node.word("name")?;
    let limits = limits
        .into_iter()
        .flatten()
        .map(|limit| by.map_or(limit, |path| limit.by(path)));
    let limits: Vec<_> = limits
        .map(|limit| name.map_or(limit, |name| limit.name(name)))
        .collect();
    if limits.is_empty() || limits.iter().any(Limit::lets_nothing_run) {
        return Err(node.wrong("give \"per_process\", \"concurrent\" or \"rate\", above zero"));
    }
    Ok(limits)
}
