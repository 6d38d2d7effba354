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
        // In the select list, `unnest` hands rows straight on. After `from` it would store them first.
        let sql =
            "insert into ledger.events (seq, job, buyer, hidden_from, type, hash, record, content)
                   select unnest($1::bigint[]), unnest($2::uuid[]), unnest($3::uuid[]),
                          unnest($4::uuid[]), unnest($5::text[]), unnest($6::bytea[]),
                          unnest($7::text[]), unnest($8::text[])";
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
