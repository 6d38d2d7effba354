//! State folded from the log.
