//! Hearing of changes without polling, through Redis's client-side tracking.
//!
//! Reading a key arms one notice of its next change. Only plain reads arm alike on Redis and Valkey.

use std::sync::Arc;
use std::time::Duration;

use super::{Store, naming_key};
use crate::error::{ErrorKind, Result};
use crate::redis::{Command, Connection, Reply, Socket};

/// A connection of its own, on which notices arrive. Each call on it still takes a token.
pub(crate) struct Watch {
    connection: Connection,
    /// False where the server refuses tracking, and no notice will come.
    pub tracking: bool,
}

/// Which armed keys have changed.
#[derive(Default)]
pub(crate) struct Notice {
    /// The queues whose lists have.
    pub queued: Vec<String>,
    /// The queues whose waitlists have.
    pub waiting: Vec<String>,
    /// A key that `survey` reads.
    pub others: bool,
    /// Every key has.
    pub flushed: bool,
}

pub(crate) struct Survey {
    /// Empty unless it was asked for.
    pub all_queues: Vec<String>,
    pub paused: Vec<String>,
    pub all_paused: bool,
    /// Orders for this worker, oldest first. They are now gone from Redis.
    pub signals: Vec<String>,
    #[cfg(feature = "cron")]
    pub has_added_schedules: bool,
}

/// What some queues had as they were armed. A change just before sends no notice.
pub(crate) struct Armed {
    pub any_queued: bool,
    pub any_waiting: bool,
}

impl Store {
    pub(crate) fn watch(&self) -> Result<Watch> {
        let _permit = self.token()?;
        let mut connection = self.server.connect()?;
        let upgraded = connection.call(&[&"HELLO", &3]);
        let tracking =
            match upgraded.and_then(|_| connection.call(&[&"CLIENT", &"TRACKING", &"ON"])) {
                Ok(_) => true,
                Err(error) if error.kind() == ErrorKind::Refused => false,
                Err(error) => return Err(error),
            };
        Ok(Watch {
            connection,
            tracking,
        })
    }
}

impl Watch {
    pub(crate) fn socket(&self) -> Socket {
        self.connection.share_socket()
    }

    /// Reads and arms what steers a worker, and arms the sets in which things become due.
    pub(crate) fn survey(
        &mut self,
        store: &Store,
        identity: &str,
        list_queues: bool,
    ) -> Result<Survey> {
        let keys = &store.keys;
        // On a Cluster, the layout's leaving this node says that the slot has moved.
        let mut exists = Command::new(&[&"EXISTS", &keys.layout(), &keys.limits()]);
        for set in keys.peer().due_sets(keys) {
            exists.extend(&[&set]);
        }
        let signals = keys.signals(identity);
        let queues = list_queues.then(|| keys.queues());
        let switch = keys.peer().pause_all_key(keys);
        let paused = keys.paused();
        let reads = [
            ("LLEN", Some(&signals)),
            ("SMEMBERS", Some(&paused)),
            ("SMEMBERS", queues.as_ref()),
            ("GET", switch.as_ref()),
        ];
        let mut commands = vec![exists];
        for (command, key) in reads {
            commands.extend(key.map(|key| Command::new(&[&command, key])));
        }
        #[cfg(feature = "cron")]
        commands.push(Command::new(&[&"EXISTS", &keys.own("cron:next", "")]));

        let _permit = store.token()?;
        let mut replies = self.connection.pipeline(&commands)?.into_iter().skip(1);
        let mut next = |key: Option<&String>| match key {
            Some(key) => self.accept_or_complain(store, replies.next().unwrap_or_default(), key),
            None => Ok(Reply::Nil),
        };
        let waiting = next(Some(&signals))?.integer();
        let paused = next(Some(&paused))?.into_texts();
        let all_queues = next(queues.as_ref())?.into_texts();
        let all_paused = next(switch.as_ref())?
            .text()
            .trim()
            .eq_ignore_ascii_case("true");
        let signals = match waiting {
            0 => Vec::new(),
            count => self
                .connection
                .call(&[&"RPOP", &signals, &count])?
                .into_texts(),
        };
        Ok(Survey {
            all_queues,
            paused,
            all_paused,
            signals,
            #[cfg(feature = "cron")]
            has_added_schedules: replies.next().is_some_and(|found| found.integer() > 0),
        })
    }

    /// A key of the wrong type reads as empty, so that the queues are still served.
    fn accept_or_complain(&mut self, store: &Store, reply: Reply, key: &str) -> Result<Reply> {
        let is_wrong_type = matches!(&reply, Reply::Error(said) if said.starts_with("WRONGTYPE"));
        match self.connection.accept(naming_key(reply, key)) {
            Err(error) if is_wrong_type => {
                store.complain(error);
                Ok(Reply::Nil)
            }
            outcome => outcome,
        }
    }

    /// Arms the lists and the waitlists of these queues, of which there must be some.
    pub(crate) fn arm(&mut self, store: &Store, queues: &[Arc<str>]) -> Result<Armed> {
        let mut lists = Command::new(&[&"EXISTS"]);
        let mut waitlists = lists.clone();
        for name in queues {
            lists.extend(&[&store.keys.queue(name)]);
            waitlists.extend(&[&store.keys.waitlists_of_queue(name)]);
        }
        let _permit = store.token()?;
        let [lists, waitlists] =
            Reply::Array(self.connection.pipeline(&[lists, waitlists])?).into_parts();
        Ok(Armed {
            any_queued: self.connection.accept(lists)?.integer() > 0,
            any_waiting: self.connection.accept(waitlists)?.integer() > 0,
        })
    }

    pub(crate) fn wait(&mut self, store: &Store, timeout: Duration) -> Result<Notice> {
        let list_prefix = store.keys.queue("");
        let waitlists_prefix = store.keys.waitlists_of_queue("");
        let mut notice = Notice::default();
        self.connection.await_push(timeout)?;
        while !self.connection.pushes.is_empty() {
            for changed in self
                .connection
                .pushes
                .drain(..)
                .filter_map(|mut message| message.pop())
            {
                notice.flushed |= changed == Reply::Nil;
                for key in changed.into_texts() {
                    if let Some(queue) = key.strip_prefix(&list_prefix) {
                        notice.queued.push(queue.to_owned());
                    } else if let Some(queue) = key.strip_prefix(&waitlists_prefix) {
                        notice.waiting.push(queue.to_owned());
                    } else {
                        notice.others = true;
                    }
                }
            }
            self.connection.await_push(Duration::ZERO)?;
        }
        Ok(notice)
    }
}
