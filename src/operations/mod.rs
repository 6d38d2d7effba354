//! The operation registry: one row for each thing that can be done, and the one way to call a row.
//!
//! A surface finds a row, gathers its arguments into one JSON object and hands both to [`call`]. Who
//! may call, what the arguments must be, idempotency and the shape of every answer are all settled
//! here, so no surface has a rule of its own.

mod admission;
mod agents;
mod arguments;
pub mod books;
mod call;
pub mod capacity;
pub mod credentials;
mod cursors;
pub mod description;
mod field_names;
mod fingerprint;
mod idempotency;
mod input;
mod passes;
mod rate_limit;
mod reply;
mod row;
pub mod rows;
mod schemas;
mod stream;
pub mod tools;
mod upload;
pub mod views;
mod weights;

pub use arguments::{BODY_BYTES_MAX, parse_body};
pub use call::{Call, Context, Node, Request, Response, Site, call};
pub use credentials::Credential;
pub use reply::{Body, Download};
pub use row::{Effect, Method, Row, Tool, Toolset};
pub use upload::{FILE_BYTES_MAX, call_with_bytes};
pub use weights::BodyRoom;
