//! `std`'s sorting, threads and `include_str!`, in the forms that keep a binary small.

pub(crate) mod embed;
pub(crate) mod sort;
pub(crate) mod threads;
