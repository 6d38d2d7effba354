//! Reaching PostgreSQL: connections to the server that a URL names, and a private server for
//! when there is none.

mod connector;
mod embedded;
mod options;
mod tls;
mod url;

pub use connector::Connector;
pub use embedded::{Embedded, default_data_dir};
