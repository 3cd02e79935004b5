//! Changing some fields of a payload while all the others keep their exact text.

use std::borrow::Cow;

use crate::json::{Raw, ToJson, to_text};

/// Room for those of a job that has failed before.
const USUAL_MEMBERS: usize = 16;
/// In bytes: enough for a mark.
const USUAL_VALUE: usize = 64;

pub(crate) struct Draft<'a>(Vec<Member<'a>>);

/// Both parts are JSON text.
struct Member<'a> {
    key: Cow<'a, str>,
    value: Cow<'a, str>,
}

impl Member<'_> {
    fn is_called(&self, name: &str) -> bool {
        match (self.key.as_bytes(), name.as_bytes()) {
            // Most are told apart without being read.
            ([_, first, ..], [other, ..]) if first != other && *first != b'\\' => false,
            _ => Raw::trusted(&self.key).as_word() == name,
        }
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn of(object: Raw<'a>) -> Self {
        let mut members = Vec::with_capacity(USUAL_MEMBERS);
        members.extend(object.members().map(|(key, value)| Member {
            key: key.text().into(),
            value: value.text().into(),
        }));
        Self(members)
    }

    /// Replaces a field in its place, or adds it at the end.
    pub(crate) fn set(&mut self, name: &str, value: &dyn ToJson) -> &mut Self {
        let mut json = String::with_capacity(USUAL_VALUE);
        value.write_json(&mut json);
        self.set_text(name, json.into())
    }

    pub(crate) fn set_text(&mut self, name: &str, json: Cow<'a, str>) -> &mut Self {
        match self.0.iter_mut().rfind(|member| member.is_called(name)) {
            Some(member) => member.value = json,
            None => self.0.push(Member {
                key: to_text(&name).into(),
                value: json,
            }),
        }
        self
    }

    pub(crate) fn remove(&mut self, names: &[&str]) -> &mut Self {
        self.0
            .retain(|member| !names.iter().any(|name| member.is_called(name)));
        self
    }

    pub(crate) fn finish(&self) -> String {
        let length = |member: &Member| member.key.len() + member.value.len() + ":,".len();
        let mut text = String::with_capacity(self.0.iter().map(length).sum::<usize>() + 1);
        text.push('{');
        for (index, member) in self.0.iter().enumerate() {
            if index > 0 {
                text.push(',');
            }
            text.extend([&member.key, ":", &member.value]);
        }
        text + "}"
    }
}
