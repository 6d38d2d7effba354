//! What the registry gives an agent beyond its calls: a check of its key, and word of a worker's progress.

use jobledger_projections::{Row as _, jobs::Job};
use jobledger_schema::{
    BuyerId, JobId,
    event::{EventType, TypeSet, facts::WorkExtended},
};

use super::codes::email_of;
use crate::{
    log::{Subscription, contents, reader::Filter},
    operations::{Credential, Node},
    rules::{Code, Error, Result},
};

/// What never changes about a buyer's key. Each operation still checks that it has not been revoked.
pub struct Agent {
    buyer: Option<BuyerId>,
    pub pinned_version: Option<String>,
}

impl Node {
    /// An agent acts for a buyer, so a key of the seller's or a person's session is refused.
    pub async fn agent(&self, credential: &Credential) -> Result<Agent> {
        let principal = self.authenticate(credential).await.map_err(|refusal| {
            if refusal.code() == Code::KeyMissing { self.key_missing() } else { refusal }
        })?;
        let key = principal.key.as_ref().filter(|key| key.buyer.is_some() && !key.is_session());
        let Some(key) = key else {
            self.check_again(&principal).await?;
            let reason = format!("MCP takes a buyer's key only. Yours is: {}.", principal.caller);
            return Err(Error::refused(Code::NotAllowed, reason));
        };
        Ok(Agent { buyer: key.buyer, pinned_version: key.version.clone() })
    }

    /// Whether a code can be mailed to the agent's buyer.
    pub async fn can_mail(&self, agent: &Agent) -> Result<bool> {
        let Some(buyer) = agent.buyer.filter(|_| self.mailer.require_set_up().is_ok()) else {
            return Ok(false);
        };
        Ok(email_of(&self.log.db, buyer).await?.is_some())
    }

    pub fn heartbeats(&self, job: JobId) -> Subscription {
        let types = TypeSet::of(&[EventType::WorkExtended]);
        self.log.tail.subscribe(Filter { buyer: None, job: Some(job), types })
    }

    /// The message in the last heartbeat of the worker that holds one of the agent's jobs now.
    pub async fn progress_message(&self, agent: &Agent, id: JobId) -> Result<Option<String>> {
        let db = &self.log.db;
        let job = Job::find(db, id).await?.filter(|job| Some(job.buyer) == agent.buyer);
        let Some(seq) = job.and_then(|job| job.lease?.extended_seq) else { return Ok(None) };
        Ok(contents::read(db, seq, WorkExtended::MESSAGE).await?)
    }
}
