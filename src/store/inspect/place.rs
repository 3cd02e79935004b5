//! The places where a job can be, by the names that operators use.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Where to look for jobs. It displays as, and parses from, the word that `stdq ls` takes.
///
/// ```
/// use stdq::admin::Place;
///
/// assert_eq!("queue:mail".parse::<Place>()?, Place::Queue("mail".into()));
/// assert_eq!(Place::Dead.to_string(), "dead");
/// # Ok::<(), stdq::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// `queue:NAME`, in the order that its jobs run.
    Queue(String),
    /// `schedule`, soonest first. With Resque it also has the jobs that wait for a retry.
    Schedule,
    /// `retry`, soonest first. Resque has no such set.
    Retry,
    /// `dead`, oldest first. With Resque it is the `failed` list, and the payloads that are no job.
    Dead,
    /// `waiting`: the jobs that wait for any limit.
    Waiting,
    /// `waiting:LIMIT`: those that wait for the limit with this [id](crate::admin::LimitStatus::id).
    Limit(String),
    /// `ordered`: the jobs that wait behind the first of any ordered key.
    Ordered,
    /// `ordered:KEY`: those behind the first of this [key](crate::admin::OrderStatus::key), in their order.
    Order(String),
    /// `held`: the jobs that stdq's workers have taken, whether or not they have started.
    Held,
    /// `running`: what every worker, Ruby's too, was running at its last heartbeat.
    Running,
    /// `anywhere`: every queue, and all the other places but `running`.
    Anywhere,
}

const WORDS: [(&str, Place); 10] = [
    ("schedule", Place::Schedule),
    ("retry", Place::Retry),
    ("dead", Place::Dead),
    ("waiting", Place::Waiting),
    ("ordered", Place::Ordered),
    ("held", Place::Held),
    ("running", Place::Running),
    ("anywhere", Place::Anywhere),
    // As tables head them.
    ("scheduled", Place::Schedule),
    ("retries", Place::Retry),
];

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let place = match text.split_once(':').filter(|(_, name)| !name.is_empty()) {
            Some(("queue", name)) => Some(Self::Queue(name.to_owned())),
            Some(("waiting", id)) => Some(Self::Limit(id.to_owned())),
            Some(("ordered", key)) => Some(Self::Order(key.to_owned())),
            _ => WORDS
                .into_iter()
                .find(|(word, _)| *word == text)
                .map(|(_, place)| place),
        };
        let places =
            "queue:NAME, schedule, retry, dead, waiting, ordered, held, running or anywhere";
        place.ok_or_else(|| Error::invalid(format!("there is no place {text:.60}; give {places}")))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(name) => write!(f, "queue:{name}"),
            Self::Limit(id) => write!(f, "waiting:{id}"),
            Self::Order(key) => write!(f, "ordered:{key}"),
            _ => f.write_str(
                WORDS
                    .iter()
                    .find(|(_, place)| place == self)
                    .map_or("", |(word, _)| word),
            ),
        }
    }
}
