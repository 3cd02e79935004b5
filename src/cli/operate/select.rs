//! The place and the filter that a command line names.

use crate::admin::{Filter, Place};
use crate::cli::call::Call;
use crate::cli::flags::Flag;
use crate::cli::output::remark;
use crate::cli::setting::Setting;
use crate::error::{Error, Result};

pub(super) const FLAGS: &[Flag] = &[
    Flag::new(
        "jid",
        "JID",
        "only the job with this jid, or the id that ls shows; can be repeated",
    ),
    Flag::new(
        "class",
        "CLASS",
        "only jobs of this class, or with this Active Job inside",
    ),
    Flag::new("queue", "NAME", "only jobs of this queue").short('q'),
    Flag::new(
        "text",
        "TEXT",
        "only jobs with this text in their arguments or error",
    ),
    Flag::new(
        "value",
        "VALUE",
        "only jobs with exactly this string or number in their arguments",
    ),
    Flag::new(
        "error",
        "CLASS",
        "only jobs whose last error was of this class",
    ),
    Flag::new("batch", "BATCH_ID", "only members of this batch"),
    Flag::new("limit", "N", "only the first N that match").short('n'),
    SHOW_ARGS,
];

pub(super) const SHOW_ARGS: Flag = Flag::new(
    "show-args",
    "",
    "show and search even the arguments that a class hides",
);

pub(super) fn remark_on_unsearched(has_any: bool) {
    if has_any {
        remark("hidden arguments were not searched; give --show-args");
    }
}

type Narrow = fn(Filter, &'static str) -> Filter;

impl Call {
    pub(super) fn place(&self) -> Result<Option<Place>> {
        match self.given.words[..] {
            [] => Ok(None),
            [place] => place.parse().map(Some),
            [_, extra, ..] => Err(Error::invalid(format!(
                "give one place, and not also {extra:.60}"
            ))),
        }
    }

    /// A mistake here could delete the wrong jobs, so no value is ignored, and none may be empty.
    pub(super) fn filter(&self) -> Result<Filter> {
        let conditions: [(_, Narrow); 7] = [
            ("jid", Filter::id),
            ("class", Filter::class),
            ("queue", Filter::queue),
            ("text", Filter::text),
            ("value", Filter::value),
            ("error", Filter::error),
            ("batch", Filter::batch),
        ];
        let mut filter = Filter::new();
        filter.limit = self.read("limit", Setting::count)?;
        for (name, narrow) in conditions {
            let values = self.all(name)?;
            if values.iter().any(|value| value.text.is_empty()) {
                return Err(Error::invalid(format!(
                    "--{name} is empty; give it a value, or leave it out"
                )));
            } else if values.len() > 1 && name != "jid" {
                return Err(Error::invalid(format!(
                    "give --{name} once; only --jid can be repeated"
                )));
            }
            for value in values {
                filter = narrow(filter, value.text);
            }
        }
        Ok(filter)
    }
}
