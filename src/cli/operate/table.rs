//! Rows of JSON as aligned text, so that people and scripts are shown the same facts.

use std::iter::repeat_n;

use crate::cli::output::print;
use crate::clock::Moment;
use crate::error::Result;
use crate::json::{Object, ToJson, Value};
use crate::log::printable;
use crate::sys::terminal;

/// Off a terminal nothing is cut, but one long cell must not pad all the others.
const WIDEST: usize = 64;
const NARROWEST: usize = 7;

/// A member of each row, and how to show it. Its title is its name in capitals, without any `_at`.
pub(in crate::cli) type Column = (&'static str, Kind);

#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli) enum Kind {
    /// Never cut, since people copy it.
    Name,
    Text,
    Count,
    /// Seconds.
    Span,
    /// Unix seconds, shown as a distance from now.
    Time,
    Bytes,
    /// Only in JSON.
    Hidden,
}

/// One value for each column.
pub(in crate::cli) fn row(columns: &[Column], values: &[&dyn ToJson]) -> Value {
    let mut row = Object::default();
    columns.iter().zip(values).for_each(|((name, _), value)| row.set(name, value.to_json()));
    Value::Object(row)
}

/// The lines of a table, titles first. A column with nothing to show is left out. To fit the room,
/// text is cut, and then the last columns go. A caption replaces the first title.
pub(super) fn lines(
    columns: &[Column],
    rows: &[Value],
    now: Moment,
    room: Option<usize>,
    caption: Option<&str>,
) -> Vec<String> {
    let mut shown = Vec::<(Kind, Vec<String>)>::new();
    for &(name, kind) in columns {
        let mut cells = vec![name.trim_end_matches("_at").replace('_', " ").to_ascii_uppercase()];
        cells.extend(rows.iter().map(|row| cell(&row[name], kind, now)));
        if kind != Kind::Hidden && cells[1..].iter().any(|cell| !cell.is_empty()) {
            caption.filter(|_| shown.is_empty()).inspect(|caption| cells[0] = (*caption).to_owned());
            shown.push((kind, cells));
        }
    }
    let cuts_at = |kind| room.filter(|_| kind == Kind::Text);
    let widest = |cells: &[String]| cells.iter().map(|cell| width(cell)).max().unwrap_or(0);
    let mut widths: Vec<_> =
        shown.iter().map(|(kind, cells)| widest(cells).min(cuts_at(*kind).unwrap_or(WIDEST))).collect();
    while widths.len() > 1
        && room.is_some_and(|room| widths.iter().map(|width| width + 2).sum::<usize>() > room + 2)
    {
        let flexible = widths.iter_mut().zip(&shown).filter(|(_, (kind, _))| *kind == Kind::Text);
        match flexible.map(|(width, _)| width).max_by_key(|width| **width) {
            Some(width) if *width > NARROWEST => *width -= 1,
            _ => drop(widths.pop()),
        }
    }
    let line = |row: usize| {
        let mut line = String::new();
        for ((kind, cells), &column) in shown.iter().zip(&widths) {
            let text = clip(&cells[row], cuts_at(*kind).map_or(usize::MAX, |_| column));
            let padding = String::from_iter(repeat_n(' ', column.saturating_sub(width(&text))));
            let is_left = matches!(kind, Kind::Name | Kind::Text);
            line.extend(if is_left { [&text, &padding, "  "] } else { [&padding, &text, "  "] });
        }
        line.trim_end().to_owned()
    };
    (0..=rows.len()).map(line).collect()
}

/// Prints rows as JSON Lines, or as a table that fits the terminal.
pub(in crate::cli) fn show(columns: &[Column], rows: &[Value], now: Moment, as_json: bool) -> Result<()> {
    let lines = match as_json || rows.is_empty() {
        true => rows.iter().map(|row| printable(row)).collect(),
        false => lines(columns, rows, now, terminal::size().map(|(columns, _)| columns), None),
    };
    print(&lines.iter().flat_map(|line| [line, "\n"]).collect::<String>())
}

pub(super) fn cell(value: &Value, kind: Kind, now: Moment) -> String {
    let text = match value {
        Value::Null | Value::Bool(false) => return String::new(),
        Value::Bool(true) => return "yes".to_owned(),
        Value::String(text) => return printable(text),
        Value::Array(items) => return Vec::from_iter(items.iter().map(|it| cell(it, kind, now))).join(","),
        number => number.to_string(),
    };
    let moment = Moment::from_score(&text).unwrap_or_default();
    match kind {
        Kind::Span => span(moment - Moment::default()),
        Kind::Time if moment > now => format!("in {}", span(moment - now)),
        Kind::Time => format!("{} ago", span(now - moment)),
        Kind::Bytes => {
            let tenths = text.parse::<u64>().unwrap_or(0) / ((1 << 20) / 10);
            format!("{}.{} MiB", tenths / 10, tenths % 10)
        }
        _ => text,
    }
}

/// In its two largest units, as in `3h05m`.
fn span(span: std::time::Duration) -> String {
    match span.as_secs() {
        0 if span.is_zero() => "0s".to_owned(),
        0 if span.as_millis() == 0 => "<1ms".to_owned(),
        0 => format!("{}ms", span.as_millis()),
        seconds @ ..10 => format!("{seconds}.{}s", span.subsec_millis() / 100),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// Ends it with an ellipsis if it is wider than `room`.
pub(super) fn clip(text: &str, mut room: usize) -> String {
    if width(text) <= room {
        return text.to_owned();
    }
    let fits = |letter: &char| {
        room = room.saturating_sub(letter_width(*letter));
        room > 0
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn width(text: &str) -> usize {
    text.chars().map(letter_width).sum()
}

/// The large blocks of accents, East Asian scripts and emoji. A rarer letter only shifts its row.
fn letter_width(letter: char) -> usize {
    match u32::from(letter) {
        0x300..0x370 | 0x200b..0x2010 | 0xfe00..0xfe10 => 0,
        0x2e80..0xa4d0 | 0xac00..0xd7a4 | 0xff01..0xff61 | 0x1f300..0x1fb00 | 0x20000..0x40000 => 2,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    const COLUMNS: &[Column] =
        &[("id", Kind::Name), ("args", Kind::Text), ("error", Kind::Text), ("due_at", Kind::Time)];

    #[test]
    fn columns_line_up_and_only_text_gives_way() {
        let rows = [
            json!({"id": "0123456789abcdef", "args": "日本語の長い長い引数", "due_at": 1090}),
            json!({"id": "b", "args": "a\n", "due_at": 998}),
        ];
        assert_eq!(
            lines(COLUMNS, &rows, Moment::from_seconds(1000), Some(38), None),
            [
                "ID                ARGS             DUE",
                "0123456789abcdef  日本語の…   in 1m30s",
                "b                 a\\n         2.0s ago",
            ]
        );
    }
}
