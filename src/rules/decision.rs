//! The workbench of one command: the state that it reads and the events that it has emitted.

use std::sync::Arc;

use jobledger_projections::{Contradiction, State, jobs::Job};
use jobledger_schema::{
    Account, BuyerId, Cents, Derivation, Entropy, EventId, Id, JobId, KeyId, MemberId, RequestId,
    Seq, Timestamp, Transfer,
    brand::Service,
    event::{By, Command, Content, Event, Fact, Format, NamedFiles, Record},
};

use super::Result;

/// Who sent a command, and as which operation.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub operation: &'static str,
    pub request: Option<RequestId>,
    pub by: By,
    pub key: Option<KeyId>,
    /// The buyer that a buyer's key acts for.
    pub buyer: Option<BuyerId>,
    /// The member whose session it is. The writer loads their row with the key.
    pub member: Option<MemberId>,
}

impl Origin {
    /// A command of the server's own.
    pub fn system(operation: &'static str) -> Self {
        Self { operation, request: None, by: By::System, key: None, buyer: None, member: None }
    }
}

/// An event before it has a place in the log.
pub struct Draft {
    fact: Fact,
    buyer: Option<BuyerId>,
    job: Option<JobId>,
    service: Option<String>,
    by: Option<By>,
    transfers: Vec<Transfer>,
    files: NamedFiles,
    content: Content,
}

impl Draft {
    pub fn new(fact: impl Into<Fact>) -> Self {
        Self {
            fact: fact.into(),
            buyer: None,
            job: None,
            service: None,
            by: None,
            transfers: Vec::new(),
            files: NamedFiles::new(),
            content: Content::default(),
        }
    }

    pub fn for_buyer(self, buyer: impl Into<Option<BuyerId>>) -> Self {
        Self { buyer: buyer.into(), ..self }
    }

    /// An existing job's buyer and Service follow from this.
    pub fn for_job(self, job: JobId) -> Self {
        Self { job: Some(job), ..self }
    }

    pub fn for_service(self, service: &str) -> Self {
        Self { service: Some(service.into()), ..self }
    }

    /// Credits the event to someone other than the command's sender.
    pub fn by(self, by: By) -> Self {
        Self { by: Some(by), ..self }
    }

    pub fn with(self, content: Content) -> Self {
        Self { content, ..self }
    }

    /// Records the stored files that its content names.
    pub fn naming(self, files: NamedFiles) -> Self {
        Self { files, ..self }
    }

    pub fn moving(mut self, cents: Cents, from: Account, to: Account) -> Self {
        self.transfers.push(Transfer { from, to, cents, hold: None });
        self
    }

    /// Moves money that belongs to the hold of this draft's job.
    pub fn moving_held(mut self, cents: Cents, from: Account, to: Account) -> Self {
        self.transfers.push(Transfer { from, to, cents, hold: self.job });
        self
    }
}

pub struct Decision<'a> {
    state: &'a mut State,
    origin: Origin,
    now: Timestamp,
    entropy: &'a mut dyn FnMut() -> Entropy,
    /// Set while a timer fires: when it fell due.
    due: Option<Timestamp>,
    events: Vec<Event>,
}

impl<'a> Decision<'a> {
    pub fn new(
        state: &'a mut State,
        origin: Origin,
        now: Timestamp,
        entropy: &'a mut dyn FnMut() -> Entropy,
    ) -> Self {
        Self { state, origin, now, entropy, due: None, events: Vec::new() }
    }

    pub fn state(&self) -> &State {
        self.state
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The moment that deadlines count from. While a timer fires that is when it fell due, so a late
    /// sweeper changes nothing.
    pub fn now(&self) -> Timestamp {
        self.due.unwrap_or(self.now)
    }

    pub fn new_id<I: Id>(&mut self) -> I {
        I::new(self.now, &(self.entropy)())
    }

    /// What to log for a link, a code or a key that comes from the ledger's newest secret.
    pub fn new_derivation(&mut self) -> Result<Derivation> {
        let secret_id = self.state.catalog.identity()?.secret_ids.last().cloned();
        let drawn = [(self.entropy)(), (self.entropy)()].concat();
        let nonce = std::array::from_fn(|index| drawn[drawn.len() - 1 - index]);
        Ok(Derivation { secret_id: Contradiction::require(secret_id, "secret")?, nonce })
    }

    /// A job that is known to exist.
    pub fn job(&self, id: JobId) -> Result<&Job> {
        Ok(self.state.jobs.get(&id)?)
    }

    /// The definition that a job was ordered under.
    pub fn service_of(&self, id: JobId) -> Result<Arc<Service>> {
        Ok(self.state.catalog.service_of(self.job(id)?)?)
    }

    /// Runs `fire` as a timer that fell due at `due`.
    pub fn as_timer(&mut self, due: Timestamp, fire: impl FnOnce(&mut Self) -> Result) -> Result {
        self.due = Some(due);
        let fired = fire(self);
        self.due = None;
        fired
    }

    /// Appends an event and folds it.
    pub fn emit(&mut self, draft: Draft) -> Result<Seq> {
        let (content, mut record) = self.place(draft)?;
        self.state.evolve(&record)?;
        if let Some(id) = record.job {
            record.after = Some(self.job(id)?.summary());
        }
        self.events.push(Event { record, content });
        Ok(self.state.seq)
    }

    fn place(&mut self, draft: Draft) -> Result<(Content, Record)> {
        let seq = self.state.seq + 1;
        let kind = draft.fact.kind();
        let (buyer, service) = match (draft.job, draft.service) {
            (Some(id), None) => {
                self.job(id).map(|job| (Some(job.buyer), Some(job.service.clone())))?
            }
            (_, service) => (draft.buyer, service),
        };
        let by_sender = self.due.is_none();
        let record = Record {
            v: Format,
            seq,
            id: EventId::at(seq, &(self.entropy)()),
            kind,
            created: self.now,
            audience: kind.audience(),
            buyer,
            job: draft.job,
            service,
            by: draft.by.unwrap_or(if by_sender { self.origin.by } else { By::Timer }),
            actor: self.origin.key.filter(|_| by_sender),
            due: self.due,
            command: Command {
                operation: self.origin.operation.into(),
                last_seq: seq,
                request: self.origin.request.filter(|_| by_sender),
                keys: Vec::new(),
                scope: None,
            },
            data: draft.fact,
            transfers: draft.transfers,
            files: draft.files,
            after: None,
            content_owner: None,
            content_kib: draft.content.kib(),
            content_sha256: None,
        };
        Ok((draft.content, record))
    }

    /// The event emitted last.
    pub fn last_event(&self) -> Option<&Record> {
        self.events.last().map(|event| &event.record)
    }

    pub fn into_events(mut self) -> Vec<Event> {
        let last_seq = self.state.seq;
        self.events.iter_mut().for_each(|event| event.record.command.last_seq = last_seq);
        self.events
    }
}
