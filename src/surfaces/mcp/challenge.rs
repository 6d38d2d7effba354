//! Answering 401, which is what sends a client to sign in or to refresh its token.

use super::{Client, protocol::Error};
use crate::{
    operations::{Body, Credential, Response},
    rules::{Code, Result},
};

/// The header by which the relay says that it has nobody to sign in. It is let through the handshake,
/// so that a model gets to read why its calls are refused.
pub const RELAY: &str = "Jobledger-Relay";
/// As public as `GET /`. The handshake is not, since that is when a hosted client decides to sign in.
const PUBLIC: [&str; 5] =
    ["tools/list", "prompts/list", "prompts/get", "resources/templates/list", "ping"];

pub fn is_public(method: &str) -> bool {
    PUBLIC.contains(&method) || method.starts_with("notifications/")
}

impl Client {
    /// Refuses a key that is missing or does not work now. Any other trouble is left for the call to meet.
    pub(super) async fn require_key(&self) -> Result {
        let node = &self.node;
        let checked = async {
            let principal = node.authenticate(&self.credential).await?;
            node.gate.look_up(&self.credential, node.refresh(principal)).await
        };
        match if self.is_relay { None } else { Box::pin(checked).await.err() } {
            Some(refusal) if refusal.code() == Code::KeyMissing => Err(node.key_missing()),
            Some(refusal) if refusal.code() == Code::KeyInvalid => Err(refusal),
            _ => Ok(()),
        }
    }

    /// The answer to message `id`, unless its key works or it needs none.
    pub(super) async fn challenge(&self, id: &str, is_public: bool) -> Option<Response> {
        let is_keyless = matches!(self.credential, Credential::Absent);
        if is_keyless && is_public && !self.is_another_sites_page {
            return None;
        }
        let refused = self.node.refuse(&self.require_key().await.err()?);
        let error = Error::refused(refused.status, refused.body.into_json().parse().ok()?);
        Some(Response { body: Body::Json(error.response(id)), ..refused })
    }
}
