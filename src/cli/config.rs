//! The config file: JSON with comments and trailing commas. It is read once and never freed.

use std::borrow::Cow;
use std::fmt;

use super::hint;
use super::setting::{Origin, Setting};
use crate::client::read_config;
use crate::error::{Error, Result};
use crate::json::Raw;

/// A value in the file. It displays as its place, as in `stdq.json:3: concurrency`.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub raw: Raw<'static>,
    key: Raw<'static>,
    path: &'static str,
    whole: &'static str,
}

impl Node {
    /// The top of the file at `path`, or else of `stdq.json`, which need not exist.
    pub(super) fn load(path: Option<&'static str>) -> Result<Self> {
        let (name, text) = read_config(path)?;
        Self::parse(name, text.leak())
    }

    /// Takes text that has been through `json::strict`.
    pub(crate) fn parse(path: &'static str, text: &'static str) -> Result<Self> {
        let whole = if text.trim_ascii().is_empty() {
            "{}"
        } else {
            text
        };
        let raw = Raw::new(whole).map_err(|error| Error::from(error).within(&path))?;
        Ok(Self {
            raw,
            key: Raw::NULL,
            path,
            whole,
        })
    }

    /// A member that is there and is not `null`.
    pub(crate) fn get(self, name: &str) -> Option<Self> {
        let found = self.children().find(|member| member.key.as_word() == name);
        found.filter(|member| member.raw.text() != "null")
    }

    /// Reads a member with one of `Setting`'s methods.
    pub(crate) fn read<T>(self, name: &str, read: fn(Setting) -> Result<T>) -> Result<Option<T>> {
        self.get(name)
            .map(|member| read(member.setting()?))
            .transpose()
    }

    /// A member's text, without the spaces around it.
    pub(crate) fn word(self, name: &str) -> Result<Option<&'static str>> {
        self.read(name, |setting| Ok(setting.text.trim()))
    }

    /// The key that it stands under.
    pub(crate) fn name(self) -> &'static str {
        kept(self.key.as_word())
    }

    /// An object's members, none of which may be there twice.
    pub(crate) fn members(self) -> Result<Vec<Self>> {
        if !self.raw.is_object() {
            return Err(self.wrong("expected an object, in { }"));
        }
        let mut members = Vec::new();
        let mut names = Vec::new();
        for member in self.children() {
            let name = member.key.as_word();
            let Err(place) = names.binary_search(&name) else {
                return Err(member.wrong("it is given twice"));
            };
            names.insert(place, name);
            members.push(member);
        }
        Ok(members)
    }

    /// The members of the object under this key, or none if it is not there.
    pub(super) fn sections(self, name: &str) -> Result<Vec<Self>> {
        self.get(name).map_or(Ok(Vec::new()), Self::members)
    }

    /// Checks that it is an object with no key but these.
    pub(crate) fn only(self, keys: &[&str]) -> Result<Self> {
        if !self.raw.is_object() {
            return Err(self.wrong(&format!(
                "expected an object, with keys such as \"{}\"",
                keys[0]
            )));
        }
        let Some(stranger) = self
            .members()?
            .into_iter()
            .find(|member| !keys.contains(&&*member.key.as_word()))
        else {
            return Ok(self);
        };
        Err(match hint::for_key(&stranger.key.as_word(), keys) {
            Some(hint) => stranger.wrong(&format!("there is no such key; {hint}")),
            None => stranger.wrong("there is no such key"),
        })
    }

    /// An array's items, or else the value itself.
    pub(crate) fn items(self) -> Vec<Self> {
        if self.raw.is_array() {
            self.raw.items().map(|raw| Self { raw, ..self }).collect()
        } else {
            vec![self]
        }
    }

    pub(crate) fn setting(self) -> Result<Setting> {
        if self.raw.is_array() || self.raw.is_object() {
            return Err(self.wrong("expected a single value"));
        }
        Ok(Setting {
            text: kept(self.raw.as_word()),
            origin: Origin::File(self),
        })
    }

    /// A setting that may be a list, as in `["critical", 3]`, which reads as `critical,3`.
    pub(super) fn joined(self) -> Result<Setting> {
        let mut words = Vec::new();
        for item in self.items() {
            words.push(item.setting()?.text);
        }
        Ok(Setting {
            text: words.join(",").leak(),
            origin: Origin::File(self),
        })
    }

    pub(crate) fn wrong(self, problem: &str) -> Error {
        Error::invalid(format!("{self}: {problem}"))
    }

    fn children(self) -> impl Iterator<Item = Self> {
        self.raw
            .members()
            .map(move |(key, raw)| Self { raw, key, ..self })
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.raw.text().as_ptr().addr() - self.whole.as_ptr().addr();
        write!(
            f,
            "{}:{}",
            self.path,
            self.whole[..offset].split('\n').count()
        )?;
        self.key
            .as_str()
            .map_or(Ok(()), |key| write!(f, ": {key:.60}"))
    }
}

fn kept(text: Cow<'static, str>) -> &'static str {
    match text {
        Cow::Borrowed(text) => text,
        Cow::Owned(text) => text.leak(),
    }
}
