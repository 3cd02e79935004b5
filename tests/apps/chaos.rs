//! A worker for the tests.

fn main() {}
