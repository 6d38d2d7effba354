//! `elicitation/create`, for a client that declared URL elicitation in `initialize`.
//!
//! The result does not wait for the person: nothing in it depends on whether they open the page.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::surfaces::mcp::elicitation::{META_KEY, METHOD};

const REMEMBERED_MAX: usize = 1_000;

/// The asks that the client was already sent, so that an agent that polls does not pester its user.
#[derive(Clone, Default)]
pub struct Elicitations(Arc<Mutex<VecDeque<Value>>>);

impl Elicitations {
    /// The request to send ahead of `response`, if it has one that is new.
    pub fn request_in(&self, response: &str) -> Option<String> {
        let response: Value = Some(response).filter(|it| it.contains(META_KEY))?.parse().ok()?;
        let params = response["result"]["_meta"].get(META_KEY)?;
        let (id, mut sent) = (&params["elicitationId"], self.0.lock().ok()?);
        if sent.contains(id) {
            return None;
        }
        sent.truncate(REMEMBERED_MAX - 1);
        sent.push_front(id.clone());
        Some(json!({ "jsonrpc": "2.0", "id": id, "method": METHOD, "params": params }).to_string())
    }
}
