//! Asking a client to open the page where the buyer does what a job waits on.
//!
//! The protocol forbids a URL that is a credential, and the client's user is taken to be the buyer. So
//! only the buyer's own asks are elicited, at a page that starts by mailing them a code. Whoever else
//! is asked, and whatever the client does, the link is in `next` as always.

use jobledger_schema::AskId;
use serde_json::{Value, json};

use super::Client;

/// The header by which the relay says that its client declared URL elicitation in `initialize`.
pub const HEADER: &str = "Jobledger-Elicitation";
/// Where in a result's `_meta` the relay then finds what to ask.
pub const META_KEY: &str = "jobledger/elicitation";
/// The first version that has it.
pub const SINCE: &str = "2025-11-25";
pub const METHOD: &str = "elicitation/create";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Elicits {
    Never,
    /// The relay sends a request of its own, ahead of the result.
    ThroughTheRelay,
    /// The result asks for input, and the client then makes the call again.
    InTheResult,
}

impl Client {
    /// The members that a result gains if its answer waits on the buyer.
    pub(super) async fn elicit(&self, how: Elicits, answer: &str) -> Option<Value> {
        if how == Elicits::Never || !answer.contains("hand_to_person") {
            return None;
        }
        let answer: Value = answer.parse().ok()?;
        let next = Some(&answer["next"]).filter(|next| next["party"] == "buyer")?;
        let ask: AskId = next["arguments"]["ask"].as_str()?.parse().ok()?;
        let agent = self.node.agent(&self.credential).await.ok()?;
        self.node.can_mail(&agent).await.ok().filter(|can| *can)?;

        let (brand, act) =
            (self.node.tools().ok()?.brand.settings.name.clone(), next["to"].as_str()?);
        let mut params = json!({
            "mode": "url",
            "url": format!("{}/a/{ask}/open", self.node.public_url),
            "message": format!("{brand} waits on you to {act}. Its page mails you a code to get in."),
        });
        if how == Elicits::ThroughTheRelay {
            params["elicitationId"] = ask.to_string().into();
            return Some(json!({ "_meta": { META_KEY: params } }));
        }
        let requests = json!({ ask.to_string(): { "method": METHOD, "params": params } });
        Some(json!({ "resultType": "input_required", "inputRequests": requests }))
    }
}
