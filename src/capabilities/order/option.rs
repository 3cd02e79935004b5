//! The option that orders a class's jobs.

use crate::capabilities::unique::key_of;
use crate::job::args;
use crate::json::{Error, Object, Raw, Value};
use crate::parse;

/// Which jobs run one at a time, in the order of their pushes, for [`Job::ordered`](crate::Job::ordered).
///
/// Only a key's first job is in a queue, and its end releases the next. So the order holds across
/// workers, retries, snoozes and crashes, while other keys run in parallel.
///
/// ```
/// use stdq::{Job, Order};
///
/// // One account's events, of either class, and none after one that died.
/// const BY_ACCOUNT: Order = Order::by("0").name("events").stop_on_death();
/// const OPEN: Job<u64> = Job::new("OpenJob").ordered(BY_ACCOUNT);
/// const CLOSE: Job<u64> = Job::new("CloseJob").ordered(BY_ACCOUNT);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub(crate) by: Option<&'static str>,
    name: Option<&'static str>,
    stops_on_death: bool,
}

impl Order {
    /// One key for all jobs of the class.
    pub const fn all() -> Self {
        Self {
            by: None,
            name: None,
            stops_on_death: false,
        }
    }

    /// One key for each value of an argument. The path `"0"` is the first argument, and
    /// `"0.account"` or just `"account"` is its member. Jobs that lack it share a key.
    pub const fn by(path: &'static str) -> Self {
        Self {
            by: Some(path),
            ..Self::all()
        }
    }

    /// Keys go under this name instead of the class's, so that several classes share an order.
    #[must_use]
    pub const fn name(mut self, name: &'static str) -> Self {
        self.name = Some(name);
        self
    }

    /// A job that goes to the dead set stops its key, until an operator retries or deletes it.
    #[must_use]
    pub const fn stop_on_death(mut self) -> Self {
        self.stops_on_death = true;
        self
    }

    /// The name that it shares, if arguments follow that in its keys.
    pub(crate) fn keyed_name(&self) -> Option<&'static str> {
        self.by.and(self.name)
    }

    pub(super) fn mark(self, class: &str, list: Raw) -> Value {
        mark(
            self.name.unwrap_or(class),
            self.by,
            self.stops_on_death,
            list,
        )
    }
}

/// The mark for one job's own setting, which has the form of the config file's. It is `false` for none.
pub(crate) fn mark_from_setting(setting: Raw, class: &str, list: Raw) -> Result<Value, Error> {
    if !setting.is_object() {
        return match parse::switch(&setting.as_word()) {
            Some(true) => Ok(Order::all().mark(class, list)),
            Some(false) => Ok(Value::Bool(false)),
            None => Err(Error::expected(
                "true, false, or an object with \"by\"",
                setting,
            )),
        };
    }
    setting.only(&["by", "name", "on_death"])?;
    let member = |name| setting.get(name).filter(|it| it.text() != "null");
    let stops = match member("on_death").map(|it| (it.as_word(), it)) {
        Some((word, _)) if word == "stop" => true,
        Some((word, raw)) if word != "skip" => return Err(Error::expected("skip or stop", raw)),
        _ => false,
    };
    let (name, by) = (
        member("name").map(Raw::as_word),
        member("by").map(Raw::as_word),
    );
    Ok(mark(
        name.as_deref().unwrap_or(class),
        by.as_deref(),
        stops,
        list,
    ))
}

/// What the payload carries, so that any worker can release the next job.
fn mark(name: &str, by: Option<&str>, stops_on_death: bool, list: Raw) -> Value {
    let mut key = name.to_owned();
    if let Some(value) = by.and_then(|path| args::at(list, path)) {
        key.extend([":", &key_of(value)]);
    }
    let mut mark = Object::default();
    mark.insert("key", key);
    if stops_on_death {
        mark.insert("stops", true);
    }
    Value::Object(mark)
}
