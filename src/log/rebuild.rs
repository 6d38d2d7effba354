//! Folding the whole log again, beside live traffic.
//!
//! A rebuild fills a new generation of tables in short transactions, then takes the head's lock, folds
//! the last few events and renames the new tables over the old. Readers and writers name the same
//! tables throughout, so they know nothing of generations, and a rebuild that is killed has changed
//! nothing that they use.

use std::time::Duration;

use anyhow::{bail, ensure};
use jobledger_projections::{
    LAYOUT, TABLES,
    sql::{self, Database, Query},
};
use jobledger_schema::Seq;
use tokio_postgres::error::SqlState;

use super::{
    Head,
    fold::{self, Fold, Progress},
};

const SWAP_ATTEMPTS_MAX: u32 = 60;
const SWAP_PAUSE: Duration = Duration::from_millis(500);

/// The SQL that creates every projection table.
pub fn create_tables() -> String {
    TABLES.iter().map(|(_, create)| *create).collect()
}

/// Rebuilds every projection, and returns the seq that it reached.
pub async fn rebuild(live: &Database, progress: Progress<'_>) -> anyhow::Result<Seq> {
    let generation = start_generation(live).await?;
    let rebuilt =
        fill_and_swap(&live.with_table_prefix(&prefix(generation)), generation, progress).await;
    if rebuilt.is_err() {
        // A later rebuild drops this one's tables, and that is the cause to report.
        require_latest(&Head::read(live).await?, generation)?;
    }
    rebuilt
}

async fn fill_and_swap(
    next: &Database,
    generation: i32,
    progress: Progress<'_>,
) -> anyhow::Result<Seq> {
    let mut fold = Fold::default();
    fold.approach(next, progress).await?;
    fold::add_indexes(next).await?;
    for _ in 0..SWAP_ATTEMPTS_MAX {
        fold.approach(next, progress).await?;
        match swap(next, generation, fold.clone()).await {
            Err(error) if is_lock_timeout(&error) => tokio::time::sleep(SWAP_PAUSE).await,
            swapped => return swapped,
        }
    }
    bail!("another session, such as a running pg_dump, keeps the projection tables locked")
}

fn prefix(generation: i32) -> String {
    format!("g{generation}_")
}

fn is_lock_timeout(error: &anyhow::Error) -> bool {
    error.downcast_ref::<sql::Error>().is_some_and(|it| it.is(&SqlState::LOCK_NOT_AVAILABLE))
}

fn require_latest(head: &Head, generation: i32) -> anyhow::Result<()> {
    ensure!(head.layout <= LAYOUT, "these projections were built by a newer jobledger");
    ensure!(head.generation == generation, "a later rebuild has taken over from this one");
    Ok(())
}

/// Takes the next generation, drops what unfinished rebuilds left, and creates its tables.
async fn start_generation(live: &Database) -> anyhow::Result<i32> {
    let sql = "update ledger.head set generation = generation + 1 returning generation";
    let generation = live.query(Query::new(sql)).await?[0].try_get(0)?;

    let mut session = live.with_table_prefix(&prefix(generation)).session().await?;
    session.query(Query::new("begin")).await?;
    let sql = "select quote_ident(tablename) from pg_tables
               where schemaname = $1 and substring(tablename from '^g([0-9]+)_')::int < $2";
    for table in session.query(Query::new(sql).bind(live.schema()).bind(generation)).await? {
        session.script(&format!("drop table if exists ledger.{}", table.get::<_, &str>(0))).await?;
    }
    session.script(&fold::bare_tables()).await?;
    session.query(Query::new("commit")).await?;
    Ok(generation)
}

async fn swap(next: &Database, generation: i32, mut fold: Fold) -> anyhow::Result<Seq> {
    let mut session = next.session().await?;
    let locked = session.pipeline(&Head::locking_queries()).await?;
    let head = Head::decode(&locked[locked.len() - 1])?;
    require_latest(&head, generation)?;
    fold.reach(&mut session, (head.seq, head.hash)).await?;

    // Shorter than PostgreSQL's deadlock check, so that the swap gives way and never a reader.
    let mut script = "set local lock_timeout = '300ms';".to_owned();
    for (name, _) in TABLES {
        script += &format!("drop table if exists ledger.{name};");
        script += &format!("alter table projection.{name} rename to {name};");
    }
    session.script(&script).await?;
    let sql = "update ledger.head set (layout, catalog_seq) = ($1, $2)";
    let mark = Query::new(sql).bind(LAYOUT).bind(fold.catalog.seq);
    session.pipeline(&[mark, Query::new("commit")]).await?;
    Ok(fold.seq)
}
