//! Writing the same value in a standard way.

use std::borrow::Cow;
use std::collections::HashMap;

use super::number::respelled_by_ruby;
use super::{Raw, push_array, push_object, push_quoted};
use crate::parse::Decimal;
use crate::util::sort;

/// No style has white space, needless escapes, or two members with one name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// Numbers and the order of members stay as they are.
    Compact,
    /// As Ruby writes what it has parsed, except that no number is rounded.
    Ruby,
    /// Equal values get equal text: members are sorted, and `1.0` is `1`.
    Canonical,
}

impl Raw<'_> {
    pub(crate) fn rewritten(self, style: Style) -> String {
        let mut text = String::with_capacity(self.text().len());
        rewrite(self, style, &mut text);
        text
    }
}

fn rewrite(raw: Raw, style: Style, out: &mut String) {
    if raw.is_array() {
        push_array(out, raw.items(), |item, out| rewrite(item, style, out));
    } else if raw.is_object() {
        let mut members = distinct_members(raw);
        if style == Style::Canonical {
            sort::ascending(&mut members);
        }
        push_object(out, members, |value, out| {
            rewrite(Raw::trusted(value), style, out)
        });
    } else if let Some(text) = raw.as_str() {
        push_quoted(out, &text);
    } else {
        let respelled = match style {
            Style::Compact => None,
            Style::Ruby => respelled_by_ruby(raw.text()),
            Style::Canonical => Decimal::of(raw.text()).map(|number| number.to_string()),
        };
        out.push_str(respelled.as_deref().unwrap_or(raw.text()));
    }
}

/// As in Ruby, a name that is repeated has its first place and its last value.
fn distinct_members(object: Raw<'_>) -> Vec<(Cow<'_, str>, &str)> {
    let mut places = HashMap::new();
    let mut members = Vec::new();
    for (name, value) in object.members() {
        let (name, value) = (name.as_word(), value.text());
        let place = *places.entry(name.clone()).or_insert(members.len());
        match members.get_mut(place) {
            Some((_, earlier)) => *earlier = value,
            None => members.push((name, value)),
        }
    }
    members
}
