//! `std`'s sorting, threads and `include_str!`, in the forms that keep a binary small, and a
//! macro for enums.

pub(crate) mod embed;
pub(crate) mod named;
pub(crate) mod sort;
pub(crate) mod threads;
