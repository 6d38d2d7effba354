//! What a party or a member is shown, and its hash.

use jobledger_projections::sql;
use jobledger_schema::{
    brand::{Service, Shown},
    event::{
        Fields, Quote,
        facts::{JobOrdered, Sources, Stamp, TaskCompleted},
    },
};
use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};
use sha2::{Digest, Sha256};

use crate::{operations::Context, rules::Result};

impl Context {
    /// Each of `shows` by name. What a step that was passed over would have given is left out.
    pub(in crate::handlers) async fn read_shown(
        &self,
        service: &Service,
        sources: &Sources,
        shows: &[Shown],
    ) -> Result<Map<String, Value>> {
        let quote = |shown: &Shown| {
            let step = service.step(&shown.source);
            let field = step.map_or(JobOrdered::INPUT.untyped(), |step| step.action.result_field());
            let quote =
                Quote::new(*sources.get(&shown.source)?, field).member(shown.field.as_deref());
            Some((shown.name(), self.quoting::<Value>(quote)))
        };
        let quoted = Vec::from_iter(shows.iter().filter_map(quote));
        self.fill().await?;
        Ok(quoted.into_iter().map(|(name, quoted)| (name, quoted.to_value())).collect())
    }
}

/// SHA-256 of a statement as compact JSON, in hex.
pub fn sha256(statement: &impl Serialize) -> String {
    hex::encode(Sha256::digest(sql::to_state(statement)))
}

/// A recorded stamp, with the hash that its event's content has.
pub(super) fn whole_stamp(recorded: &RawValue, content: &Fields) -> serde_json::Result<Stamp> {
    let mut stamp: Stamp = serde_json::from_str(recorded.get())?;
    if let Some(hash) = content.get(TaskCompleted::SHOWN_SHA256.name) {
        stamp.shown_sha256 = serde_json::from_str(hash.get())?;
    }
    Ok(stamp)
}
