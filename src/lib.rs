//! An event-sourced job ledger on PostgreSQL.

pub mod database;
