//! Buyers and their credit limits.

use jobledger_schema::{
    BuyerId, Cents, Seq, Timestamp,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use crate::{
    Contradiction, Row, Table,
    sql::{self, Database, Listing, Query},
};

pub(crate) const TABLE: &str = "
    create table projection.buyers (
        id    uuid primary key,
        seq   bigint not null unique,
        state text not null
    );
";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Buyer {
    pub id: BuyerId,
    pub seq: Seq,
    pub created: Timestamp,
    /// How much it may owe. `None` is no limit.
    pub credit_limit: Option<Cents>,
    pub name_seq: Option<Seq>,
    pub email_seq: Option<Seq>,
    /// Its latest erasure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased_seq: Option<Seq>,
}

pub(crate) fn fold(buyers: &mut Table<Buyer>, record: &Record) -> Result<(), Contradiction> {
    if let (Fact::ErasureRequested(_), Some(id), None) = (&record.data, record.buyer, record.job) {
        buyers.get_mut(&id)?.erased_seq = Some(record.seq);
    }
    let (Fact::BuyerCreated(BuyerCreated(details)) | Fact::BuyerUpdated(BuyerUpdated(details))) =
        &record.data
    else {
        return Ok(());
    };
    let id = Contradiction::require(record.buyer, "buyer")?;
    if let Fact::BuyerCreated(_) = record.data {
        let (seq, created) = (record.seq, record.created);
        buyers.add(Buyer {
            id,
            seq,
            created,
            credit_limit: None,
            name_seq: None,
            email_seq: None,
            erased_seq: None,
        })?;
    }
    let buyer = buyers.get_mut(&id)?;
    buyer.credit_limit = details.credit_limit_cents;
    buyer.name_seq = details.has_name.then_some(record.seq).or(buyer.name_seq);
    buyer.email_seq = details.has_email.then_some(record.seq).or(buyer.email_seq);
    Ok(())
}

impl Row for Buyer {
    type Id = BuyerId;

    const ON_CONFLICT: &str = "on conflict (id) do update set state = excluded.state";

    fn id(&self) -> BuyerId {
        self.id
    }

    fn select(ids: Vec<BuyerId>) -> Query<'static> {
        Query::new("select state from projection.buyers where id = any($1)").bind(ids)
    }

    fn decode(row: &tokio_postgres::Row) -> sql::Result<Self> {
        sql::from_state(row)
    }

    fn insert<'a>(rows: &[&'a Self]) -> Query<'a> {
        let sql = "insert into projection.buyers
                   select * from unnest($1::uuid[], $2::bigint[], $3::text[])";
        Query::new(sql)
            .column(rows, |buyer| buyer.id)
            .column(rows, |buyer| buyer.seq)
            .column(rows, sql::to_state)
    }
}

/// Buyers created before `before`, newest first.
pub async fn list(db: &Database, before: Seq, limit: i64) -> sql::Result<Listing<Buyer>> {
    let sql = "select state from projection.buyers where seq < $1 order by seq desc limit $2";
    db.list(Query::new(sql).bind(before).bind(limit)).await
}

pub async fn ids(db: &Database, limit: i64) -> sql::Result<Vec<BuyerId>> {
    let sql = "select array(select id from projection.buyers limit $1)";
    Ok(db.query(Query::new(sql).bind(limit)).await?[0].try_get(0)?)
}
