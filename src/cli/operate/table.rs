//! Rows of JSON as aligned text, so that people and scripts are shown the same facts.

use crate::cli::output::print;
use crate::clock::Moment;
use crate::error::Result;
use crate::json::{Object, Value};
use crate::log::printable;
use crate::sys::terminal;

/// Off a terminal nothing is cut, but one long cell must not pad all the others.
const WIDEST: usize = 64;
const NARROWEST: usize = 7;

/// Each member has a name and a kind. Its title is its name in capitals, without any `_at`.
pub(in crate::cli) struct Row(pub Vec<(&'static str, Kind, Value)>);

macro_rules! row {
    ($($name:literal: $kind:ident = $value:expr,)+) => {{
        use $crate::cli::operate::table::{Kind, Row};
        Row(vec![$(($name, Kind::$kind, $crate::json!($value))),+])
    }};
}
pub(in crate::cli) use row;

impl Row {
    pub(super) fn into_json(self) -> Object {
        Object::from_iter(self.0.into_iter().map(|(name, _, value)| (name, value)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli) enum Kind {
    /// Never cut, since people copy it.
    Name,
    Text,
    Count,
    /// A count that is mostly zero, and is then left out.
    Rare,
    /// Seconds.
    Span,
    /// Unix seconds, shown as a distance from now.
    Time,
    Bytes,
    /// It shows only in JSON.
    Json,
}

/// The lines of a table, titles first. A column with nothing to show is left out. To fit the room,
/// text is cut, and then the last columns go. A caption replaces the first title.
pub(super) fn lines(
    rows: &[Row],
    now: Moment,
    room: Option<usize>,
    caption: Option<&str>,
) -> Vec<String> {
    let mut shown = Vec::<Cells>::new();
    let columns = rows.first().map_or(&[][..], |row| &row.0);
    for (index, &(name, kind, _)) in columns.iter().enumerate() {
        let title = name
            .trim_end_matches("_at")
            .replace('_', " ")
            .to_ascii_uppercase();
        let mut texts = vec![
            caption
                .filter(|_| shown.is_empty())
                .map_or(title, String::from),
        ];
        let mut widest = 0;
        for row in rows {
            texts.push(cell(&row.0[index].2, kind, now));
            widest = widest.max(width(&texts[texts.len() - 1]));
        }
        let cuts_at = room.filter(|_| kind == Kind::Text);
        if widest > 0 {
            let width = widest.max(width(&texts[0])).min(cuts_at.unwrap_or(WIDEST));
            shown.push(Cells {
                kind,
                texts,
                width,
                can_be_cut: cuts_at.is_some(),
            });
        }
    }
    fit(&mut shown, room.unwrap_or(usize::MAX));
    let mut lines = Vec::new();
    for row in 0..=rows.len() {
        let mut line = String::new();
        for cells in &shown {
            cells.write(row, &mut line);
        }
        line.truncate(line.trim_ascii_end().len());
        lines.push(line);
    }
    lines
}

/// One column's title and cells.
struct Cells {
    kind: Kind,
    texts: Vec<String>,
    width: usize,
    can_be_cut: bool,
}

impl Cells {
    fn write(&self, row: usize, line: &mut String) {
        let text = clip(
            &self.texts[row],
            if self.can_be_cut {
                self.width
            } else {
                usize::MAX
            },
        );
        let padding = self.width.saturating_sub(width(&text));
        let before = if matches!(self.kind, Kind::Name | Kind::Text) {
            0
        } else {
            padding
        };
        line.push_str(&" ".repeat(before));
        line.push_str(&text);
        line.push_str(&" ".repeat(padding + 2 - before));
    }
}

fn fit(shown: &mut Vec<Cells>, room: usize) {
    while shown.len() > 1 && shown.iter().map(|cells| cells.width + 2).sum::<usize>() - 2 > room {
        match shown
            .iter_mut()
            .filter(|cells| cells.can_be_cut)
            .max_by_key(|cells| cells.width)
        {
            Some(cells) if cells.width > NARROWEST => cells.width -= 1,
            _ => drop(shown.pop()),
        }
    }
}

/// Prints rows as a table that fits the terminal.
pub(super) fn show(rows: &[Row], now: Moment) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let room = terminal::size().map(|(columns, _)| columns);
    print(&(lines(rows, now, room, None).join("\n") + "\n"))
}

fn cell(value: &Value, kind: Kind, now: Moment) -> String {
    let text = match value {
        _ if kind == Kind::Json => return String::new(),
        Value::Null | Value::Bool(false) => return String::new(),
        Value::Bool(true) => return "yes".to_owned(),
        Value::String(text) => return printable(text),
        Value::Array(items) => {
            let cells: Vec<_> = items.iter().map(|item| cell(item, kind, now)).collect();
            return cells.join(",");
        }
        number => number.to_string(),
    };
    let moment = Moment::from_score(&text).unwrap_or_default();
    match kind {
        Kind::Rare if text == "0" => String::new(),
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
        0 if span.as_millis() == 0 => format!("{}µs", span.as_micros()),
        0 if span.as_millis() < 10 && span.as_micros() % 1000 >= 100 => {
            format!("{}.{}ms", span.as_millis(), span.as_micros() % 1000 / 100)
        }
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
    let is_over = |(_, letter): &(usize, char)| {
        room = room.saturating_sub(letter_width(*letter));
        room == 0
    };
    [
        &text[..text.char_indices().find(is_over).map_or(0, |(end, _)| end)],
        "…",
    ]
    .concat()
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

    #[test]
    fn columns_line_up_and_only_text_gives_way() {
        let job = |id: &str, args: &str, due: u32| {
            row! {
                "id": Name = id,
                "args": Text = args,
                "error": Text = Value::Null,
                "due_at": Time = due,
            }
        };
        let rows = [
            job("0123456789abcdef", "日本語の長い長い引数", 1090),
            job("b", "a\n", 998),
        ];
        assert_eq!(
            lines(&rows, Moment::from_seconds(1000), Some(38), None),
            [
                "ID                ARGS             DUE",
                "0123456789abcdef  日本語の…   in 1m30s",
                "b                 a\\n         2.0s ago",
            ]
        );
    }
}
