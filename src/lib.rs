//! An event-sourced job ledger on PostgreSQL.
