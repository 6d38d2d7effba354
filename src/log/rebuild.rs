//! Folding the whole log again, beside live traffic.
//!
//! A rebuild fills a new generation of tables in short transactions, then takes the head's lock, folds
//! the last few events and renames the new tables over the old. Readers and writers name the same
//! tables throughout, so they know nothing of generations, and a rebuild that is killed has changed
//! nothing that they use.

use std::{sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use jobledger_projections::{
    LAYOUT, State, TABLES,
    catalog::Catalog,
    sql::{self, Database, Query, Session},
};
use jobledger_schema::{
    Seq,
    event::{self, Hash, Record},
};
use tokio_postgres::error::SqlState;

use super::Head;

const EVENTS_PER_TRANSACTION: i64 = 2000;
/// One `delivery.attempted` folds into hundreds of rows, so a count alone would not bound memory.
const RECORD_BYTES_PER_TRANSACTION: i64 = 2 << 20;
const SWAP_ATTEMPTS_MAX: u32 = 60;
const SWAP_PAUSE: Duration = Duration::from_millis(500);

/// The SQL that creates every projection table.
pub fn create_tables() -> String {
    TABLES.iter().map(|(_, create)| *create).collect()
}

/// Rebuilds every projection, and returns the seq that it reached. `progress` is told the events
/// folded so far and the length of the log.
pub async fn rebuild(live: &Database, progress: impl Fn(Seq, Seq)) -> anyhow::Result<Seq> {
    let generation = start_generation(live).await?;
    let next = live.with_table_prefix(&prefix(generation));
    let mut fold = Fold::default();
    for _ in 0..SWAP_ATTEMPTS_MAX {
        loop {
            let head = Head::read(live).await?;
            require_latest(&head, generation)?;
            progress(fold.seq, head.seq);
            if head.seq - fold.seq <= EVENTS_PER_TRANSACTION {
                break;
            }
            let mut session = next.session().await?;
            session.query(Query::new("begin")).await?;
            session.script("set local enable_seqscan = off; set local jit = off").await?;
            fold = fold.advance(&mut session).await?;
            session.query(Query::new("commit")).await?;
        }
        match swap(&next, generation, fold.clone()).await {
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
    session.script(&create_tables()).await?;
    session.query(Query::new("commit")).await?;
    Ok(generation)
}

async fn swap(next: &Database, generation: i32, mut fold: Fold) -> anyhow::Result<Seq> {
    let mut session = next.session().await?;
    let locked = session.pipeline(&Head::locking_queries()).await?;
    let head = Head::decode(&locked[locked.len() - 1])?;
    require_latest(&head, generation)?;
    while fold.seq < head.seq {
        fold = fold.advance(&mut session).await?;
    }
    ensure!(fold.hash == head.hash, "the head's hash is not that of seq {}", fold.seq);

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

/// How far a rebuild has come. All else that it knows is in the new tables, so its memory is bounded.
#[derive(Clone, Default)]
struct Fold {
    seq: Seq,
    hash: Hash,
    catalog: Arc<Catalog>,
}

impl Fold {
    /// Folds the next run of events, checking the chain on the way.
    async fn advance(self, session: &mut Session) -> anyhow::Result<Self> {
        let sql = "select record, hash from (
                       select seq, record, hash,
                              sum(octet_length(record)) over (order by seq) - octet_length(record)
                       from ledger.events where seq > $1 order by seq limit $2
                   ) sized (seq, record, hash, bytes_before) where bytes_before < $3 order by seq";
        let run = Query::new(sql).bind(self.seq).bind(EVENTS_PER_TRANSACTION);
        let rows = session.query(run.bind(RECORD_BYTES_PER_TRANSACTION)).await?;
        ensure!(!rows.is_empty(), "the log ends at seq {}, before its head", self.seq);

        let mut state = State::unloaded();
        let (mut records, mut hash) = (Vec::with_capacity(rows.len()), self.hash);
        for (seq, row) in (self.seq + 1..).zip(&rows) {
            let text = row.try_get(0)?;
            hash = event::chain(&hash, text);
            ensure!(hash == row.try_get::<_, &[u8]>(1)?, "the hash chain breaks at seq {seq}");
            let record = Record::parse(text).map_err(|why| anyhow::anyhow!("seq {seq}: {why}"))?;
            state.want_for(&record);
            records.push(record);
        }
        state.load(session, Vec::new()).await?;
        (state.seq, state.catalog) = (self.seq, self.catalog);
        records.iter().try_for_each(|record| state.evolve(record))?;
        session.pipeline(&state.changes()).await?;
        Ok(Self { seq: state.seq, hash, catalog: state.catalog })
    }
}
