//! An event as the `events` table holds it.

use std::{borrow::Cow, sync::Arc};

use jobledger_projections::sql::Query;
use jobledger_schema::{
    BuyerId, JobId,
    event::{Hash, Record},
};

pub struct Sealed {
    pub record: Record,
    pub text: String,
    pub content: Option<Arc<str>>,
    pub hash: Hash,
}

/// The columns that repeat what the record says, for indexes.
#[derive(Debug, PartialEq, Eq)]
pub struct Copies {
    pub kind: Cow<'static, str>,
    pub job: Option<JobId>,
    pub buyer: Option<BuyerId>,
    pub hidden_from: Option<BuyerId>,
}

impl Copies {
    pub fn of(record: &Record) -> Self {
        let buyer = record.shown_to();
        let hidden_from = record.buyer.filter(|_| buyer.is_none());
        Self { kind: record.kind.as_str().into(), job: record.job, buyer, hidden_from }
    }
}

impl Sealed {
    pub fn insert<'a>(events: &[&'a Self]) -> Query<'a> {
        let sql =
            "insert into ledger.events (seq, job, buyer, hidden_from, type, hash, record, content)
                   select * from unnest($1::bigint[], $2::uuid[], $3::uuid[], $4::uuid[],
                                        $5::text[], $6::bytea[], $7::text[], $8::text[])";
        Query::new(sql)
            .column(events, |event| event.record.seq)
            .column(events, |event| Copies::of(&event.record).job)
            .column(events, |event| Copies::of(&event.record).buyer)
            .column(events, |event| Copies::of(&event.record).hidden_from)
            .column(events, |event| Copies::of(&event.record).kind)
            .column(events, |event| event.hash.as_slice())
            .column(events, |event| event.text.as_str())
            .column(events, |event| event.content.as_deref())
    }
}
