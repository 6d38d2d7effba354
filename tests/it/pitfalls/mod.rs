//! What has gone wrong for users of similar systems, each ruled out by a test of its own. Random faults
//! under load are in `chaos`.

mod crashes;
mod memory;
mod races;
mod strays;
mod values;
