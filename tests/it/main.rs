//! Tests of the built binary against a real PostgreSQL. They share one test binary, because
//! linking is the slow part.

mod database;
pub mod support;
