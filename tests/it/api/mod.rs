//! The HTTP API, as its callers see it.

mod bad_input;
mod callers;
mod conventions;
mod idempotency;
mod jobs;
mod money;
mod signals;
mod workers;
