//! A job as Redis holds it, read in place.

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use super::{Draft, active_job};
use crate::capabilities;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::json::{Raw, scan_members};
use crate::random;

pub(crate) const MAX_PAYLOAD: usize = 16 * 1024 * 1024;
/// So few bytes cannot even be nested too deeply.
const WITHIN_EVERY_LIMIT: usize = 512;

/// The fields that stdq adds to a payload, beside the marks of its capabilities.
pub(crate) mod field {
    macro_rules! fields {
        ($($(#[$doc:meta])* $name:ident = $text:literal;)+) => {
            $($(#[$doc])* pub(crate) const $name: &str = $text;)+
            pub(super) const ALL: &[&str] = &[$($name),+];
        };
    }

    fields! {
        /// Where it resumes.
        CURSOR = "stdq_cursor";
        /// How often it was forwarded to another queue.
        FORWARDS = "stdq_forwards";
        /// It was pushed to the front of its queue. It counts only as the first member.
        FRONT = "stdq_front";
        /// How often in a row its runner died under it.
        RUNNER_CRASHES = "stdq_runner_crashes";
        /// Its arguments are not to be shown.
        HIDDEN = "stdq_hidden";
        /// How often it has snoozed.
        SNOOZES = "stdq_snoozes";
        /// How often it was taken back from a dead worker.
        RECOVERIES = "stdq_recoveries";
        /// The bytes of something that is no job, in the wrapper that the dead set gets for it.
        ORIGINAL = "stdq_original";
        /// The schedule that pushed it.
        SCHEDULE = "stdq_schedule";
        /// How often in a row the host had no room to run it.
        SHORTAGES = "stdq_shortages";
        /// The worker that last started it as a suspect.
        STARTED_BY = "stdq_started_by";
        /// How often a worker died while running it as a suspect.
        WORKER_CRASHES = "stdq_strikes";
        /// The fetch's screen picked it, and it needs no admission. It counts only as the last member.
        SCREENED = "stdq_screened";
        /// What `stdq ls` called a job that has no jid, in the line that it exported.
        ID = "stdq_id";
    }
}

/// One of 64 bits for a member's name. Different names can share one, which only costs a search.
fn bit_of(name: &[u8]) -> u64 {
    match name {
        [first, .., last] => {
            1 << ((usize::from(*first) + usize::from(*last) + 9 * name.len()) % 64)
        }
        _ => 1,
    }
}

fn is_own(name: &[u8]) -> bool {
    matches!(name, [b's', b't', b'd', b'q', b'_', ..])
}

/// The exact text of a JSON object that has a class. The default only stands in for one that was taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct Payload {
    text: String,
    class: Piece,
    args: Piece,
    jid: Piece,
    /// It has fields of stdq's own. Most have none, and are spared the search for each.
    pub marked: bool,
    /// It has the member `stdq`, with options for admission.
    pub has_settings: bool,
    /// The `bit_of` each member's name, so that few of those that it lacks are searched for.
    names: u64,
    /// Where the last value before the first of stdq's own fields ends. They mostly come last.
    before_own_fields: u32,
    last_member: LastMember,
    has_unknown_field: bool,
}

/// It is found with no search, and is mostly the one that is asked for: a mark, or a job's time.
#[derive(Clone, Debug, Default)]
struct LastMember {
    name_length: u32,
    value: Range<u32>,
}

#[derive(Clone, Debug)]
enum Piece {
    InPlace(Range<u32>),
    Decoded(Box<str>),
}

/// Where the members that a payload is read for were written.
#[derive(Default)]
pub(super) struct Outline {
    class: Option<Range<usize>>,
    args: Option<Range<usize>>,
    jid: Option<Range<usize>>,
    has_settings: bool,
    marked: bool,
    names: u64,
    before_own_fields: usize,
    last_member: LastMember,
    has_unknown_field: bool,
}

impl Outline {
    pub(super) fn note(&mut self, name: &[u8], value: Range<usize>) {
        self.names |= bit_of(name);
        self.last_member = LastMember {
            name_length: name.len() as u32,
            value: value.start as u32..value.end as u32,
        };
        if is_own(name) {
            self.marked = true;
            self.has_unknown_field |= !str::from_utf8(name).is_ok_and(is_known);
        } else if !self.marked {
            self.before_own_fields = value.end;
        }
        match name {
            b"class" => self.class = Some(value),
            b"args" => self.args = Some(value),
            b"jid" => self.jid = Some(value),
            b"stdq" => self.has_settings = true,
            _ => {}
        }
    }
}

impl Payload {
    pub(crate) fn parse(bytes: Vec<u8>) -> Result<Self> {
        if bytes.len() > MAX_PAYLOAD {
            return Err(Error::invalid("the payload is over the limit of 16 MiB"));
        }
        Self::parse_any_size(bytes)
    }

    /// For finding what an oversized job holds, so that it can be released.
    pub(crate) fn parse_any_size(bytes: Vec<u8>) -> Result<Self> {
        let text =
            String::from_utf8(bytes).map_err(|_| Error::invalid("the payload is not UTF-8"))?;
        let mut outline = Outline::default();
        scan_members(&text, |name, value| outline.note(name, value))?;
        Self::new(text, outline)
    }

    /// For a text that the caller has just written, which need not be read again.
    pub(super) fn written(text: String, outline: Outline) -> Result<Self> {
        if text.len() > WITHIN_EVERY_LIMIT {
            return Self::parse(text.into());
        }
        Self::new(text, outline)
    }

    fn new(text: String, outline: Outline) -> Result<Self> {
        let member = |place: Option<Range<usize>>| match place {
            Some(place) => Raw::trusted(&text[place]),
            None => Raw::NULL,
        };
        let Some(class) = member(outline.class).as_str() else {
            return Err(Error::invalid("the payload has no \"class\""));
        };
        let args = member(outline.args);
        let (class, args) = match active_job::unwrap(&class, args) {
            Some(unwrapped) => unwrapped,
            None => (class, as_list(args)),
        };
        let jid = match member(outline.jid) {
            jid if matches!(jid.text().as_bytes(), b"null") => "".into(),
            jid => jid.as_word(),
        };
        Ok(Self {
            class: Piece::of(&text, class),
            args: Piece::of(&text, args),
            jid: Piece::of(&text, jid),
            marked: outline.marked,
            has_settings: outline.has_settings,
            names: outline.names,
            before_own_fields: outline.before_own_fields as u32,
            last_member: outline.last_member,
            has_unknown_field: outline.has_unknown_field,
            text,
        })
    }

    /// Gives it a jid if it has none, since equal payloads would merge in a sorted set.
    pub(crate) fn identified(self) -> Self {
        if !self.jid().is_empty() {
            return self;
        }
        Self {
            jid: Piece::Decoded(random::id().into()),
            ..self
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.text.into_bytes()
    }

    pub(crate) fn raw(&self) -> Raw<'_> {
        Raw::trusted(self.text.trim_ascii())
    }

    /// For an Active Job, its `job_class`.
    pub(crate) fn class(&self) -> &str {
        self.class.read(&self.text)
    }

    /// Always an array. For an Active Job, its `arguments` as plain JSON.
    pub(crate) fn args(&self) -> Raw<'_> {
        Raw::trusted(self.args.read(&self.text))
    }

    /// Empty if it has none.
    pub(crate) fn jid(&self) -> &str {
        self.jid.read(&self.text)
    }

    /// A field that is there and is not `null`.
    pub(crate) fn get(&self, name: &str) -> Option<Raw<'_>> {
        let is_own = is_own(name.as_bytes());
        let found = if (is_own && !self.marked) || self.names & bit_of(name.as_bytes()) == 0 {
            None
        } else if self.last_member_is(name) {
            let Range { start, end } = self.last_member.value;
            Some(Raw::trusted(&self.text[start as usize..end as usize]))
        } else if is_own && self.before_own_fields > 0 {
            Raw::member_after(&self.text, self.before_own_fields as usize, name)
        } else {
            self.raw().get(name)
        };
        found.filter(|raw| !matches!(raw.text().as_bytes(), b"null"))
    }

    /// False also if its name is not written in the usual way.
    fn last_member_is(&self, name: &str) -> bool {
        let LastMember { name_length, value } = &self.last_member;
        let [before @ .., b'"', b':'] = &self.text.as_bytes()[..value.start as usize] else {
            return false;
        };
        *name_length as usize == name.len()
            && matches!(before.strip_suffix(name.as_bytes()), Some([.., b'"']))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// `store/lua/add.lua` tells it in the same way.
    pub(crate) fn is_for_the_front(&self) -> bool {
        self.marked && self.text.starts_with(r#"{"stdq_front":true,"#)
    }

    /// The names of the capabilities' marks that it has.
    pub(crate) fn marks(&self) -> impl Iterator<Item = &'static str> {
        let marks = capabilities::ALL.iter().filter_map(|each| each.field());
        marks.filter(|mark| self.has(mark))
    }

    pub(crate) fn has_a_mark(&self) -> bool {
        self.marked && self.marks().next().is_some()
    }

    /// A field of stdq's own that this version does not know, and so cannot obey.
    pub(crate) fn unknown_field(&self) -> Option<Cow<'_, str>> {
        if !self.has_unknown_field {
            return None;
        }
        let mut names = self.raw().members().map(|(name, _)| name.as_word());
        names.find(|name| name.starts_with("stdq_") && !is_known(name))
    }

    /// When its client pushed it, or it last entered its queue.
    pub(crate) fn own_time(&self) -> Option<Moment> {
        self.moment("enqueued_at")
            .or_else(|| self.moment("created_at"))
    }

    /// Whether it shows any sign of an earlier run.
    pub(crate) fn has_started(&self) -> bool {
        let signs = [
            "retry_count",
            field::CURSOR,
            field::RECOVERIES,
            field::SNOOZES,
        ];
        signs.iter().any(|sign| self.has(sign))
    }

    pub(crate) fn string(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.as_str()
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.text().parse().ok()
    }

    pub(crate) fn moment(&self, name: &str) -> Option<Moment> {
        Moment::from_stamp(self.get(name)?.text())
    }

    /// 1 on the first run, 2 on the first retry.
    pub(crate) fn attempt(&self) -> u32 {
        self.number::<u32>("retry_count")
            .map_or(1, |count| count.saturating_add(2))
    }

    /// Its text with one field set, which is quicker than `edit`. The name must need no escape.
    pub(crate) fn text_with(&self, name: &str, json: &str) -> String {
        let text = self.raw().text();
        let may_have = self.names & bit_of(name.as_bytes()) != 0;
        match may_have
            .then(|| self.raw().get(name))
            .flatten()
            .map(Raw::text)
        {
            Some(old) => {
                let start = old.as_ptr().addr() - text.as_ptr().addr();
                [&text[..start], json, &text[start + old.len()..]].concat()
            }
            None => [&text[..text.len() - 1], ",\"", name, "\":", json, "}"].concat(),
        }
    }

    /// A copy to change. It carries the jid, even one that `identified` gave.
    pub(crate) fn edit(&self) -> Draft<'_> {
        let mut draft = Draft::of(self.raw());
        let is_new = |jid: &str| !jid.is_empty() && self.string("jid").as_deref() != Some(jid);
        if matches!(&self.jid, Piece::Decoded(jid) if is_new(jid)) {
            draft.set("jid", &self.jid());
        }
        draft
    }
}

fn is_known(own_field: &str) -> bool {
    capabilities::knows(own_field) || field::ALL.contains(&own_field)
}

/// Some clients write a lone argument with no list around it.
pub(crate) fn as_list(args: Raw<'_>) -> Cow<'_, str> {
    match args.text() {
        "null" => "[]".into(),
        text if args.is_array() => text.into(),
        text => format!("[{text}]").into(),
    }
}

impl Default for Piece {
    fn default() -> Self {
        Self::InPlace(0..0)
    }
}

impl Piece {
    fn of(text: &str, piece: Cow<str>) -> Self {
        let start = piece.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        match start < text.len() {
            true => Self::InPlace(start as u32..(start + piece.len()) as u32),
            false => Self::Decoded(piece.into()),
        }
    }

    fn read<'a>(&'a self, text: &'a str) -> &'a str {
        match self {
            Self::InPlace(range) => &text[range.start as usize..range.end as usize],
            Self::Decoded(decoded) => decoded,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_field_is_replaced_in_its_place_or_added_at_the_end() {
        let with_time = |text: &str| Payload::parse(text.into()).unwrap().text_with("at", "2");
        assert_eq!(with_time(r#" {"class":"A"} "#), r#"{"class":"A","at":2}"#);
        assert_eq!(
            with_time(r#"{"at":null,"class":"A"}"#),
            r#"{"at":2,"class":"A"}"#
        );
    }

    #[test]
    fn own_fields_are_found_wherever_they_stand_and_the_last_counts() {
        for text in [
            r#"{"stdq_cursor":"b","class":"A"}"#,
            r#" { "class" : "A" , "stdq_cursor" : "b" , "args" : [{"stdq_cursor":"x"}] } "#,
            r#"{"class":"A","stdq_cursor":"x","stdq_snoozes":1,"jid":"j","stdq\u005fcursor":"b"}"#,
        ] {
            let job = Payload::parse(text.into()).unwrap();
            assert_eq!(job.string(field::CURSOR).as_deref(), Some("b"), "{text}");
            assert!(!job.has(field::HIDDEN));
        }
    }

    #[test]
    fn a_last_member_whose_name_only_ends_alike_is_not_taken_for_another() {
        for last in [r#"x\"name"#, r"\name", "surname"] {
            let text = format!(r#"{{"class":"A","name":1,"{last}":2}}"#);
            let job = Payload::parse(text.into()).unwrap();
            assert_eq!(job.number("name"), Some(1), "{last}");
        }
    }
}
