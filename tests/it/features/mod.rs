//! The options of a job, each alone and then together.

mod batches;
mod combined;
mod fairness;
mod follow_ups;
mod front;
mod grouped_acks;
mod limits;
mod order;
mod overrides;
mod pacing;
mod queue_limits;
mod resting;
mod results;
mod resuming;
mod secrets;
mod several_limits;
mod stand_ins;
mod unique;
