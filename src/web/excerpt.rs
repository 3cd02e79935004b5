//! A job's own text on a page: cut to length around what was searched for, with that marked.

use std::ops::Range;

use super::html::{Html, html};
use crate::json::{Raw, push_quoted};

/// How many letters are shown before a match that is too far in to show the start.
const LEAD: usize = 40;

/// JSON, with the escapes in its strings read. Quotes and backslashes stay escaped, so that it is
/// still clear where a string ends.
pub(super) fn of_json(json: &str, sought: &str, most_letters: usize) -> Html {
    let text = unescaped(
        json,
        if sought.is_empty() {
            most_letters
        } else {
            usize::MAX
        },
    );
    let mut quoted = String::new();
    push_quoted(&mut quoted, sought);
    let found = find(&text, sought).or_else(|| find(&text, &quoted[1..quoted.len() - 1]));
    // Each string keeps its own direction, or two from right to left would change places.
    let mut is_escaped = false;
    let mut ends_a_part = |letter| {
        let is_quote = letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_quote
    };
    draw(&text, found, most_letters, &mut ends_a_part)
}

pub(super) fn of_text(text: &str, sought: &str, most_letters: usize) -> Html {
    draw(text, find(text, sought), most_letters, &mut |_| false)
}

/// A match that stands alone comes before one inside a longer word.
fn find(text: &str, sought: &str) -> Option<Range<usize>> {
    if sought.is_empty() {
        return None;
    }
    let matches = || {
        text.match_indices(sought)
            .map(|(at, _)| at..at + sought.len())
    };
    let stands_alone = |found: &Range<usize>| {
        !text[..found.start].ends_with(char::is_alphanumeric)
            && !text[found.end..].starts_with(char::is_alphanumeric)
    };
    matches().find(stands_alone).or_else(|| matches().next())
}

fn draw(
    text: &str,
    found: Option<Range<usize>>,
    most_letters: usize,
    ends_a_part: &mut dyn FnMut(char) -> bool,
) -> Html {
    let end_from = |start: usize| {
        let cut = text[start..].char_indices().nth(most_letters);
        cut.map_or(text.len(), |(length, _)| start + length)
    };
    let found = found.unwrap_or_default();
    let lead = text[..found.start].char_indices().nth_back(LEAD - 1);
    let start = match lead {
        Some((start, _)) if found.end > end_from(0) => start,
        _ => 0,
    };
    let end = end_from(start);
    let mut parts = Html::default();
    let mut from = start;
    for (offset, letter) in text[start..end].char_indices() {
        if ends_a_part(letter) {
            let at = start + offset;
            parts.add(&isolated(text, from..at, &found));
            from = at + letter.len_utf8();
            parts.add(&isolated(text, at..from, &found));
        }
    }
    parts.add(&isolated(text, from..end, &found));
    let more = |is_cut: bool| is_cut.then_some("…");
    html!("{}{}{}", more(start > 0), parts, more(end < text.len()))
}

fn isolated(text: &str, part: Range<usize>, found: &Range<usize>) -> Html {
    let [start, end] = [found.start, found.end].map(|at| at.clamp(part.start, part.end));
    let marked = (start < end).then(|| html!("<mark>{}</mark>", &text[start..end]));
    let drawn = html!(
        "{}{}{}",
        &text[part.start..start],
        marked,
        &text[end..part.end]
    );
    if text[part].contains(may_run_leftwards) {
        return html!("<bdi>{}</bdi>", drawn);
    }
    drawn
}

/// The blocks that Unicode keeps for scripts such as Hebrew and Arabic.
fn may_run_leftwards(letter: char) -> bool {
    matches!(u32::from(letter), 0x590..=0x8ff | 0xfb1d..=0xfeff | 0x10800..=0x10fff | 0x1e800..=0x1efff)
}

/// It reads one letter more than it is asked for, which tells that there are more.
fn unescaped(json: &str, most_letters: usize) -> String {
    let mut text = String::new();
    let mut rest = json;
    for _ in 0..=most_letters {
        let length = match rest.as_bytes() {
            [] => break,
            [
                b'\\',
                b'u',
                b'd' | b'D',
                b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
                _,
                _,
                b'\\',
                b'u',
                ..,
            ] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => rest.chars().next().map_or(1, char::len_utf8),
        };
        let (letter, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
        rest = after;
        if length == 1 || !letter.starts_with('\\') {
            text.push_str(letter);
            continue;
        }
        match Raw::new(&format!("\"{letter}\""))
            .ok()
            .and_then(Raw::as_str)
            .as_deref()
        {
            Some("\"" | "\\") | None => text.push_str(letter),
            Some(read) => text.push_str(read),
        }
    }
    text
}
