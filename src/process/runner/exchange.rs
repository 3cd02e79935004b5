//! A job or a question that a process has been sent, until it is answered.

use std::sync::Arc;
use std::time::Instant;

use super::inbox::Inbox;
use super::input::Input;
use super::member::{Member, Stage};
use super::pool::{Loss, Pool};

/// What its thread hears of the process.
pub(super) enum Event {
    Answer(String),
    Lost(Loss),
}

pub(super) struct Exchange<'a> {
    pool: &'a Pool,
    member: u32,
    pub id: u64,
    pub pid: Option<u32>,
    pub inbox: Arc<Inbox>,
    input: Option<Arc<Input>>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(pool: &'a Pool, member: &mut Member, id: u64) -> Self {
        let inbox = Arc::new(Inbox::default());
        member.exchanges.push((id, inbox.clone()));
        member.last_active = Instant::now();
        Self {
            pool,
            member: member.id,
            id,
            pid: member.pid,
            inbox,
            input: member.input.clone(),
        }
    }

    pub(super) fn send(&self, line: &str) {
        if let Some(input) = &self.input {
            input.send(line);
        }
    }

    pub(super) fn retire_the_process(&self) {
        self.pool.with_member(self.member, Member::retire);
    }

    pub(super) fn kill_the_process(&self) {
        self.pool.with_member(self.member, |member| {
            member.stage = Stage::Retiring;
            member.must_be_killed = true;
        });
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.inbox.close();
        self.pool.with_member(self.member, |member| {
            member.exchanges.retain(|(id, _)| *id != self.id);
            member.last_active = Instant::now();
        });
    }
}
