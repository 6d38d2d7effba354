//! Which webhook reports hold a reply to each event, so that erasing an event finds them.

use std::collections::BTreeSet;

use jobledger_schema::{
    Seq,
    event::{Fact, Record},
};

use crate::{
    Columns, Contradiction, FromColumns, Need, Row, State,
    sql::{self, Query, Session},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    /// The event that was sent.
    event: Seq,
    /// The `delivery.attempted` whose content has what the receiver answered.
    report: Seq,
}

impl Row for Reply {
    type Id = (Seq, Seq);

    const TABLE: &str = "
        create table projection.replies (
            event  bigint not null,
            report bigint not null,
            primary key (event, report)
        );
    ";

    fn id(&self) -> Self::Id {
        (self.event, self.report)
    }

    fn select(ids: Vec<Self::Id>) -> Query<'static> {
        let (events, reports): (Vec<_>, Vec<_>) = ids.into_iter().unzip();
        let sql = "select * from projection.replies
                   where (event, report) in (select * from unnest($1::bigint[], $2::bigint[]))";
        Query::new(sql).bind(events).bind(reports)
    }

    fn columns(rows: Columns<Self>) -> Columns<Self> {
        rows.and(|reply| reply.event).and(|reply| reply.report)
    }

    fn needs(_: &Record) -> impl IntoIterator<Item = Need> {
        []
    }

    fn fold(state: &mut State, record: &Record) -> Result<(), Contradiction> {
        let Fact::DeliveryAttempted(report) = &record.data else { return Ok(()) };
        let answered = report.attempts.iter().filter(|it| it.reply.is_some());
        let events = BTreeSet::from_iter(answered.map(|it| it.seq));
        let add = |event| state.replies.add(Reply { event, report: record.seq });
        events.into_iter().try_for_each(add)
    }
}

impl FromColumns for Reply {
    fn from_columns(row: &tokio_postgres::Row) -> sql::Result<Self> {
        Ok(Self { event: row.try_get(0)?, report: row.try_get(1)? })
    }
}

/// The reports before seq `before` that hold a reply to any of `events`, in order.
pub async fn reports_on(
    session: &mut Session,
    events: Vec<Seq>,
    before: Seq,
) -> sql::Result<Vec<Seq>> {
    let sql = "select array(select distinct report from projection.replies
                            where event = any($1) and report < $2 order by report)";
    Ok(session.query(Query::new(sql).bind(events).bind(before)).await?[0].try_get(0)?)
}
