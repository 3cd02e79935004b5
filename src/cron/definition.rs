//! An added schedule as the JSON that Redis keeps.

use std::time::Duration;

use super::Schedule;
use crate::clock::milliseconds;
use crate::error::Result;
use crate::job::Request;
use crate::json::{self, Raw, ToJson, Value};

/// A schedule whose zone has not been loaded.
pub(super) struct Definition {
    pub expression: String,
    pub zone: String,
    pub description: String,
    pub catch_up: Duration,
    pub request: Request,
}

impl Definition {
    pub(super) fn read(text: &str) -> Result<Self> {
        let raw = Raw::new(text)?;
        Ok(Self {
            expression: raw.member("schedule")?,
            zone: raw.member("zone")?,
            description: raw.member("description")?,
            catch_up: Duration::from_millis(raw.member("catch_up_ms")?),
            request: raw.member("job")?,
        })
    }

    /// Equal schedules have equal text, so that setting one again changes nothing.
    /// `schedules.lua` relies on the order of the first three members.
    pub(super) fn write(schedule: &Schedule) -> String {
        let mut job = schedule.request.to_json();
        if let (Value::Object(job), None) = (&mut job, schedule.request.get("jid")) {
            job.remove("jid");
        }
        json::to_text(&crate::json!({
            "schedule": schedule.expression,
            "zone": schedule.zone,
            "description": schedule.description,
            "catch_up_ms": milliseconds(schedule.catch_up),
            "job": job
        }))
    }
}
