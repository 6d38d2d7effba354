//! Hiding what an erasure covers at once, and then removing it.
//!
//! One SQL function, `erases`, says what is covered, so the two cannot disagree. Removal keeps no
//! cursor: after a crash it starts again, and passes quickly over what is already gone.

use std::collections::HashSet;

use jobledger_projections::{
    erasures::Erasure,
    replies,
    sql::{self, Database, Query, Session},
};
use jobledger_schema::{
    FileId, Seq,
    event::{EventType, Fact, Record},
};

use super::{answers, storage};
use crate::secrets::Secrets;

/// Stands for `content` in any query that shows it. The first test is made once for the whole query,
/// and spares each row the second.
pub const SHOWN_CONTENT: &str = "case
    when not exists (select from projection.erasures where is_pending) then content
    when not exists (
        select from projection.erasures
        where is_pending and ledger.erases(requested, owner, shared_seqs, seq)
    ) then content end";

const EVENTS_PER_BATCH: i64 = 200;

/// The indexes that between them lead to every event that is an erasure's own: each one's first
/// column, and the range of it. They are asked for as in [`super::reader`], so that none is passed over.
const PLACES: [(&str, &str); 4] = [
    ("job", "between $2 and $2"),
    ("buyer", "between $2 and $2"),
    ("hidden_from", "between $2 and $2"),
    ("seq", "= any($3)"),
];

/// Those of `seqs` whose job or buyer has been erased since.
pub async fn erased_among(db: &Database, seqs: Vec<Seq>) -> sql::Result<HashSet<Seq>> {
    if seqs.is_empty() {
        return Ok(HashSet::new());
    }
    let sql = "select seq from ledger.events where seq = any($1) and exists (
                   select from projection.erasures
                   where owner = any(array[job, buyer, hidden_from]) and requested > seq offset 0)";
    let [rows] = db.by_index([Query::new(sql).bind(seqs)]).await?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

/// Removes all that an erasure covers. Each statement is short, and any number of nodes may be at it.
/// `secrets` open the kept answers, of which a ledger that is being imported has none.
/// Returns the last file whose objects are still to be deleted from the bucket, if any are.
pub async fn remove(
    session: &mut Session,
    secrets: Option<&Secrets>,
    erasure: &Erasure,
) -> sql::Result<Option<FileId>> {
    let mut awaited = None;
    for (column, range) in PLACES {
        let sql = format!(
            "select seq, (content is not null or type = $6) and ledger.erases($1, $2, $3, seq),
                    case when type = $6 then record end
             from (
                 select * from ledger.events where {column} {range} and seq > $4 and seq < $1::bigint
                 order by {column}, seq limit $5
             ) batch order by seq"
        );
        let mut after: Seq = 0;
        loop {
            let query = Query::new(sql.clone()).bind(erasure.seq).bind(erasure.owner());
            let query = query.bind(&erasure.shared_seqs).bind(after).bind(EVENTS_PER_BATCH);
            let batch = session.query(query.bind(EventType::FileStored.as_str())).await?;
            let Some(last) = batch.last() else { break };
            after = last.try_get(0)?;
            awaited = remove_batch(session, secrets, &batch).await?.or(awaited);
            remove_replies(session, erasure, batch.iter().map(|row| row.get(0)).collect()).await?;
        }
    }
    Ok(awaited)
}

/// A receiver's reply to the webhook of one of `events` may quote it.
async fn remove_replies(
    session: &mut Session,
    erasure: &Erasure,
    events: Vec<Seq>,
) -> sql::Result<()> {
    let sql = "update ledger.events set content = null
               where seq = any($4) and content is not null and ledger.erases($1, $2, $3, seq)";
    let reports = replies::reports_on(session, events, erasure.seq).await?;
    for some in reports.chunks(EVENTS_PER_BATCH as usize) {
        let query = Query::new(sql).bind(erasure.seq).bind(erasure.owner());
        session.query(query.bind(&erasure.shared_seqs).bind(some)).await?;
    }
    Ok(())
}

/// Files' bytes and kept answers go before the content, which leads back to them after a crash.
async fn remove_batch(
    session: &mut Session,
    secrets: Option<&Secrets>,
    batch: &[tokio_postgres::Row],
) -> sql::Result<Option<FileId>> {
    let (mut seqs, mut awaited) = (Vec::<Seq>::new(), None);
    for row in batch.iter().filter(|row| row.get(1)) {
        seqs.push(row.try_get(0)?);
        let record = row.try_get::<_, Option<&str>>(2)?.map(Record::parse).transpose()?;
        if let Some(Fact::FileStored(stored)) = record.map(|record| record.data)
            && storage::remove(session, stored.file).await?
        {
            awaited = Some(stored.file);
        }
    }
    if !seqs.is_empty() {
        if let Some(secrets) = secrets {
            answers::forget(session, secrets, &seqs).await?;
        }
        let sql =
            "update ledger.events set content = null where seq = any($1) and content is not null";
        session.query(Query::new(sql).bind(seqs)).await?;
    }
    Ok(awaited)
}
