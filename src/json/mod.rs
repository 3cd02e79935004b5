//! Strict JSON (RFC 8259) that keeps the order of keys and the exact text of numbers.
//!
//! ```
//! use stdq::json::{self, ToJson};
//!
//! stdq::json_struct! {
//!     #[derive(Debug, PartialEq)]
//!     pub struct Size { pub width: u32, pub unit: Option<String> }
//! }
//!
//! let size: Size = json::parse(r#"{"width": 640, "unknown": true}"#)?;
//! assert_eq!(size, Size { width: 640, unit: None });
//! assert_eq!(size.to_json(), stdq::json!({"width": 640, "unit": null}));
//!
//! let wrong = json::parse::<Vec<Size>>(r#"[{"width": "wide"}]"#).unwrap_err();
//! assert_eq!(wrong.to_string(), r#"[0].width: expected an integer (u32), found "wide""#);
//! # Ok::<(), json::Error>(())
//! ```

mod comments;
mod error;
mod from_json;
mod macros;
mod number;
mod parse;
mod raw;
mod rewrite;
mod to_json;
mod value;
mod variant;
mod write;

pub use error::Error;
pub use from_json::FromJson;
pub use raw::Raw;
pub use to_json::ToJson;
pub use value::{Number, Object, Value};
#[doc(hidden)]
pub use {variant::Variant, write::push_object};

pub(crate) use comments::strict;
pub(crate) use number::decimal;
pub(crate) use parse::scan_members;
pub(crate) use rewrite::Style;
pub(crate) use write::{push_array, push_quoted, push_value};

/// Reads a whole JSON text as a `T`, which may be [`Value`].
///
/// # Errors
/// Bad syntax, or nesting deeper than 256, gives its line and column. A value that does not fit
/// `T` gives its path.
pub fn parse<T: FromJson>(text: &str) -> Result<T, Error> {
    T::from_json(Raw::new(text)?)
}

/// A value's compact text, made without a tree.
pub(crate) fn to_text(value: &dyn ToJson) -> String {
    let mut text = String::new();
    value.write_json(&mut text);
    text
}
