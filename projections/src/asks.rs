//! Asks: what each party was asked, and the links, codes and delegated key that reach it.

use jobledger_schema::{
    Act, AskId, AskStatus, Derivation, FileId, JobId, Seq, Timestamp, Verify,
    event::{By, Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{Columns, Contradiction, Need, Row, State, codes::Codes, sql::Query};

/// The holder of an older link is told that it is unknown, rather than that it was replaced.
const REPLACED_LINKS_KEPT: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub id: AskId,
    pub job: JobId,
    pub step: String,
    pub to: Act,
    pub created: Timestamp,
    pub expires_at: Timestamp,
    pub status: AskStatus,
    /// Fixed when it opens, so what it shows cannot change under the party.
    pub sources: Sources,
    /// The stored files among what it shows.
    pub files: Vec<FileId>,
    pub link: Derivation,
    pub replaced_links: Vec<Derivation>,
    pub codes: Codes,
    pub delegate: Option<Delegate>,
    pub completion: Option<Completion>,
}

/// The key that a party gave to an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delegate {
    pub derivation: Derivation,
    /// How the party showed who they were when they made it.
    pub verified: Verify,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// The event whose content has the `answers`.
    pub seq: Seq,
    pub at: Timestamp,
    pub by: By,
    pub verified: Verify,
    pub granted_until: Option<Timestamp>,
}

/// The ask that a fact is about.
pub fn named_by(fact: &Fact) -> Option<AskId> {
    match fact {
        Fact::AskOpened(AskOpened { ask, .. })
        | Fact::AskReissued(AskReissued { ask, .. })
        | Fact::AskCodeSent(AskCodeSent { ask, .. })
        | Fact::AskCodeRefused(AskCodeRefused { ask })
        | Fact::AskDelegated(AskDelegated { ask, .. })
        | Fact::AskCompleted(AskCompleted { ask, .. })
        | Fact::AskRevoked(AskRevoked { ask, .. })
        | Fact::AskDeclined(AskDeclined(AskClosed { ask, .. }))
        | Fact::AskExpired(AskExpired(AskClosed { ask, .. }))
        | Fact::AskVoided(AskVoided(AskClosed { ask, .. })) => Some(*ask),
        _ => None,
    }
}

impl Ask {
    fn new(record: &Record, opened: &AskOpened) -> Result<Self, Contradiction> {
        Ok(Self {
            id: opened.ask,
            job: Contradiction::require(record.job, "job")?,
            step: opened.step.clone(),
            to: opened.to,
            created: record.created,
            expires_at: opened.expires_at,
            status: AskStatus::Open,
            sources: opened.sources.clone(),
            files: opened.shown_files.clone(),
            link: opened.derivation.clone(),
            replaced_links: Vec::new(),
            codes: Codes::default(),
            delegate: None,
            completion: None,
        })
    }

    /// Whoever had the old link may have made the delegated key, so that goes too.
    fn replace_link(&mut self, link: Derivation) {
        self.replaced_links.insert(0, std::mem::replace(&mut self.link, link));
        self.replaced_links.truncate(REPLACED_LINKS_KEPT);
        self.delegate = None;
    }

    /// An ask is expired from its deadline on, even before the timer has fired.
    pub fn status_at(&self, now: Timestamp) -> AskStatus {
        match self.status {
            AskStatus::Open if self.expires_at <= now => AskStatus::Expired,
            status => status,
        }
    }
}

impl Row for Ask {
    type Id = AskId;

    const TABLE: &str = "
        create table projection.asks (
            id    uuid primary key,
            state text not null
        );
    ";

    fn id(&self) -> AskId {
        self.id
    }

    fn select(ids: Vec<AskId>) -> Query<'static> {
        Query::new("select state from projection.asks where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|ask| ask.id).and_state()
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        [Need::Job(self.job)]
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        named_by(&record.data).map(Need::Ask)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        if let Fact::AskOpened(opened) = &record.data {
            return state.asks.add(Ask::new(record, opened)?);
        }
        let Some(id) = named_by(&record.data) else { return Ok(()) };
        let ask = state.asks.get_mut(&id)?;
        match &record.data {
            Fact::AskReissued(reissued) => ask.replace_link(reissued.derivation.clone()),
            Fact::AskCodeSent(sent) => ask.codes.note_sent(&sent.mailed),
            Fact::AskCodeRefused(_) => ask.codes.wrong += 1,
            Fact::AskDelegated(AskDelegated { derivation, verified, .. }) => {
                ask.codes.latest = None;
                ask.delegate =
                    Some(Delegate { derivation: derivation.clone(), verified: *verified });
            }
            &Fact::AskCompleted(AskCompleted { verified, granted_until, .. }) => {
                let (seq, at, by) = (record.seq, record.created, record.by);
                ask.completion = Some(Completion { seq, at, by, verified, granted_until });
                (ask.status, ask.codes.latest) = (AskStatus::Completed, None);
            }
            Fact::AskDeclined(_) => ask.status = AskStatus::Declined,
            Fact::AskRevoked(_) => ask.status = AskStatus::Revoked,
            Fact::AskExpired(_) => ask.status = AskStatus::Expired,
            Fact::AskVoided(_) => ask.status = AskStatus::Voided,
            _ => {}
        }
        Ok(())
    }
}
