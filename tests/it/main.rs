//! Tests of the built binary against a real PostgreSQL. They share one test binary, because
//! linking is the slow part.

mod database;
mod sign_in;
pub mod support;
