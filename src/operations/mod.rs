//! What an operation is, and the one way to call one. It knows no handler.
//!
//! Who may call, what the arguments must be, idempotency and the shape of every answer are all
//! settled here, so no surface has a rule of its own.

mod admission;
pub mod arguments;
pub mod call;
pub mod capacity;
pub mod credentials;
pub mod cursors;
mod field_names;
mod fingerprint;
pub mod idempotency;
pub mod input;
mod key_cache;
mod link_limit;
pub mod lists;
mod named_files;
pub mod next;
mod operation;
pub mod passes;
mod quotes;
pub mod ranges;
mod rate_limit;
pub mod refusal;
pub mod reply;
pub mod schemas;
pub mod sealed;
pub mod tools;
mod upload;
mod weights;

pub use arguments::{BODY_BYTES_MAX, parse_body};
pub use call::{Call, Context, Node, Request, Response, Site, call};
pub use credentials::Credential;
pub use lists::{List, Page};
pub(crate) use operation::operations;
pub use operation::{AnyOperation, Effect, Method, Operation, Registry, Tool, Toolset, encode};
pub use reply::{Body, Download, Reply};
pub use upload::{FILE_BYTES_MAX, with_bytes};
pub use weights::BodyRoom;
