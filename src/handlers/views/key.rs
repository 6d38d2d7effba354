//! An API key.

use jobledger_projections::{
    Contradiction, Row as _,
    keys::{self, Key},
};
use jobledger_schema::{
    BuyerId, Dollars, KeyId, Role, Timestamp,
    event::{Fact, Quoted, Record, facts::KeyIssued},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    operations::{Context, credentials::token, idempotency::Written},
    rules::{Decision, Error, Result},
};

#[derive(Serialize, JsonSchema)]
pub struct KeyView {
    pub id: KeyId,
    #[schemars(extend("const" = "key"))]
    object: &'static str,
    pub name: Quoted<String>,
    pub role: Role,
    pub buyer: Option<BuyerId>,
    pub read_only: bool,
    /// Whether its buyer made it while signed in, and so sets its cap.
    pub personal: bool,
    pub version: Option<String>,
    pub cap_usd: Option<Dollars>,
    pub max_cap_usd: Option<Dollars>,
    /// Held plus charged, less refunded: what counts against the cap.
    pub spent_usd: Dollars,
    pub created: Timestamp,
    /// The key or session that issued it. Null for one from the command line, and to a buyer for the seller's.
    pub created_by: Option<KeyId>,
    /// What that was called then.
    pub created_by_name: Quoted<String>,
    pub expires_at: Option<Timestamp>,
    /// The start of the hour in which it was last used.
    pub last_used_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    /// Only in the answer that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl KeyView {
    pub fn new(call: &Context, key: &Key, last_used_at: Option<Timestamp>) -> Self {
        let maker = key
            .created_by
            .filter(|_| call.buyer().is_none() || key.parent().is_some() || key.is_personal);
        Self {
            id: key.id,
            object: "key",
            name: call.quote(key.name_seq, KeyIssued::NAME),
            role: key.role,
            buyer: key.buyer,
            read_only: key.read_only,
            personal: key.is_personal,
            version: key.version.clone(),
            cap_usd: key.cap.map(Dollars),
            max_cap_usd: key.max_cap.map(Dollars),
            spent_usd: Dollars(key.spent),
            created: key.created,
            created_by: maker.map(|(id, _)| id),
            created_by_name: call.quote(maker.and_then(|(_, seq)| seq), KeyIssued::NAME),
            expires_at: key.expires_at,
            last_used_at,
            revoked_at: key.revoked_at,
            secret: None,
        }
    }

    /// A key that a command has just issued, with its secret.
    pub fn issued(decision: &mut Decision, call: &Context, id: KeyId) -> Result<Self> {
        let key = decision.state().keys.get(&id)?;
        let secret = token(&call.log().secrets, decision.state().catalog.identity()?, key);
        Ok(Self { secret, ..Self::new(call, key, None) })
    }

    pub async fn read(call: &Context, id: KeyId) -> Result<Self> {
        Ok(Self::new(call, &call.api_key(id).await?, call.last_use_of(id).await?))
    }
}

impl Written for KeyView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = match &event.data {
            Fact::KeyIssued(issued) => Some(issued.key),
            fact => keys::changed_by(fact),
        };
        Self::read(call, Contradiction::require(id, "key")?).await
    }
}

impl Context {
    /// Reads an API key that the caller may see.
    async fn api_key(&self, id: KeyId) -> Result<Key> {
        let key = Key::find(&self.log().db, id).await?;
        key.filter(|key| key.is_listed_for(self.buyer())).ok_or_else(|| Error::not_found(id))
    }

    pub(in crate::handlers) async fn last_use_of(&self, id: KeyId) -> Result<Option<Timestamp>> {
        Ok(self.node.key_uses.of(&self.log().db, vec![id]).await?.remove(&id))
    }
}
