//! Kept answers: a sealed, disposable cache that lets a retry get the first answer's exact bytes.
//!
//! The answer to a call that appended events is found through its binding, by seq, so keeping it adds
//! nothing to a randomly ordered index. Only the others are indexed by their key.

use indexmap::IndexMap;
use jobledger_projections::{
    bindings::Slot,
    sql::{self, Database, Query},
};
use jobledger_schema::{
    RequestId, Seq, Timestamp,
    event::{Content, Record},
};
use serde::{Deserialize, Serialize};

use super::{Answer, Earlier, Idempotency};
use crate::{rules::Origin, secrets::Secrets};

/// The call that first used an idempotency key.
#[derive(Debug, Serialize, Deserialize)]
pub struct FirstCall {
    pub operation: String,
    pub request: Option<RequestId>,
    pub keys: Vec<String>,
    /// Gone once its event's content is erased.
    pub fingerprint: Option<IndexMap<String, String>>,
}

pub struct FirstUse {
    pub call: FirstCall,
    /// For 24 hours.
    pub answer: Option<Answer>,
    /// The event that bound the key, if there is one.
    pub event: Option<Record>,
}

pub(super) struct Kept {
    seq: Seq,
    slot: Option<Slot>,
    sealed: Vec<u8>,
}

fn place(earlier: Earlier) -> Vec<u8> {
    match earlier {
        Earlier::Event(seq) => seq.to_be_bytes().into(),
        Earlier::Answer(slot) => slot.bytes().into(),
    }
}

/// A line of JSON, then the body as it is: escaping it would make each kept answer a fifth larger.
fn seal(secrets: &Secrets, at: Earlier, answer: &Answer, call: Option<FirstCall>) -> Vec<u8> {
    let heading = sql::to_state(&(answer.status, call));
    secrets.seal(&place(at), [&heading, "\n", &answer.body].concat().as_bytes())
}

fn open(secrets: &Secrets, at: Earlier, sealed: &[u8]) -> Option<(Answer, Option<FirstCall>)> {
    let text = String::from_utf8(secrets.open(&place(at), sealed)?).ok()?;
    let (heading, body) = text.split_once('\n')?;
    let (status, call) = serde_json::from_str(heading).ok()?;
    Some((Answer { status, body: body.into(), binds: true }, call))
}

impl Kept {
    pub fn for_event(secrets: &Secrets, seq: Seq, answer: &Answer) -> Self {
        Self { seq, slot: None, sealed: seal(secrets, Earlier::Event(seq), answer, None) }
    }

    pub fn for_slot(
        secrets: &Secrets,
        (slot, head_seq): (Slot, Seq),
        (origin, idempotency): (&Origin, &Idempotency),
        answer: &Answer,
    ) -> Self {
        let call = FirstCall {
            operation: origin.operation.into(),
            request: origin.request,
            keys: idempotency.keys.clone(),
            fingerprint: Some(idempotency.fingerprint.clone()),
        };
        let sealed = seal(secrets, Earlier::Answer(slot), answer, Some(call));
        Self { seq: head_seq, slot: Some(slot), sealed }
    }

    pub fn insert<'a>(rows: &[&'a Self], now: Timestamp) -> Query<'a> {
        let sql = "insert into ledger.answers (seq, slot, sealed, created)
                   select *, $4::timestamptz from unnest($1::bigint[], $2::uuid[], $3::bytea[])";
        Query::new(sql)
            .column(rows, |kept| kept.seq)
            .column(rows, |kept| kept.slot)
            .column(rows, |kept| kept.sealed.as_slice())
            .bind(now)
    }
}

/// Which of `slots` have an answer of their own.
pub(super) fn used_among(slots: Vec<Slot>) -> Query<'static> {
    Query::new("select slot from ledger.answers where slot = any($1)").bind(slots)
}

/// Reads what is known of a key's first use. `None` if its answer can no longer be opened and no
/// event records it.
pub async fn first_use(
    db: &Database,
    secrets: &Secrets,
    earlier: Earlier,
) -> sql::Result<Option<FirstUse>> {
    let query = match earlier {
        Earlier::Event(seq) => Query::new(
            "select sealed, record, content from ledger.events
             left join ledger.answers on answers.seq = events.seq and slot is null
                 and created >= now() - interval '24 hours'
             where events.seq = $1",
        )
        .bind(seq),
        Earlier::Answer(slot) => {
            Query::new("select sealed, null::text, null::text from ledger.answers where slot = $1")
                .bind(slot)
        }
    };
    let Some(row) = db.query(query).await?.pop() else { return Ok(None) };
    let sealed: Option<&[u8]> = row.try_get(0)?;
    let (answer, call) = sealed.and_then(|sealed| open(secrets, earlier, sealed)).unzip();
    let Some(record) = row.try_get::<_, Option<&str>>(1)? else {
        return Ok(call.flatten().map(|call| FirstUse { call, answer, event: None }));
    };
    let event = Record::parse(record)?;
    let content = row.try_get::<_, Option<&str>>(2)?.map(Content::fields).transpose()?;
    let fingerprint = content.as_ref().and_then(|fields| fields.get(Content::FINGERPRINT));
    let call = FirstCall {
        operation: event.command.operation.clone(),
        request: event.command.request,
        keys: event.command.keys.clone(),
        fingerprint: fingerprint.map(|raw| serde_json::from_str(raw.get())).transpose()?,
    };
    Ok(Some(FirstUse { call, answer, event: Some(event) }))
}

/// Deletes up to `limit` answers that are over 24 hours old, and returns how many. Seq and time rise
/// together, so only the oldest by seq need a look.
pub async fn expire(db: &Database, limit: i64) -> sql::Result<i64> {
    let sql = "with expired as (
                   delete from ledger.answers
                   where ctid = any(array(select ctid from ledger.answers order by seq limit $1))
                     and created < now() - interval '24 hours'
                   returning seq
               )
               select count(*) from expired";
    Ok(db.query(Query::new(sql).bind(limit)).await?[0].try_get(0)?)
}
