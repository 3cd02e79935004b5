//! Sharing a Redis with Ruby.

mod resque;
mod sidekiq;
