//! Clocks: dated obligations on a subject, which outlive the jobs that start them.

use jobledger_schema::{
    BuyerId, ClockId, ClockOwner, ClockStatus, JobId, MemberId, Seq, SubjectId, Timeline,
    Timestamp,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State,
    sql::{self, Database, Listing, Query},
    subjects::LISTED_MAX,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub id: ClockId,
    pub seq: Seq,
    pub buyer: BuyerId,
    pub subject: SubjectId,
    pub job: JobId,
    pub service: String,
    pub created: Timestamp,
    pub test_clock: Timeline,
    pub label: String,
    pub due_at: Timestamp,
    /// The reminders still to come, soonest first. All are before `due_at`.
    pub remind_at: Vec<Timestamp>,
    pub choices: Vec<String>,
    pub owner: ClockOwner,
    /// For a member's clock: whose. With `None` it is any member's.
    pub member: Option<MemberId>,
    pub status: ClockStatus,
    pub choice: Option<String>,
    pub acknowledged_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    /// The event that closed it, whose content has the owner's `note`.
    pub closed_seq: Option<Seq>,
}

/// The clock that a fact is about.
pub fn named_by(fact: &Fact) -> Option<ClockId> {
    match *fact {
        Fact::ClockStarted(ClockStarted { clock, .. })
        | Fact::ClockRescheduled(ClockRescheduled { clock, .. })
        | Fact::ClockReminded(ClockReminded { clock, .. })
        | Fact::ClockAssigned(ClockAssigned { clock, .. })
        | Fact::ClockAcknowledged(ClockAcknowledged { clock })
        | Fact::ClockSatisfied(ClockSatisfied { clock })
        | Fact::ClockChosen(ClockChosen { clock, .. })
        | Fact::ClockLapsed(ClockLapsed { clock, .. }) => Some(clock),
        _ => None,
    }
}

impl Clock {
    fn new(record: &Record, started: &ClockStarted) -> Result<Self, Contradiction> {
        Ok(Self {
            id: started.clock,
            seq: record.seq,
            buyer: Contradiction::require(record.buyer, "buyer")?,
            subject: Contradiction::require(record.subject, "subject")?,
            job: Contradiction::require(record.job, "job")?,
            service: Contradiction::require(record.service.clone(), "service")?,
            created: record.created,
            test_clock: record.timeline(),
            label: started.label.clone(),
            due_at: started.due_at,
            remind_at: started.remind_at.clone(),
            choices: started.choices.clone(),
            owner: started.owner,
            member: started.member,
            status: ClockStatus::Running,
            choice: None,
            acknowledged_at: None,
            closed_at: None,
            closed_seq: None,
        })
    }

    fn close(&mut self, status: ClockStatus, record: &Record) {
        (self.status, self.remind_at) = (status, Vec::new());
        (self.closed_at, self.closed_seq) = (Some(record.moment()), Some(record.seq));
    }

    /// Its next reminder, or else its lapse.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.status.is_open().then(|| *self.remind_at.first().unwrap_or(&self.due_at))
    }

    /// How many timers an open clock brings up to `until`.
    pub(crate) fn timers_until(&self, until: Timestamp) -> usize {
        self.remind_at.iter().chain([&self.due_at]).filter(|at| **at <= until).count()
    }
}

impl Row for Clock {
    type Id = ClockId;

    const TABLE: &str = r#"
        create table projection.clocks (
            id         uuid primary key,
            buyer      uuid not null,
            subject    uuid not null,
            seq        bigint not null,
            test_clock uuid,
            timer_at   timestamptz,
            status     text collate "C" not null,
            state      text not null
        );
        create index on projection.clocks (status, seq);
        create index on projection.clocks (buyer, status, seq);
        create index on projection.clocks (subject, seq);
        create index on projection.clocks (timer_at, seq)
            where timer_at is not null and test_clock is null;
        create index on projection.clocks (test_clock, timer_at, seq)
            where timer_at is not null and test_clock is not null;
    "#;

    fn id(&self) -> ClockId {
        self.id
    }

    fn select(ids: Vec<ClockId>) -> Query<'static> {
        Query::new("select state from projection.clocks where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|clock| clock.id)
            .and(|clock| clock.buyer)
            .and(|clock| clock.subject)
            .and(|clock| clock.seq)
            .and(|clock| clock.test_clock)
            .and(Self::next_timer)
            .and(|clock| clock.status.as_str())
            .and_state()
    }

    fn leads_to(&self) -> impl IntoIterator<Item = Need> {
        self.test_clock.map(Need::TestClock).into_iter().chain([Need::Buyer(self.buyer)])
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        named_by(&record.data).map(Need::Clock)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        if let Fact::ClockStarted(started) = &record.data {
            return state.clocks.add(Clock::new(record, started)?);
        }
        let Some(id) = named_by(&record.data) else { return Ok(()) };
        let clock = state.clocks.get_mut(&id)?;
        Contradiction::unless(clock.status.is_open(), "its clock is closed")?;
        match &record.data {
            Fact::ClockRescheduled(to) => {
                (clock.due_at, clock.remind_at) = (to.due_at, to.remind_at.clone());
            }
            Fact::ClockReminded(_) => clock.remind_at.retain(|at| *at > record.moment()),
            Fact::ClockAssigned(to) => (clock.owner, clock.member) = (to.owner, to.member),
            Fact::ClockAcknowledged(_) => {
                clock.status = ClockStatus::Acknowledged;
                clock.acknowledged_at = Some(record.moment());
            }
            Fact::ClockSatisfied(_) => clock.close(ClockStatus::Satisfied, record),
            Fact::ClockChosen(chosen) => {
                clock.choice = Some(chosen.choice.clone());
                clock.close(ClockStatus::Chosen, record);
            }
            Fact::ClockLapsed(_) => clock.close(ClockStatus::Lapsed, record),
            _ => {}
        }
        Ok(())
    }
}

pub struct Filter {
    pub buyer: Option<BuyerId>,
    pub subject: Option<SubjectId>,
    pub statuses: Vec<ClockStatus>,
}

/// Clocks started before `before`, newest first.
pub async fn list(
    db: &Database,
    filter: Filter,
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<Clock>> {
    let of_buyer = if filter.buyer.is_some() { "buyer = $4" } else { "$4::uuid is null" };
    let of_subject = if filter.subject.is_some() { "subject = $5" } else { "$5::uuid is null" };
    let sql = format!(
        "select state from unnest($1::text[]) wanted_status, lateral (
             select seq, state from projection.clocks
             where {of_buyer} and {of_subject} and status = wanted_status and seq < $2
             order by seq desc limit $3
         ) newest
         order by seq desc limit $3"
    );
    let statuses: Vec<_> = filter.statuses.iter().map(|status| status.as_str()).collect();
    let query = Query::new(sql).bind(statuses).bind(before).bind(limit);
    db.list(query.bind(filter.buyer).bind(filter.subject)).await
}

/// The clocks that these subjects list, newest first.
pub async fn of_subjects(db: &Database, subjects: Vec<SubjectId>) -> sql::Result<Vec<Clock>> {
    let sql = "select state from unnest($1::uuid[]) wanted, lateral (
                   select seq, state from projection.clocks
                   where subject = wanted order by seq desc limit $2
               ) newest
               order by seq desc";
    let rows = db.query(Query::new(sql).bind(subjects).bind(LISTED_MAX as i64)).await?;
    rows.iter().map(Clock::decode).collect()
}
