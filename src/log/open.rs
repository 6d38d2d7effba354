//! Opening a brand's log: its schema brought up to date, its writer started.

use std::sync::Arc;

use anyhow::{Context, ensure};
use jobledger_projections::{
    LAYOUT,
    sql::{self, Database, Query, Session},
};
use jobledger_schema::MIGRATIONS;
use tokio_postgres::error::SqlState;

use super::{
    Clock, Head, SharedCatalog, Tail, Writer,
    continuity::Seen,
    rebuild,
    replica::Replica,
    storage::{Bucket, Storage},
};
use crate::{database::Connector, metrics::Metrics, secrets::Secrets};

const READ_CONNECTIONS_MAX: usize = 8;
const POSTGRES_VERSION_MIN: i32 = 150_000;

/// One node's access to one brand's log.
#[derive(Clone)]
pub struct Log {
    pub db: Database,
    pub storage: Storage,
    pub writer: Writer,
    pub tail: Tail,
    pub clock: Clock,
    pub catalog: SharedCatalog,
    pub secrets: Arc<Secrets>,
    pub metrics: Arc<Metrics>,
    pub(super) replica: Option<Arc<Replica>>,
}

impl Log {
    pub async fn open(
        connector: &Connector,
        schema: &str,
        secrets: Secrets,
    ) -> anyhow::Result<Self> {
        let db = for_reading(connector, schema);
        let head = prepare(&db).await?;
        let catalog = SharedCatalog::default();
        catalog.at(&head, &mut db.session().await?).await?;

        let (secrets, metrics) = (Arc::new(secrets), Arc::<Metrics>::default());
        let (tail, clock) = (Tail::new(schema, head.seq), Clock::start(&head));
        tail.continuity.advance(Seen(head.seq, head.hash));
        // A connection of its own, so that no crowd of readers can starve it.
        let own = Database::new(connector.pool(1), schema).keeping_index_plans();
        let writer = Writer::start(
            (own, db.clone()),
            secrets.clone(),
            catalog.clone(),
            (tail.clone(), clock.clone()),
            metrics.clone(),
        );
        let storage = Storage::new(db.clone(), None);
        Ok(Self { db, storage, writer, tail, clock, catalog, secrets, metrics, replica: None })
    }

    /// Keeps files in a bucket too. It need not be up yet.
    pub fn with_bucket(self, bucket: Option<Bucket>) -> Self {
        Self { storage: Storage::new(self.db.clone(), bucket), ..self }
    }

    /// Reads history from a replica too. It need not be up yet.
    pub fn with_replica(self, connector: &Connector) -> Self {
        let db = for_reading(connector, self.db.schema());
        Self { replica: Some(Arc::new(Replica::new(db))), ..self }
    }
}

fn for_reading(connector: &Connector, schema: &str) -> Database {
    Database::new(connector.pool(READ_CONNECTIONS_MAX), schema).canceling(connector.canceler())
}

/// Creates the schema, or brings it and its projections up to this release. Returns the head.
pub async fn prepare(db: &Database) -> anyhow::Result<Head> {
    bring_up_to_date(db).await.map_err(|error| {
        let is_denied = |it: &sql::Error| it.is(&SqlState::INSUFFICIENT_PRIVILEGE);
        match error.downcast_ref().is_some_and(is_denied) {
            true => error.context("run `jobledger migrate` as the role that owns the schema"),
            false => error,
        }
    })
}

async fn bring_up_to_date(db: &Database) -> anyhow::Result<Head> {
    let mut session = db.session().await.context("cannot connect to PostgreSQL")?;
    require_suitable_server(&mut session).await?;
    migrate(&mut session, db.schema()).await.context("cannot bring the schema up to date")?;

    let head = Head::read(db).await?;
    ensure!(head.layout <= LAYOUT, "this ledger was upgraded by a newer jobledger");
    if head.layout < LAYOUT {
        upgrade_layout(db, &head).await?;
    }
    Ok(head)
}

/// For a command that must leave the schema as it finds it.
pub async fn require_tables(db: &Database) -> anyhow::Result<()> {
    let sql = "select from pg_tables where schemaname = $1 and tablename = 'events'";
    let found = db.query(Query::new(sql).bind(db.schema())).await?;
    ensure!(!found.is_empty(), "the schema {} holds no ledger", db.schema());
    let applied = db.query(Query::new("select from ledger.migrations")).await?.len();
    ensure!(
        applied >= MIGRATIONS.len(),
        "this ledger is an older release's: run `jobledger migrate`"
    );
    Ok(())
}

/// Of nodes that start together, the last to begin rebuilds and the others wait for it. Were they to
/// exit and be restarted, each would supersede the other for ever.
async fn upgrade_layout(db: &Database, before: &Head) -> anyhow::Result<()> {
    tracing::info!("rebuilding the projections in this release's layout");
    let Err(error) = rebuild::rebuild(db, &|_, _| {}).await else { return Ok(()) };
    if Head::read(db).await?.generation <= before.generation + 1 {
        return Err(error);
    }
    tracing::info!("waiting for another node's rebuild; if that one has died, restart this one");
    while Head::read(db).await?.layout < LAYOUT {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    Ok(())
}

async fn require_suitable_server(session: &mut Session) -> anyhow::Result<()> {
    let sql =
        "select current_setting('server_version_num')::int, current_setting('server_encoding')";
    let row = session.query(Query::new(sql)).await?.swap_remove(0);
    let (version, encoding): (i32, &str) = (row.try_get(0)?, row.try_get(1)?);
    let major = version / 10_000;
    ensure!(version >= POSTGRES_VERSION_MIN, "PostgreSQL {major} is too old: use 15 or later");
    ensure!(encoding == "UTF8", "the database's encoding is {encoding}: create one in UTF8");
    Ok(())
}

/// One transaction under one lock, since two nodes may start together.
async fn migrate(session: &mut Session, schema: &str) -> anyhow::Result<()> {
    session.query(Query::new("begin isolation level read committed")).await?;
    session.script("select pg_advisory_xact_lock(hashtext('ledger.migrations'))").await?;
    // `if not exists` would ask for the right to create even where nothing is missing.
    let sql = "select exists (select from pg_namespace where nspname = $1),
                      exists (select from pg_tables where schemaname = $1 and tablename = 'migrations')";
    let found = session.query(Query::new(sql).bind(schema)).await?.swap_remove(0);
    if !found.try_get::<_, bool>(0)? {
        session.script(&format!("create schema \"{schema}\"")).await?;
    }
    if !found.try_get::<_, bool>(1)? {
        let sql = "create table ledger.migrations (
                       number integer primary key, applied timestamptz not null default now())";
        session.script(sql).await?;
    }

    let sql = "select coalesce(max(number), 0) from ledger.migrations";
    let applied: i32 = session.query(Query::new(sql)).await?[0].try_get(0)?;
    ensure!(applied as usize <= MIGRATIONS.len(), "this ledger was upgraded by a newer jobledger");
    for (number, migration) in (1_i32..).zip(MIGRATIONS).skip(applied as usize) {
        session.script(migration).await?;
        session.query(Query::new("insert into ledger.migrations values ($1)").bind(number)).await?;
    }
    if applied == 0 {
        session.script(&rebuild::create_tables()).await?;
        session.query(Query::new("update ledger.head set layout = $1").bind(LAYOUT)).await?;
    }
    session.query(Query::new("commit")).await?;
    Ok(())
}
