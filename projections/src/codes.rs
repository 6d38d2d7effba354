//! The one-time codes mailed for one ask, or for one key's cap.

use jobledger_schema::{Timestamp, event::facts::MailedCode};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Codes {
    pub sent: u32,
    pub wrong: u32,
    /// The newest, until it is used.
    pub latest: Option<MailedCode>,
}

impl Codes {
    pub fn live(&self, now: Timestamp) -> Option<&MailedCode> {
        self.latest.as_ref().filter(|code| now < code.expires_at)
    }

    pub(crate) fn note_sent(&mut self, code: &MailedCode) {
        self.sent += 1;
        self.latest = Some(code.clone());
    }
}
