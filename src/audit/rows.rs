//! Every projection row against a fresh fold, while writes go on.
//!
//! The log is folded into scratch tables. Each range of keys is then compared in a short snapshot of
//! its own, once the fold has reached that snapshot's head. So every comparison is exact, no writer
//! waits, and no snapshot lives long. The price is room for a second copy of the projections.

use anyhow::{Context, Result, ensure};
use jobledger_projections::{
    Contradiction, TABLES,
    sql::{Database, Query, Session},
};
use jobledger_schema::{Seq, Timestamp, event::Record};
use serde_json::Value;

use super::{Finding, report::WrongRow};
use crate::log::{
    Head,
    fold::{self, BadEvent, Fold, Progress},
};

const ROWS_PER_SNAPSHOT: i64 = 2000;
const FINDINGS_PER_TABLE_MAX: i64 = 10;
/// Scratch tables are named for when they were made, and older ones are those of a killed run.
const SCRATCH_SECONDS_MAX: i64 = 24 * 60 * 60;

/// Returns how many rows it compared, and what it found. The log is known to reach `logged`.
pub async fn compare(
    live: &Database,
    logged: Seq,
    progress: Progress<'_>,
) -> Result<(i64, Vec<Finding>)> {
    let head = Head::read(live).await?;
    ensure!(head.fits_this_release(), "another release of jobledger built these projections");
    if head.seq < logged {
        return Ok((0, vec![Finding::at(head.seq + 1, "it lies beyond the head row")]));
    }
    let scratch = Scratch::create(live, head.database_time).await?;
    let mut comparison =
        Comparison { scratch: &scratch, fold: Fold::strict(), rows: 0, found: vec![] };
    let compared = tokio::select! {
        compared = comparison.run(progress) => compared,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    let Comparison { rows, mut found, .. } = comparison;
    let dropped = scratch.drop_tables().await;
    if let Err(error) = compared {
        found.push(match error.downcast::<BadEvent>() {
            Ok(BadEvent { seq, cause }) => Finding::at(seq, cause),
            Err(error) => Finding::new(error.downcast::<Contradiction>()?),
        });
    }
    dropped.map(|()| (rows, found))
}

struct Scratch {
    tables: Database,
    prefix: String,
}

impl Scratch {
    async fn create(live: &Database, now: Timestamp) -> Result<Self> {
        let seconds = now.millis() / 1000;
        let prefix = format!("v{seconds}_{:08x}_", rand::random::<u32>());
        let tables = live.with_table_prefix(&prefix);
        let mut session = tables.session().await?;
        session.query(Query::new("begin")).await?;
        let sql = "select quote_ident(tablename) from pg_tables where schemaname = $1
                   and substring(tablename from '^v([0-9]{10})_[0-9a-f]{8}_')::bigint < $2";
        let left = Query::new(sql).bind(live.schema()).bind(seconds - SCRATCH_SECONDS_MAX);
        for table in session.query(left).await? {
            let name: &str = table.try_get(0)?;
            session.script(&format!("drop table if exists ledger.{name}")).await?;
        }
        let create = fold::bare_tables().replace("create table", "create unlogged table");
        session.script(&create).await.context("cannot create tables for a fresh fold")?;
        session.query(Query::new("commit")).await?;
        Ok(Self { tables, prefix })
    }

    async fn drop_tables(&self) -> Result<()> {
        let names: Vec<_> = TABLES.iter().map(|(name, _)| format!("projection.{name}")).collect();
        let drop = format!("drop table {}", names.join(", "));
        Ok(self.tables.session().await?.script(&drop).await?)
    }

    /// The catalogue says what a table's columns and key are, so no projection has to.
    async fn shape(&self, table: &'static str) -> Result<Shape> {
        let sql = "select quote_ident(attname), format_type(atttypid, null), place
                   from pg_attribute join pg_index on indrelid = attrelid and indisprimary
                   left join unnest(indkey::smallint[]) with ordinality key (number, place)
                       on number = attnum
                   where attrelid = format('%I.%I', $1::text, $2::text)::regclass and attnum > 0
                   order by place, attnum";
        let query =
            Query::new(sql).bind(self.tables.schema()).bind(format!("{}{table}", self.prefix));
        let mut shape = Shape { table, columns: Vec::new(), key_types: Vec::new() };
        for column in self.tables.query(query).await? {
            shape.columns.push(column.try_get(0)?);
            if column.try_get::<_, Option<i64>>(2)?.is_some() {
                shape.key_types.push(column.try_get(1)?);
            }
        }
        ensure!(!shape.key_types.is_empty(), "the table {table} has no primary key");
        Ok(shape)
    }
}

/// A key's values as text. `None` is no bound.
type Bound = Option<Vec<String>>;

struct Shape {
    table: &'static str,
    /// The key's come first.
    columns: Vec<String>,
    key_types: Vec<String>,
}

fn each(columns: &[String], write: impl Fn(&String) -> String) -> String {
    columns.iter().map(write).collect::<Vec<_>>().join(", ")
}

impl Shape {
    fn key(&self) -> &[String] {
        &self.columns[..self.key_types.len()]
    }

    /// The condition that a row's key stands so to the bound in parameter `number`.
    fn bounded(&self, operator: &str, number: u8, bound: &Bound) -> String {
        if bound.is_none() {
            return format!("${number}::text[] is null");
        }
        let values = (1..).zip(&self.key_types);
        let values = values.map(|(place, kind)| format!("(${number}::text[])[{place}]::{kind}"));
        format!("({}) {operator} ({})", self.key().join(", "), Vec::from_iter(values).join(", "))
    }

    /// Where the range that starts after `after` ends, unless it is the last.
    async fn end_of_range(&self, session: &mut Session, after: &Bound) -> Result<Bound> {
        let (table, key, is_after) =
            (self.table, self.key().join(", "), self.bounded(">", 1, after));
        let as_text = each(self.key(), |column| format!("{column}::text"));
        let sql = format!(
            "select array[{as_text}] as bound from (
                 select {key} from projection.{table} where {is_after}
                 order by {key} offset {ROWS_PER_SNAPSHOT} - 1 limit 1
             ) last"
        );
        let found = session.query(Query::new(sql).bind(after.clone())).await?;
        Ok(found.first().map(|row| row.try_get(0)).transpose()?)
    }

    /// One query for how many rows a range should have and has, and one for those that differ.
    fn comparing(&self, after: &Bound, through: &Bound, limit: i64) -> [Query<'static>; 2] {
        let (table, key) = (self.table, self.key().join(", "));
        let range =
            format!("{} and {}", self.bounded(">", 1, after), self.bounded("<=", 2, through));
        let [stored, folded] =
            ["stored", "folded"].map(|side| each(&self.columns, |it| format!("{side}.{it}")));
        let differing = format!(
            "select concat_ws(', ', {key}), to_json(stored)::text, to_json(folded)::text
             from (select * from ledger.{table} where {range}) stored
             full join (select * from projection.{table} where {range}) folded using ({key})
             where row({stored}) is distinct from row({folded}) limit $3"
        );
        let count = format!(
            "select count(*), (select count(*) from ledger.{table} where {range})
             from projection.{table} where {range}"
        );
        let in_range = |sql| Query::new(sql).bind(after.clone()).bind(through.clone());
        [in_range(count), in_range(differing).bind(limit)]
    }
}

struct Comparison<'a> {
    scratch: &'a Scratch,
    fold: Fold,
    rows: i64,
    found: Vec<Finding>,
}

impl Comparison<'_> {
    async fn run(&mut self, progress: Progress<'_>) -> Result<()> {
        for (table, _) in TABLES {
            let (shape, before) = (self.scratch.shape(table).await?, self.found.len());
            let mut after = None;
            loop {
                self.fold.approach(&self.scratch.tables, progress).await?;
                let room = FINDINGS_PER_TABLE_MAX - (self.found.len() - before) as i64;
                after = self.compare_range(&shape, &after, room).await?;
                if after.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The next event will be no older than the head row says, so a false time there ends jobs early.
    async fn check_time_of_head(&mut self, session: &mut Session, seq: Seq) -> Result<()> {
        let sql = "select head.created, record from ledger.head join ledger.events using (seq)";
        for row in session.query(Query::new(sql)).await? {
            let is_true = Record::parse_envelope(row.try_get(1)?)?.created == row.try_get(0)?;
            if !is_true && self.found.iter().all(|finding| finding.seq.is_none()) {
                self.found.push(Finding::at(seq, "the head row's time is not this event's"));
            }
        }
        Ok(())
    }

    /// Returns where the range ended.
    async fn compare_range(&mut self, shape: &Shape, after: &Bound, room: i64) -> Result<Bound> {
        let (table, mut session) = (shape.table, self.scratch.tables.session().await?);
        session.query(Query::new("begin isolation level repeatable read")).await?;
        // Before the snapshot is taken, so that no rebuild swaps in a table that is newer than it.
        let lock = format!("lock table ledger.{table} in access share mode");
        session.script(&format!("{}; {lock}", fold::SETTINGS)).await?;
        let head = Head::decode(&session.query(Head::query()).await?)?;
        self.fold.reach(&mut session, (head.seq, head.hash)).await?;
        let is_current = head.catalog_seq == self.fold.catalog.seq;
        Contradiction::unless(
            is_current,
            "the head row's catalog_seq is not the last set-up event",
        )?;

        self.check_time_of_head(&mut session, head.seq).await?;

        let through = shape.end_of_range(&mut session, after).await?;
        let results = session.pipeline(&shape.comparing(after, &through, room)).await?;
        session.query(Query::new("commit")).await?;
        let (due, found): (i64, i64) = (results[0][0].try_get(0)?, results[0][0].try_get(1)?);
        self.rows += due;
        if found > due && results[1].is_empty() && room > 0 {
            let problem = format!("{table} has a row twice; `jobledger rebuild` repairs that");
            self.found.push(Finding::new(problem));
        }
        for row in &results[1] {
            let side = |column| -> Result<Value> {
                Ok(row.try_get::<_, Option<&str>>(column)?.unwrap_or("null").parse()?)
            };
            let (key, stored, folded) = (row.try_get(0)?, side(1)?, side(2)?);
            let row = Some(Box::new(WrongRow { table, key, stored, folded }));
            let problem = "the row is not what the log folds to; `jobledger rebuild` repairs that";
            self.found.push(Finding { row, ..Finding::new(problem) });
        }
        Ok(through)
    }
}
