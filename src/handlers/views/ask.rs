//! An ask: where it stands, what it puts to its party, and the link that reaches it.

use std::sync::Arc;

use jobledger_projections::{
    Contradiction, Row,
    asks::{self as stored, Ask},
    catalog::Catalog,
    jobs::Job,
};
use jobledger_schema::{
    Act, AskId, AskStatus, JobId, Timestamp, Verify,
    brand::{Item, Request, Service, Span},
    event::{By, Quote, Quoted, Record, facts::Sources},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    operations::{Context, credentials::Caller, idempotency::Written, next::Next},
    rules::{Code, Decision, Error, Handover, NextCall, Result, asks, steps},
};

#[derive(Serialize, JsonSchema)]
pub struct AskView {
    pub id: AskId,
    #[schemars(extend("const" = "ask"))]
    object: &'static str,
    pub job: JobId,
    pub step: String,
    pub to: Act,
    pub status: AskStatus,
    pub created: Timestamp,
    pub expires_at: Timestamp,
    pub completed: Option<Completed>,
    /// Only in the answer that reissues it: the new link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
}

#[derive(Serialize, JsonSchema)]
pub struct Completed {
    pub at: Timestamp,
    pub by: By,
    pub verified: Verify,
    pub granted_until: Option<Timestamp>,
}

impl AskView {
    pub fn of(ask: &Ask) -> Self {
        Self {
            id: ask.id,
            object: "ask",
            job: ask.job,
            step: ask.step.clone(),
            to: ask.to,
            status: ask.status,
            created: ask.created,
            expires_at: ask.expires_at,
            completed: ask.completion.map(|it| Completed {
                at: it.at,
                by: it.by,
                verified: it.verified,
                granted_until: it.granted_until,
            }),
            url: None,
            next: None,
        }
    }

    /// An ask as a command has left it.
    pub fn decided(decision: &Decision, id: AskId) -> Result<Self> {
        Ok(Self::of(decision.state().asks.get(&id)?))
    }
}

impl Written for AskView {
    async fn recall(call: &Context, event: Record) -> Result<Self> {
        let id = Contradiction::require(stored::named_by(&event.data), "ask")?;
        Ok(Self::of(&Contradiction::require(Ask::find(&call.log().db, id).await?, "ask")?))
    }
}

/// All that an ask puts to its party. Its hash goes on the record.
#[derive(Serialize, JsonSchema)]
pub struct Statement {
    pub items: Vec<ItemView>,
    pub choices: Vec<String>,
    pub scope: Option<String>,
    #[schemars(with = "Option<String>")]
    pub lasts: Option<Span>,
    /// What the step `shows`, by name.
    pub shown: Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
pub struct ItemView {
    pub id: String,
    pub label: String,
    pub required: bool,
}

/// An ask, with its job and the definition that says what it wants.
pub struct Found {
    pub ask: Ask,
    pub job: Job,
    pub service: Arc<Service>,
    pub request: Request,
}

impl Found {
    /// Whoever is calling: the caller's right to it is the handler's to check.
    pub async fn read(call: &Context, id: AskId) -> Result<Self> {
        let db = &call.log().db;
        let ask = Ask::find(db, id).await?.ok_or_else(|| Error::not_found(id))?;
        let job = Contradiction::require(Job::find(db, ask.job).await?, "job")?;
        // A pinned job's terms may be newer than its definition, and than this node's catalog.
        let catalog = call.node.fresh_catalog().await?;
        let (service, request) = (catalog.service_of(&job)?, asks::request(&catalog, &job, &ask)?);
        Ok(Self { ask, job, service, request })
    }

    pub async fn statement(&self, call: &Context) -> Result<Statement> {
        let request = &self.request;
        let item = |Item { id, label, required }| ItemView { id, label, required };
        Ok(Statement {
            items: request.items.iter().cloned().map(item).collect(),
            choices: request.choices.clone(),
            scope: request.permission.as_ref().map(|it| it.scope.clone()),
            lasts: request.permission.as_ref().map(|it| it.lasts),
            shown: call.read_shown(&self.service, &self.ask.sources, &request.shows).await?,
        })
    }

    /// `"buyer"`, or a person's `name` and `email`.
    pub fn party(&self, call: &Context) -> Quoted<Value> {
        party(call, &self.request, &self.ask.sources)
    }
}

/// `"buyer"`, or a quote of a person.
fn party(call: &Context, request: &Request, sources: &Sources) -> Quoted<Value> {
    let Some((source, field, member)) = asks::place_of(&request.party) else {
        return Quoted::Known(Some("buyer".into()));
    };
    let person = |&seq| call.quoting(Quote::new(seq, field).member(Some(member)));
    sources.get(source).map_or(Quoted::Known(None), person)
}

/// The `next` of a job that waits on a party. The link has its token only for a credential that can act for the
/// job's buyer.
pub fn hand_to_person(call: &Context, catalog: &Catalog, job: &Job) -> Result<Option<NextCall>> {
    let Some(ask) = &job.people.ask else { return Ok(None) };
    let step = steps::current(catalog.definition(job.definition_seq)?, job);
    let request = Contradiction::require(step.and_then(|it| it.action.request()), "ask step")?;
    let mut url = format!("{}/a/{}", call.node.public_url, ask.id);
    let may_act = call
        .principal
        .as_ref()
        .is_some_and(|it| matches!(it.caller, Caller::Buyer | Caller::Customer));
    if may_act && call.buyer() == Some(job.buyer) {
        // The secret that made this link has been retired, so the buyer needs another.
        let Some(token) = call.node.link_token(ask.id, &ask.link) else {
            return Ok(Some(NextCall::ReissueAsk(ask.id)));
        };
        url.extend(["?t=", &token]);
    }
    let source = asks::place_of(&request.party).map(|(source, ..)| source);
    let item = |item: &Item| json!({ "id": item.id, "label": item.label, "status": "open" });
    let handover = Handover {
        about: Some(("ask", ask.id.to_string())),
        url,
        party: party(call, request, &steps::sources(job, source.into_iter())),
        to: request.to.as_str(),
        items: request.items.iter().map(item).collect(),
        expires_at: job.wait.and_then(|it| it.expires_at),
    };
    Ok(Some(NextCall::HandToPerson(handover)))
}

/// If the buyer's job waits on a party, refuses with who that is and their link.
pub async fn refuse_if_awaited(call: &Context, id: JobId) -> Result {
    let job = call.job(id).await?;
    let catalog = call.catalog_with(job.definition_seq).await?;
    let (Some(next), Some(ask)) = (hand_to_person(call, &catalog, &job)?, &job.people.ask) else {
        return Ok(());
    };
    let NextCall::HandToPerson(Handover { party, to, .. }) = &next else { return Ok(()) };
    call.fill().await?;
    let party = party.to_value();
    let (step, name) =
        (job.step.unwrap_or_default(), party["name"].as_str().unwrap_or("the buyer"));
    let whose = match Found::read(call, ask.id).await?.request.trusts_the_link() {
        true => "That is theirs to do, through their link",
        false => "Only they can, through their own link",
    };
    let reason =
        format!("{step} waits on {name:.200} to {to}. {whose}. Hand them the link in next.");
    Err(Error::refused(Code::NeedsTheParty, reason).param(ask.id.to_string()).next(next))
}
