//! How Rust types stand for a job's list of arguments.

mod codec;
mod json_struct;

pub use codec::Codec;

use crate::json::{Error, FromJson, Object, Raw, ToJson, Value};

/// A type that is a job's whole list of arguments.
///
/// A tuple is positional, and `Vec<Value>` is the list itself. A scalar or a
/// [`json_struct!`](crate::json_struct) is one argument. For any other type `T` with
/// [`ToJson`] and [`FromJson`], such as a `Vec<u64>`, use `(T,)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a job's list of arguments",
    note = "for one argument of this type, declare the job as `Job<({Self},)>`; for a serde type, use `Job::with_codec`"
)]
pub trait Args: Sized {
    /// The list, as a JSON array.
    fn to_args(&self) -> Value;

    /// Appends that array's text.
    #[doc(hidden)]
    fn write_args(&self, out: &mut String) {
        self.to_args().write_json(out);
    }

    /// Reads the list.
    ///
    /// # Errors
    /// If it does not fit. The error gives the path of the mismatch.
    fn from_args(list: Raw<'_>) -> Result<Self, Error>;
}

pub(super) fn list_text(args: &impl Args) -> String {
    let mut text = String::with_capacity(64);
    args.write_args(&mut text);
    text
}

/// Follows a path such as `0.account.id`. One that starts with a name starts in the first argument.
pub(crate) fn at<'a>(list: Raw<'a>, path: &str) -> Option<Raw<'a>> {
    let mut found = list;
    if !path.starts_with(|first: char| first.is_ascii_digit()) {
        found = list.items().next()?;
    }
    for step in path.split('.') {
        found = if found.is_array() {
            found.items().nth(step.parse().ok()?)?
        } else {
            found.get(step)?
        };
    }
    Some(found)
}

macro_rules! whole_list {
    ($(<$($generic:ident),*> $type:ty;)+) => {$(
        impl<$($generic: ToJson + FromJson),*> Args for $type {
            fn to_args(&self) -> Value {
                self.to_json()
            }

            fn write_args(&self, out: &mut String) {
                self.write_json(out);
            }

            fn from_args(list: Raw<'_>) -> Result<Self, Error> {
                Self::from_json(list)
            }
        }
    )+};
}

whole_list! {
    <> Vec<Value>;
    <> ();
    <A> (A,);
    <A, B> (A, B);
    <A, B, C> (A, B, C);
    <A, B, C, D> (A, B, C, D);
    <A, B, C, D, E> (A, B, C, D, E);
    <A, B, C, D, E, F> (A, B, C, D, E, F);
    <A, B, C, D, E, F, G> (A, B, C, D, E, F, G);
    <A, B, C, D, E, F, G, H> (A, B, C, D, E, F, G, H);
}

macro_rules! one_argument {
    ($($type:ty)+) => {$(crate::json_struct!(@one_argument for $type);)+};
}

one_argument!(bool String f32 f64 Value Object);
one_argument!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
crate::json_struct!(@one_argument <T> for Option<T>);
