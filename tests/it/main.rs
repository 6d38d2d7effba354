//! Tests of the built binary against a real PostgreSQL. They share one test binary, because
//! linking is the slow part.

mod account;
mod api;
mod audit;
mod books;
mod chaos;
mod database;
mod events;
mod files;
mod formats;
mod mcp;
mod money;
mod oauth;
mod pages;
mod people;
mod pitfalls;
mod production;
mod readme;
mod running;
mod sign_in;
pub mod support;
mod surfaces;
mod time;
mod watches;
