//! Test clocks: the time that each one reads, and where it is going.

use jobledger_schema::{
    BuyerId, Seq, TestClockId, Timestamp,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Columns, Contradiction, Need, Row, State,
    sql::{self, Database, Query},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TestClock {
    pub id: TestClockId,
    pub seq: Seq,
    pub buyer: BuyerId,
    pub created: Timestamp,
    /// During an advance, the time of the last timer fired.
    pub now: Timestamp,
    pub advancing_to: Option<Timestamp>,
}

/// The test clock that an event is about, or happened on.
pub fn named_by(record: &Record) -> Option<TestClockId> {
    match record.data {
        Fact::TestClockCreated(TestClockCreated { test_clock, .. })
        | Fact::TestClockAdvancing(TestClockAdvancing { test_clock, .. })
        | Fact::TestClockAdvanced(TestClockAdvanced { test_clock, .. }) => Some(test_clock),
        _ => record.timeline(),
    }
}

impl Row for TestClock {
    type Id = TestClockId;

    const TABLE: &str = "
        create table projection.test_clocks (
            id           uuid primary key,
            is_advancing boolean not null,
            state        text not null
        );
        create index on projection.test_clocks (id) where is_advancing;
    ";

    fn id(&self) -> TestClockId {
        self.id
    }

    fn select(ids: Vec<TestClockId>) -> Query<'static> {
        Query::new("select state from projection.test_clocks where id = any($1)").bind(ids)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|clock| clock.id).and(|clock| clock.advancing_to.is_some()).and_state()
    }

    fn needs(record: &Record) -> impl IntoIterator<Item = Need> {
        named_by(record).map(Need::TestClock)
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Some(id) = named_by(record) else { return Ok(()) };
        let clocks = &mut state.test_clocks;
        match record.data {
            Fact::TestClockCreated(TestClockCreated { frozen_at: now, .. }) => {
                let buyer = Contradiction::require(record.buyer, "buyer")?;
                let (seq, created) = (record.seq, record.created);
                clocks.add(TestClock { id, seq, buyer, created, now, advancing_to: None })?;
            }
            Fact::TestClockAdvancing(TestClockAdvancing { to, .. }) => {
                clocks.get_mut(&id)?.advancing_to = Some(to);
            }
            Fact::TestClockAdvanced(TestClockAdvanced { frozen_at, .. }) => {
                let clock = clocks.get_mut(&id)?;
                (clock.now, clock.advancing_to) = (frozen_at, None);
            }
            _ if record.moment() > clocks.get(&id)?.now => {
                clocks.get_mut(&id)?.now = record.moment()
            }
            _ => {}
        }
        Ok(())
    }
}

/// Test clocks that are in the middle of an advance, oldest first.
pub async fn advancing(db: &Database, limit: i64) -> sql::Result<Vec<TestClockId>> {
    let sql = "select id from projection.test_clocks where is_advancing order by id limit $1";
    let rows = db.query(Query::new(sql).bind(limit)).await?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}
