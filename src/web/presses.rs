//! The latest presses of buttons. They are remembered so that a press that arrives twice counts
//! once, and so that its note is shown once and cannot be made up by a link.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::html::{Html, html};
use super::parts::note;
use crate::error::Result;
use crate::random;
use crate::util::threads::lock;

const REMEMBERED: usize = 256;

#[derive(Default)]
pub(crate) struct Presses {
    latest: Mutex<VecDeque<Arc<Press>>>,
    hasher: RandomState,
}

struct Press {
    id: String,
    /// The hash of what was sent, which names the button and the view of the page that it was on.
    button: Option<u64>,
    note: OnceLock<Result<Html>>,
    is_shown: AtomicBool,
}

impl Presses {
    /// Makes the change, unless this button has made it before. Returns the id of its note.
    pub(super) fn once(
        &self,
        button: Option<&str>,
        change: &dyn Fn() -> Result<Html>,
    ) -> Result<String> {
        let button = button.map(|button| self.hasher.hash_one(button));
        let press = Arc::new(Press {
            id: random::id(),
            button,
            note: OnceLock::new(),
            is_shown: AtomicBool::new(false),
        });
        let outcome = press.note.get_or_init(|| match self.add(&press) {
            None => change(),
            Some(first) => {
                let repeated = note("warn", &"Nothing was changed by the second press.");
                Ok(html!(
                    "{}{}",
                    first.note.wait().as_ref().map_err(Clone::clone)?,
                    repeated
                ))
            }
        });
        if let Err(error) = outcome {
            // What failed may be tried again.
            lock(&self.latest).retain(|other| other.id != press.id);
            return Err(error.clone());
        }
        Ok(press.id.clone())
    }

    /// A note that has not been shown yet.
    pub(super) fn take_note(&self, id: &str) -> Option<Html> {
        let latest = lock(&self.latest);
        let press = latest.iter().find(|press| press.id == id)?;
        if press.is_shown.swap(true, Ordering::Relaxed) {
            return None;
        }
        press.note.get()?.clone().ok()
    }

    /// Returns the first press of the same button, if this is not it.
    fn add(&self, press: &Arc<Press>) -> Option<Arc<Press>> {
        let mut latest = lock(&self.latest);
        let is_same = |other: &&Arc<Press>| press.button.is_some() && other.button == press.button;
        let first = latest.iter().find(is_same).cloned();
        if latest.len() == REMEMBERED {
            latest.pop_front();
        }
        latest.push_back(press.clone());
        first
    }
}
