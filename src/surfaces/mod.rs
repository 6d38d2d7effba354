//! The ways in. Each one only translates: what may be done, and by whom, is the registry's to say.

mod account;
mod cash;
pub mod cli;
mod console;
pub mod http;
pub mod mcp;
mod oauth;
pub mod pages;
mod sdk;
mod words;
