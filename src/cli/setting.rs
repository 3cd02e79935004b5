//! One value from a flag, the environment or the config file, which knows where it came from.

use std::fmt;
use std::time::Duration;

use super::config::Node;
use crate::clock::{SPAN_FORMS, parse_span};
use crate::error::{Error, Result};
use crate::parse::{self, COUNT_FORMS, SIZE_FORMS, SWITCH_FORMS};

#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub text: &'static str,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Flag(&'static str),
    Env(&'static str),
    File(Node),
}

impl Setting {
    pub(crate) fn number(self) -> Result<u32> {
        parse::count(self.text).ok_or_else(|| self.expected(COUNT_FORMS))
    }

    pub(crate) fn count(self) -> Result<usize> {
        self.number().map(|number| number as usize)
    }

    pub(crate) fn span(self) -> Result<Duration> {
        parse_span(self.text).ok_or_else(|| self.expected(SPAN_FORMS))
    }

    /// In bytes.
    pub(crate) fn size(self) -> Result<u64> {
        parse::size(self.text).ok_or_else(|| self.expected(SIZE_FORMS))
    }

    pub(crate) fn switch(self) -> Result<bool> {
        parse::switch(self.text).ok_or_else(|| self.expected(SWITCH_FORMS))
    }

    pub(crate) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(self.text.trim()));
        let names = || {
            choices
                .iter()
                .map(|(name, _)| *name)
                .collect::<Vec<_>>()
                .join(" or ")
        };
        chosen
            .map(|(_, value)| *value)
            .ok_or_else(|| self.expected(&names()))
    }

    pub(crate) fn expected(self, what: &str) -> Error {
        Error::invalid(format!(
            "{}: expected {what}, found {:.60}",
            self.origin, self.text
        ))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(name) => write!(f, "--{name}"),
            Self::Env(variable) => f.write_str(variable),
            Self::File(node) => node.fmt(f),
        }
    }
}
