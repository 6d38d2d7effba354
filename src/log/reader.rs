//! Reading the log forwards from a seq, as one credential may see it.

use std::collections::HashMap;

use jobledger_projections::sql::{self, Database, Listing, Query};
use jobledger_schema::{
    BuyerId, EventId, JobId, Seq, Timestamp,
    event::{EventType, TypeSet},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::contents::Contents;

/// Longer content is left for [`Contents::read_for`], which keeps a page within its budget.
const INLINE_CONTENT_BYTES_MAX: i32 = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Filter {
    /// Only what this buyer may see. `None` is an operator's view.
    pub buyer: Option<BuyerId>,
    pub job: Option<JobId>,
    pub types: TypeSet,
}

impl Filter {
    pub const ALL: Self = Self { buyer: None, job: None, types: TypeSet::ALL };

    /// Each shape of filter walks the index that suits it, so a read costs what it returns and not
    /// what it passes over. Parameters: after, limit, buyer, job, types, inline bytes.
    fn query(&self, columns: &str, after: Seq, limit: usize) -> Query<'static> {
        let source = match (self.job, self.buyer, self.types == TypeSet::ALL) {
            (Some(_), ..) => {
                "ledger.events where job = $4 and seq > $1
                 and ($3 is null or buyer = $3) and type = any($5)"
            }
            (None, None, true) => "ledger.events where seq > $1",
            (None, Some(_), true) => "ledger.events where buyer = $3 and seq > $1",
            (None, None, false) if self.types == TypeSet::WATCHABLE => {
                "ledger.events where seq > $1 and type <> 'delivery.attempted'"
            }
            (None, None, false) => {
                "unnest($5) wanted_type, lateral (
                     select * from ledger.events where type = wanted_type and seq > $1
                     order by seq limit $2
                 ) of_type"
            }
            // No index has both. Going through the buyer's next 500 events first spares a quiet buyer
            // the others' traffic, and going on by type spares a busy one its own.
            (None, Some(_), false) => {
                "(with near as (
                     select * from (
                         select * from ledger.events where buyer = $3 and seq > $1
                         order by seq limit 500
                     ) own where type = any($5) order by seq limit $2
                 )
                 select * from near union all
                 select of_type.* from unnest($5) wanted_type, lateral (
                     select * from ledger.events
                     where type = wanted_type and buyer is not distinct from $3
                       and seq >= (select seq from ledger.events where buyer = $3 and seq > $1
                                   order by seq offset 500 limit 1)
                     order by seq limit $2
                 ) of_type where (select count(*) from near) < $2) found"
            }
        };
        let sql = format!(
            "with declared as (select $1::bigint, $2::bigint, $3::uuid, $4::uuid, $5::text[], $6::int)
             select {columns} from {source} order by seq limit $2"
        );
        Query::new(sql)
            .bind(after.min(Seq::MAX - 1))
            .bind(limit as i64)
            .bind(self.buyer)
            .bind(self.job)
            .bind(self.types.names())
            .bind(INLINE_CONTENT_BYTES_MAX)
    }
}

/// Events as they are stored.
pub struct Events {
    rows: Vec<tokio_postgres::Row>,
}

impl Events {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Each event's record, and the content that came with them.
    pub fn unpack(&self) -> sql::Result<(Vec<&str>, Contents)> {
        let mut contents = Contents::default();
        let mut records = Vec::with_capacity(self.rows.len());
        for row in &self.rows {
            let (seq, is_long): (Seq, bool) = (row.try_get(0)?, row.try_get(3)?);
            records.push(row.try_get(1)?);
            if !is_long {
                contents.insert(seq, row.try_get(2)?);
            }
        }
        Ok((records, contents))
    }
}

pub struct Page {
    pub events: Events,
    /// Every event that matches, up to here, is in this page or before it.
    pub next_seq: Seq,
    pub head_seq: Seq,
    pub has_more: bool,
    /// The seq of the last `key.revoked`, or 0.
    pub last_revocation: Seq,
}

impl Page {
    /// `next_seq` and `has_more` for a reader that was shown only the first `count` events.
    pub fn after_showing(&self, count: usize) -> (Seq, bool) {
        match self.events.rows.get(count) {
            Some(first_left_out) => (seq_of(first_left_out) - 1, true),
            None => (self.next_seq, self.has_more),
        }
    }
}

fn seq_of(row: &tokio_postgres::Row) -> Seq {
    row.get(0)
}

const HEAD: &str = "select seq, coalesce((
                        select seq from ledger.events where type between 'key.revoked' and 'key.revoked'
                        order by type desc, seq desc limit 1
                    ), 0) from ledger.head where singleton";

/// Up to `limit` events after seq `after` that match, oldest first.
pub async fn page(db: &Database, filter: Filter, after: Seq, limit: usize) -> sql::Result<Page> {
    let columns = "seq, record, case when octet_length(content) <= $6 then content end,
                   coalesce(octet_length(content) > $6, false)";
    let events = filter.query(columns, after, limit + 1);
    // The head is read first, so the second statement sees at least everything up to it.
    let queries = [Query::new(HEAD), events];
    let mut results = db.session().await?.pipeline(&queries).await?;
    let mut rows = results.swap_remove(1);
    let (head_seq, last_revocation): (Seq, Seq) =
        (results[0][0].try_get(0)?, results[0][0].try_get(1)?);

    rows.retain(|row| seq_of(row) <= head_seq);
    let has_more = rows.len() > limit;
    rows.truncate(limit);
    let next_seq = rows.last().filter(|_| has_more).map_or(head_seq.max(after), seq_of);
    Ok(Page { events: Events { rows }, next_seq, head_seq, has_more, last_revocation })
}

/// The seqs alone of what [`page`] would read.
pub async fn seqs(
    db: &Database,
    filter: Filter,
    after: Seq,
    limit: usize,
) -> sql::Result<Vec<Seq>> {
    Ok(db.query(filter.query("seq", after, limit)).await?.iter().map(seq_of).collect())
}

/// What names an event.
#[derive(Deserialize)]
pub struct Heading {
    pub id: EventId,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub created: Timestamp,
    pub job: Option<JobId>,
}

pub async fn headings(db: &Database, seqs: Vec<Seq>) -> sql::Result<HashMap<Seq, Heading>> {
    let sql = "select record, seq from ledger.events where seq = any($1)";
    let rows = db.query(Query::new(sql).bind(seqs)).await?;
    rows.iter().map(|row| Ok((row.try_get(1)?, sql::from_state(row)?))).collect()
}

/// The events at `seqs`, oldest first, whoever may see them.
pub async fn at(db: &Database, seqs: Vec<Seq>) -> sql::Result<Events> {
    let sql = "select seq, record, case when octet_length(content) <= $2 then content end,
                      coalesce(octet_length(content) > $2, false)
               from ledger.events where seq = any($1) order by seq";
    let rows = db.query(Query::new(sql).bind(seqs).bind(INLINE_CONTENT_BYTES_MAX)).await?;
    Ok(Events { rows })
}

/// The records of one type among a job's events before seq `before`, newest first, as `T`s.
pub async fn newest_of_job<T: DeserializeOwned>(
    db: &Database,
    (job, kind): (JobId, EventType),
    before: Seq,
    limit: i64,
) -> sql::Result<Listing<T>> {
    // `offset 0` keeps the planner on the job's index rather than the type's.
    let sql = "select record from (
                   select type, record from ledger.events where job = $1 and seq < $3
                   order by seq desc offset 0
               ) of_job where type = $2 limit $4";
    db.list(Query::new(sql).bind(job).bind(kind.as_str()).bind(before).bind(limit)).await
}
