//! A command that is started for each job.

use super::Program;
use super::hearing::{Close, Hearing};
use crate::handler::{Context, Runner};
use crate::job::JobResult;

impl Runner for Program {
    fn run(&self, cx: &Context) -> JobResult {
        let variables = [
            ("STDQ_JID", cx.jid()),
            ("STDQ_CLASS", cx.class()),
            ("STDQ_QUEUE", cx.queue()),
            ("STDQ_ATTEMPT", &cx.attempt().to_string()),
            ("STDQ_CURSOR", &cx.cursor_text().unwrap_or_default()),
            ("STDQ_BATCH", &cx.batch().unwrap_or_default()),
        ];
        let mut process = self.start(cx.payload.args(), &variables)?;
        process.pipes.send(cx.payload.args().text());
        process.pipes.end_input();

        let mut hearing = Hearing::new(cx);
        match (hearing.follow(&mut process, false), hearing.answer.take()) {
            (Close::Objection(failure), _) | (_, Some(Err(failure))) => Err(failure),
            (Close::Ended(status), _) if !status.success() => Err(hearing.failure(status, "")),
            _ => Ok(()),
        }
    }

    fn close(&self) {}
}
