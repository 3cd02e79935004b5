//! Rust's usual types from JSON, read straight from the text.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::str::FromStr;

use super::raw::read_optional;
use super::{Error, Object, Raw, Value};
use crate::parse::Decimal;

/// A type that can be read from JSON. [`json_struct!`](crate::json_struct) implements it.
///
/// ```
/// use stdq::json::{self, Error, FromJson, Raw, ToJson, Value};
///
/// enum Fit { Cover, Contain }
///
/// impl FromJson for Fit {
///     fn from_json(raw: Raw<'_>) -> Result<Self, Error> {
///         match String::from_json(raw)?.as_str() {
///             "cover" => Ok(Fit::Cover),
///             "contain" => Ok(Fit::Contain),
///             _ => Err(Error::expected("cover or contain", raw)),
///         }
///     }
/// }
///
/// impl ToJson for Fit {
///     fn to_json(&self) -> Value {
///         match self { Fit::Cover => "cover", Fit::Contain => "contain" }.to_json()
///     }
/// }
///
/// const FIT: stdq::Job<(Fit,)> = stdq::Job::new("FitJob");
/// assert_eq!(FIT.with((Fit::Cover,)).args(), stdq::json!(["cover"]));
/// assert!(matches!(json::parse(r#""cover""#), Ok(Fit::Cover)));
/// ```
pub trait FromJson: Sized {
    /// Reads one value.
    ///
    /// # Errors
    /// If it has the wrong shape.
    fn from_json(raw: Raw<'_>) -> Result<Self, Error>;
}

macro_rules! from_json {
    ($($(<T $(: $($bound:ident),+)?>)? for $type:ty, |$raw:ident| $read:expr;)+) => {$(
        impl $(<T: FromJson $($(+ $bound)+)?>)? FromJson for $type {
            fn from_json($raw: Raw<'_>) -> Result<Self, Error> {
                $read
            }
        }
    )+};
}

from_json! {
    for Value, |raw| Ok(raw.to_value());
    for Object, |raw| members(raw);
    for bool, |raw| scalar(raw, "true or false");
    for f32, |raw| scalar(raw, "a number");
    for f64, |raw| scalar(raw, "a number");
    for String, |raw| raw.as_str().map(Cow::into_owned).ok_or_else(|| Error::expected("a string", raw));
    <T> for Box<T>, |raw| T::from_json(raw).map(Box::new);
    <T> for Option<T>, |raw| (raw.text() != "null").then(|| T::from_json(raw)).transpose();
    <T> for Vec<T>, |raw| items(raw);
    <T> for VecDeque<T>, |raw| items(raw);
    <T: Ord> for BTreeSet<T>, |raw| items(raw);
    <T: Eq, Hash> for HashSet<T>, |raw| items(raw);
    <T> for BTreeMap<String, T>, |raw| members(raw);
    <T> for HashMap<String, T>, |raw| members(raw);
}

impl<T: FromJson, const N: usize> FromJson for [T; N] {
    fn from_json(raw: Raw<'_>) -> Result<Self, Error> {
        Vec::from_json(raw)?
            .try_into()
            .map_err(|_| Error::expected(&format!("{N} items"), raw))
    }
}

fn scalar<T: FromStr>(raw: Raw, what: &str) -> Result<T, Error> {
    raw.text().parse().map_err(|_| Error::expected(what, raw))
}

/// Some languages write every number with a fraction, so `5.0` is an integer too.
fn integer<T: FromStr>(raw: Raw, what: &str) -> Result<T, Error> {
    let respelled = || Decimal::of(raw.text())?.to_string().parse().ok();
    let integer = raw.text().parse().ok().or_else(respelled);
    integer.ok_or_else(|| Error::expected(what, raw))
}

fn item<T: FromJson>(index: usize, raw: Option<Raw>) -> Result<T, Error> {
    read_optional(raw).map_err(|error| error.under(format_args!("[{index}]")))
}

fn checked_items(raw: Raw<'_>) -> Result<impl Iterator<Item = Raw<'_>>, Error> {
    if raw.is_array() {
        Ok(raw.items())
    } else {
        Err(Error::expected("an array", raw))
    }
}

fn items<T: FromJson, C: FromIterator<T>>(raw: Raw) -> Result<C, Error> {
    checked_items(raw)?
        .enumerate()
        .map(|(index, raw)| item(index, Some(raw)))
        .collect()
}

fn members<T: FromJson, C: FromIterator<(String, T)>>(raw: Raw) -> Result<C, Error> {
    if !raw.is_object() {
        return Err(Error::expected("an object", raw));
    }
    let read = |(key, value): (Raw, Raw)| {
        let key = key.as_word().into_owned();
        let value = T::from_json(value).map_err(|error| error.under(format_args!(".{key}")))?;
        Ok((key, value))
    };
    raw.members().map(read).collect()
}

macro_rules! integers {
    ($($type:ident)+) => {$(
        from_json! { for $type, |raw| integer(raw, concat!("an integer (", stringify!($type), ")")); }
    )+};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! tuples {
    ($($length:literal: ($($index:tt $type:ident),*);)+) => {$(
        impl<$($type: FromJson),*> FromJson for ($($type,)*) {
            fn from_json(raw: Raw<'_>) -> Result<Self, Error> {
                let mut items = checked_items(raw)?;
                let tuple = ($(item::<$type>($index, items.next())?,)*);
                match items.next() {
                    None => Ok(tuple),
                    Some(_) => Err(Error::expected(concat!("at most ", $length), raw)),
                }
            }
        }
    )+};
}

tuples! {
    "0 items": ();
    "1 item": (0 A);
    "2 items": (0 A, 1 B);
    "3 items": (0 A, 1 B, 2 C);
    "4 items": (0 A, 1 B, 2 C, 3 D);
    "5 items": (0 A, 1 B, 2 C, 3 D, 4 E);
    "6 items": (0 A, 1 B, 2 C, 3 D, 4 E, 5 F);
    "7 items": (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G);
    "8 items": (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H);
}
