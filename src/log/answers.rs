//! Kept answers: a sealed, disposable cache that lets a retry get the first answer's exact bytes.
//!
//! The answers of one batch are much alike, so they are compressed and sealed together, in packs: that
//! takes an eighth of the room and one row. A key's binding gives a seq, and the seq its pack. Only a
//! call that appended nothing has a row of its own, indexed by its key.

use std::time::Duration;

use jobledger_projections::{
    bindings::{KeySlots, Slot},
    sql::{self, Query, Session},
};
use jobledger_schema::{
    RequestId, Seq, Timestamp,
    event::{Content, Fields, Record},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Answer, Earlier, Idempotency, Log};
use crate::{rules::Origin, secrets::Secrets};

const KEPT_FOR: Duration = Timestamp::DAY;
/// A pack is closed once its text is this long, which bounds what one retry has to open.
const PACK_BYTES: usize = 64 << 10;

/// The one pack that can hold the answer for `events.seq`.
const PACK_OF_EVENT: &str = "select seq, sealed, created from ledger.answers
                             where seq >= events.seq and slot is null order by seq limit 1";

/// The call that first used an idempotency key.
#[derive(Debug, Serialize, Deserialize)]
pub struct FirstCall {
    pub operation: String,
    pub request: Option<RequestId>,
    pub keys: Vec<String>,
    /// Gone once its event's content is erased.
    pub fingerprint: Option<Box<RawValue>>,
}

pub struct FirstUse {
    pub call: FirstCall,
    /// For 24 hours.
    pub answer: Option<Answer>,
    /// The event that bound the key, if there is one.
    pub event: Option<Record>,
}

/// A row of `answers`, before it is sealed. Its text has a line for each answer: a heading, a tab, and
/// the body as it is. Compact JSON holds neither tabs nor line breaks.
struct Pack {
    /// The seq of its last answer.
    seq: Seq,
    slot: Option<Slot>,
    text: String,
}

/// The answer's seq and status and, if no event records it, its call.
type Heading = (Seq, u16, Option<FirstCall>);

impl Pack {
    /// What it is sealed to, so that it opens nowhere else.
    fn place(&self) -> Vec<u8> {
        self.slot.map_or_else(|| self.seq.to_be_bytes().into(), |slot| slot.bytes().into())
    }

    fn add(&mut self, heading: &Heading, body: &str) {
        self.seq = heading.0;
        self.text.extend([&sql::to_state(heading), "\t", body, "\n"]);
    }

    fn seal(&self, secrets: &Secrets) -> Vec<u8> {
        secrets.seal(&self.place(), &lz4_flex::compress_prepend_size(self.text.as_bytes()))
    }

    /// `None` if it was sealed under a secret that this node lacks.
    fn open(secrets: &Secrets, seq: Seq, slot: Option<Slot>, sealed: &[u8]) -> Option<Self> {
        let empty = Self { seq, slot, text: String::new() };
        let text = lz4_flex::decompress_size_prepended(&secrets.open(&empty.place(), sealed)?);
        Some(Self { text: String::from_utf8(text.ok()?).ok()?, ..empty })
    }

    fn answers(&self) -> impl Iterator<Item = (Heading, &str)> {
        self.text.lines().filter_map(|line| {
            let (heading, body) = line.split_once('\t')?;
            Some((serde_json::from_str(heading).ok()?, body))
        })
    }
}

/// The answers that one batch keeps.
#[derive(Default)]
pub(super) struct Kept {
    of_events: Vec<Pack>,
    of_slots: Vec<Pack>,
}

impl Kept {
    /// Keeps the answer to the call whose keys event `seq` binds. Seqs must come in order.
    pub fn for_event(&mut self, seq: Seq, answer: &Answer) {
        let open = self.of_events.pop_if(|pack| pack.text.len() < PACK_BYTES);
        let mut pack = open.unwrap_or(Pack { seq, slot: None, text: String::new() });
        pack.add(&(seq, answer.status, None), &answer.body);
        self.of_events.push(pack);
    }

    pub fn for_slot(
        &mut self,
        (slot, head_seq): (Slot, Seq),
        (origin, idempotency): (&Origin, &Idempotency),
        answer: &Answer,
    ) {
        let call = FirstCall {
            operation: origin.operation.into(),
            request: origin.request,
            keys: idempotency.keys.clone(),
            fingerprint: Some(idempotency.fingerprint.clone()),
        };
        let mut pack = Pack { seq: head_seq, slot: Some(slot), text: String::new() };
        pack.add(&(head_seq, answer.status, Some(call)), &answer.body);
        self.of_slots.push(pack);
    }

    pub fn insert(&self, secrets: &Secrets, now: Timestamp) -> Option<Query<'_>> {
        let sql = "insert into ledger.answers (seq, slot, sealed, created)
                   select *, $4::timestamptz from unnest($1::bigint[], $2::uuid[], $3::bytea[])";
        let packs: Vec<_> = self.of_events.iter().chain(&self.of_slots).collect();
        (!packs.is_empty()).then(|| {
            Query::new(sql)
                .column(&packs, |pack| pack.seq)
                .column(&packs, |pack| pack.slot)
                .column(&packs, |pack| pack.seal(secrets))
                .bind(now)
        })
    }
}

/// Which of `slots` have an answer of their own.
pub(super) fn used_among(slots: &[KeySlots]) -> Query<'static> {
    let slots = Vec::from_iter(slots.iter().map(|it| it.answer));
    Query::new("select slot from ledger.answers where slot = any($1)").bind(slots)
}

/// Reads what is known of a key's first use. `None` if its answer can no longer be opened and no
/// event records it.
pub async fn first_use(log: &Log, earlier: Earlier) -> sql::Result<Option<FirstUse>> {
    let (db, secrets) = (&log.db, &log.secrets);
    let (query, slot) = match earlier {
        Earlier::Event(seq) => {
            let sql = format!(
                "select pack.seq, sealed, record, content from ledger.events
                 left join lateral ({PACK_OF_EVENT}) pack on created >= $2
                 where events.seq = $1"
            );
            (Query::new(sql).bind(seq).bind(log.clock.now() - KEPT_FOR), None)
        }
        Earlier::Answer(slot) => {
            let sql =
                "select seq, sealed, null::text, null::text from ledger.answers where slot = $1";
            (Query::new(sql).bind(slot), Some(slot))
        }
    };
    let [rows] = db.by_index([query]).await?;
    let Some(row) = rows.first() else { return Ok(None) };
    let stored = row.try_get::<_, Option<Seq>>(0)?.zip(row.try_get(1)?);
    let pack = stored.and_then(|(seq, sealed)| Pack::open(secrets, seq, slot, sealed));
    let is_wanted = |seq| slot.is_some() || earlier == Earlier::Event(seq);
    let kept = pack.iter().flat_map(Pack::answers).find(|((seq, ..), _)| is_wanted(*seq));
    let (answer, call) =
        kept.map(|((_, status, call), body)| (Answer { status, body: body.into() }, call)).unzip();
    let Some(record) = row.try_get::<_, Option<&str>>(2)? else {
        return Ok(call.flatten().map(|call| FirstUse { call, answer, event: None }));
    };
    let event = Record::parse(record)?;
    let content = Fields::of_content(row.try_get(3)?)?;
    let call = FirstCall {
        operation: event.command.operation.clone(),
        request: event.command.request,
        keys: event.command.keys.clone(),
        fingerprint: content.get(Content::FINGERPRINT.name).map(RawValue::to_owned),
    };
    Ok(Some(FirstUse { call, answer, event: Some(event) }))
}

/// Takes the answers for `seqs`, which are in order, out of their packs and leaves their neighbours.
pub(super) async fn forget(
    session: &mut Session,
    secrets: &Secrets,
    seqs: &[Seq],
) -> sql::Result<()> {
    let packs = format!(
        "select seq, sealed from ledger.answers where slot is null and seq = any(array(
             select (select seq from ({PACK_OF_EVENT}) pack) from unnest($1::bigint[]) events (seq)
         )) order by seq for update"
    );
    let locked = session.pipeline(&[Query::new("begin"), Query::new(packs).bind(seqs)]).await?;
    let mut changes = Vec::new();
    for row in &locked[1] {
        let seq = row.try_get(0)?;
        let whole = Pack::open(secrets, seq, None, row.try_get(1)?);
        let mut rest = Pack { seq, slot: None, text: String::new() };
        let answers = whole.iter().flat_map(Pack::answers);
        for (heading, body) in answers.filter(|((seq, ..), _)| seqs.binary_search(seq).is_err()) {
            rest.add(&heading, body);
        }
        changes.push(match rest.text.is_empty() {
            true => {
                Query::new("delete from ledger.answers where seq = $1 and slot is null").bind(seq)
            }
            false => {
                Query::new("update ledger.answers set sealed = $2 where seq = $1 and slot is null")
                    .bind(seq)
                    .bind(Pack { seq, ..rest }.seal(secrets))
            }
        });
    }
    changes.push(Query::new("commit"));
    session.pipeline(&changes).await.map(drop)
}

/// Deletes up to `limit` rows of answers that are over 24 hours old, and returns how many. Seq and time rise
/// together, so only the oldest by seq need a look.
pub async fn expire(log: &Log, limit: i64) -> sql::Result<i64> {
    let sql = "with expired as (
                   delete from ledger.answers
                   where ctid = any(array(select ctid from ledger.answers order by seq limit $1))
                     and created < $2
                   returning seq
               )
               select count(*) from expired";
    Ok(log.db.query(Query::new(sql).bind(limit).bind(log.clock.now() - KEPT_FOR)).await?[0]
        .try_get(0)?)
}
