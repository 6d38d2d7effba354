//! The commands, and what a server does as it starts and stops.

mod brands;
mod databases;
mod dev;
mod rebuild;
mod starting;
mod stored_log;
