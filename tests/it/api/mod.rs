//! The HTTP API, as its callers see it.

mod agents;
mod bad_input;
mod callers;
mod conventions;
mod idempotency;
mod jobs;
mod keys;
mod money;
mod next;
mod signals;
mod who_may_call;
mod workers;
