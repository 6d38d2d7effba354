//! Faults that users of similar systems have met, each ruled out here.

mod crashes;
mod races;
mod strays;
mod values;
