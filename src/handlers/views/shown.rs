//! What a party or a member is shown, and its hash.
//!
//! These hold the content itself, so an answer with one must not be filled again: a caller's own JSON
//! could pass for a quote.

use jobledger_projections::sql;
use jobledger_schema::{
    brand::{Service, Shown},
    event::{
        Fields,
        facts::{Sources, Stamp},
    },
};
use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};
use sha2::{Digest, Sha256};

use crate::{
    log::contents::{Contents, Quote},
    operations::Context,
    rules::Result,
};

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
            let field = step.map_or(Shown::INPUT, |step| step.action.result_field().name);
            let whole = Quote { seq: *sources.get(&shown.source)?, field };
            let quote =
                shown.field.as_ref().map_or(serde_json::json!(whole), |it| whole.member(it));
            Some((shown.name(), quote))
        };
        self.filled(&shows.iter().filter_map(quote).collect::<Map<_, _>>()).await
    }

    /// A value with its quotes read.
    pub(in crate::handlers) async fn filled<T: serde::de::DeserializeOwned>(
        &self,
        quoting: &impl Serialize,
    ) -> Result<T> {
        let json = Contents::default().fill(&self.log().db, sql::to_state(quoting)).await?;
        Ok(serde_json::from_str(&json)?)
    }
}

/// SHA-256 of a statement as compact JSON, in hex.
pub fn sha256(statement: &impl Serialize) -> String {
    hex::encode(Sha256::digest(sql::to_state(statement)))
}

/// A recorded stamp, with the hash that its event's content has.
pub(super) fn whole_stamp(recorded: &RawValue, content: &Fields) -> serde_json::Result<Stamp> {
    let mut stamp: Stamp = serde_json::from_str(recorded.get())?;
    if let Some(hash) = content.get("shown_sha256") {
        stamp.shown_sha256 = serde_json::from_str(hash.get())?;
    }
    Ok(stamp)
}
