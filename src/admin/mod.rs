//! Looking at and changing queues, sets and workers.
