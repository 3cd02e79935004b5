//! Rust's usual types as JSON.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::number::{push_decimal, ruby_float};
use super::{Number, Object, Raw, Value, push_array, push_object, push_quoted, push_value};
use crate::clock::Moment;

/// A type that can be written as JSON. [`json_struct!`](crate::json_struct) implements it.
pub trait ToJson {
    /// The JSON form. A float that is not finite becomes `null`, as JSON has no such number.
    fn to_json(&self) -> Value;

    /// Appends that form's text. Collections do so without a tree, which is many times their size.
    #[doc(hidden)]
    fn write_json(&self, out: &mut String) {
        push_value(out, &self.to_json());
    }
}

impl ToJson for Value {
    fn to_json(&self) -> Value {
        self.clone()
    }

    fn write_json(&self, out: &mut String) {
        push_value(out, self);
    }
}

impl ToJson for Raw<'_> {
    fn to_json(&self) -> Value {
        self.to_value()
    }

    fn write_json(&self, out: &mut String) {
        out.push_str(self.text());
    }
}

impl ToJson for Object {
    fn to_json(&self) -> Value {
        Value::Object(self.clone())
    }
}

impl ToJson for bool {
    fn to_json(&self) -> Value {
        Value::Bool(*self)
    }
}

impl ToJson for str {
    fn to_json(&self) -> Value {
        Value::String(self.to_owned())
    }

    fn write_json(&self, out: &mut String) {
        push_quoted(out, self);
    }
}

impl ToJson for Moment {
    fn to_json(&self) -> Value {
        number(self.stamp())
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_json)
    }

    fn write_json(&self, out: &mut String) {
        match self {
            Some(value) => value.write_json(out),
            None => out.push_str("null"),
        }
    }
}

/// Sorted, so that equal sets make equal payloads.
impl<T: ToJson> ToJson for HashSet<T> {
    fn to_json(&self) -> Value {
        let mut items = Vec::from_iter(self.iter().map(T::to_json));
        items.sort_by_cached_key(Value::to_string);
        Value::Array(items)
    }
}

fn number(text: String) -> Value {
    Value::Number(Number(text.into()))
}

macro_rules! integers {
    ($($type:ty)+) => {$(
        // For some of these types, the conversion cannot fail.
        #[allow(clippy::unnecessary_fallible_conversions)]
        impl ToJson for $type {
            fn to_json(&self) -> Value {
                number(self.to_string())
            }

            fn write_json(&self, out: &mut String) {
                match u64::try_from(*self) {
                    Ok(number) => push_decimal(out, number),
                    Err(_) => out.push_str(&self.to_string()),
                }
            }
        }
    )+};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($type:ty)+) => {$(
        impl ToJson for $type {
            fn to_json(&self) -> Value {
                ruby_float(*self).map_or(Value::Null, number)
            }
        }
    )+};
}

floats!(f32 f64);

/// These are written as what they point to.
macro_rules! pointers {
    ($([$($generics:tt)*] $type:ty;)+) => {$(
        impl<$($generics)*> ToJson for $type {
            fn to_json(&self) -> Value {
                (**self).to_json()
            }

            fn write_json(&self, out: &mut String) {
                (**self).write_json(out);
            }
        }
    )+};
}

pointers! {
    [] String;
    [] Cow<'_, str>;
    [T: ToJson] Vec<T>;
    [T: ToJson + ?Sized] &T;
    [T: ToJson + ?Sized] Box<T>;
}

macro_rules! sequences {
    ($([$($generics:tt)*] $type:ty;)+) => {$(
        impl<$($generics)*> ToJson for $type {
            fn to_json(&self) -> Value {
                Value::Array(self.iter().map(T::to_json).collect())
            }

            fn write_json(&self, out: &mut String) {
                push_array(out, self, T::write_json);
            }
        }
    )+};
}

sequences! {
    [T: ToJson] [T];
    [T: ToJson, const N: usize] [T; N];
    [T: ToJson] VecDeque<T>;
    [T: ToJson] BTreeSet<T>;
}

/// Sorted, so that equal maps make equal payloads.
macro_rules! maps {
    ($($map:ident)+) => {$(
        impl<T: ToJson> ToJson for $map<String, T> {
            fn to_json(&self) -> Value {
                let members = BTreeMap::from_iter(self).into_iter();
                Value::Object(members.map(|(name, value)| (name, value.to_json())).collect())
            }

            fn write_json(&self, out: &mut String) {
                push_object(out, BTreeMap::from_iter(self), T::write_json);
            }
        }
    )+};
}

maps!(BTreeMap HashMap);

macro_rules! tuples {
    ($(($($index:tt $type:ident),*))+) => {$(
        impl<$($type: ToJson),*> ToJson for ($($type,)*) {
            fn to_json(&self) -> Value {
                Value::Array(vec![$(self.$index.to_json()),*])
            }

            fn write_json(&self, out: &mut String) {
                let items: &[&dyn ToJson] = &[$(&self.$index),*];
                push_array(out, items, ToJson::write_json);
            }
        }
    )+};
}

tuples! {
    ()
    (0 A)
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H)
}
