//! Where a JSON text is wrong, and how.

use std::fmt;

use super::Raw;

/// Bad syntax with its line and column, or a value of the wrong shape with its path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    path: String,
    problem: String,
    position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Position {
    line: usize,
    column: usize,
}

impl Error {
    /// For a [`FromJson`](super::FromJson) of your own: "expected `what`, found `found`".
    pub fn expected(what: &str, found: Raw<'_>) -> Self {
        let text = found.text();
        let end = text
            .char_indices()
            .nth(40)
            .map_or(text.len(), |(end, _)| end);
        let more = if end < text.len() { "…" } else { "" };
        Self::new(format!("expected {what}, found {}{more}", &text[..end]))
    }

    pub(crate) fn new(problem: String) -> Self {
        Self(Box::new(Details {
            path: String::new(),
            problem,
            position: None,
        }))
    }

    pub(super) fn syntax(before: &[u8], problem: &str) -> Self {
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        let this_line = before.iter().rev().take_while(|&&byte| byte != b'\n');
        let column = 1 + this_line.filter(|&&byte| byte & 0xc0 != 0x80).count();
        let mut error = Self::new(problem.to_owned());
        error.0.position = Some(Position { line, column });
        error
    }

    /// For a text that starts on this line of a file.
    #[cfg(feature = "cli-work")]
    pub(crate) fn starting_on_line(mut self, first: usize) -> Self {
        if let Some(position) = &mut self.0.position {
            position.line += first - 1;
        }
        self
    }

    /// Puts one more step in front of the path.
    pub(crate) fn under(mut self, step: fmt::Arguments) -> Self {
        self.0.path = format!("{step}{}", self.0.path);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.0.path.strip_prefix('.').unwrap_or(&self.0.path);
        if !path.is_empty() {
            write!(f, "{path}: ")?;
        }
        f.write_str(&self.0.problem)?;
        if let Some(Position { line, column }) = self.0.position {
            write!(f, " at line {line}, column {column}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl From<Error> for crate::error::Error {
    fn from(error: Error) -> Self {
        Self::invalid(error.to_string())
    }
}
