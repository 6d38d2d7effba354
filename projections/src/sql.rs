//! The one way to the database.
//!
//! SQL is written against two stand-in schemas: `ledger.` for the log's tables and `projection.` for
//! the folded ones. Naming the real schema in each statement costs a string replacement, and buys
//! connections that carry no `search_path`.

use std::{borrow::Cow, sync::Arc, task::Poll, time::Duration};

use deadpool_postgres::{Object, Pool, PoolError};
use futures_util::{
    future::{Either, ready, try_join_all},
    poll,
};
use jobledger_schema::Seq;
use serde::{Serialize, de::DeserializeOwned};
use tokio_postgres::{Row, error::SqlState, types::ToSql};

use crate::Contradiction;

/// A connection that is silent for this long is taken for dead.
const ROUND_TRIP_MAX: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no database connection: {}", with_causes(.0))]
    Pool(PoolError),
    #[error("the database failed: {}", with_causes(.0))]
    Statement(tokio_postgres::Error),
    #[error("the database did not answer within {ROUND_TRIP_MAX:?}")]
    Silent,
    #[error("a stored value is unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error(transparent)]
    Contradiction(#[from] Contradiction),
}

/// The driver keeps what the server said in an error's source.
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Statement(error)
    }
}

impl Error {
    pub fn is(&self, code: &SqlState) -> bool {
        matches!(self, Self::Statement(error) if error.code() == Some(code))
    }

    /// Whether the database is away or busy, so that the same call may work later.
    pub fn is_passing(&self) -> bool {
        // Connections, read-only standbys, rollbacks, resources, locks, shutdowns and I/O.
        const PASSING_CLASSES: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
        match self {
            Self::Pool(_) | Self::Silent => true,
            Self::Statement(error) => error.code().is_none_or(|state| {
                PASSING_CLASSES.iter().any(|class| state.code().starts_with(class))
            }),
            Self::Unreadable(_) | Self::Contradiction(_) => false,
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A statement and its parameters.
pub struct Query<'a> {
    sql: Cow<'static, str>,
    parameters: Vec<Box<dyn ToSql + Send + Sync + 'a>>,
}

impl<'a> Query<'a> {
    pub fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self { sql: sql.into(), parameters: Vec::new() }
    }

    pub fn bind(mut self, parameter: impl ToSql + Send + Sync + 'a) -> Self {
        self.parameters.push(Box::new(parameter));
        self
    }

    /// Binds an array with one value for each of `rows`, for `unnest`.
    pub fn column<R, T>(self, rows: &[&'a R], value: impl FnMut(&'a R) -> T) -> Self
    where
        T: ToSql + Send + Sync + 'a,
    {
        self.bind(rows.iter().copied().map(value).collect::<Vec<T>>())
    }

    pub(crate) fn followed_by(mut self, clause: &str) -> Self {
        self.sql.to_mut().extend([" ", clause]);
        self
    }
}

/// A row as its table's `state` column holds it.
pub fn to_state(row: &impl Serialize) -> String {
    jobledger_schema::text::json(row)
}

/// Reads a row from a result whose first column is `state`.
pub fn from_state<T: DeserializeOwned>(row: &Row) -> Result<T> {
    Ok(serde_json::from_str(row.try_get(0)?)?)
}

/// One brand's tables.
#[derive(Clone)]
pub struct Database {
    pool: Pool,
    names: Arc<Names>,
}

struct Names {
    schema: String,
    ledger: String,
    projection: String,
}

impl Names {
    fn new(schema: &str, table_prefix: &str) -> Arc<Self> {
        let ledger = format!("\"{}\".", schema.replace('"', "\"\""));
        let projection = format!("{ledger}{table_prefix}");
        Arc::new(Self { schema: schema.into(), ledger, projection })
    }

    fn resolve(&self, sql: &str) -> String {
        sql.replace("ledger.", &self.ledger).replace("projection.", &self.projection)
    }
}

/// Rows of a list, and the end of the log at the moment that they were read.
pub struct Listing<T> {
    pub rows: Vec<T>,
    pub head_seq: Seq,
}

impl Database {
    pub fn new(pool: Pool, schema: &str) -> Self {
        Self { pool, names: Names::new(schema, "") }
    }

    /// The same log, with projection tables whose names start with `prefix`.
    pub fn with_table_prefix(&self, prefix: &str) -> Self {
        Self { pool: self.pool.clone(), names: Names::new(&self.names.schema, prefix) }
    }

    pub fn schema(&self) -> &str {
        &self.names.schema
    }

    pub async fn session(&self) -> Result<Session> {
        let client = self.pool.get().await.map_err(Error::Pool)?;
        Ok(Session { client: Some(client), names: self.names.clone(), reusable: true })
    }

    pub async fn query(&self, query: Query<'_>) -> Result<Vec<Row>> {
        self.session().await?.query(query).await
    }

    /// Runs reads in one snapshot and one round trip, each by walking an index in order. A kept plan
    /// that was made while a table was small would otherwise go on scanning all of it.
    pub async fn by_index<const N: usize>(&self, reads: [Query<'_>; N]) -> Result<[Vec<Row>; N]> {
        // A sort that cannot be avoided is priced high enough to set off the JIT compiler.
        let settings = "select set_config('enable_seqscan', 'off', true),
                               set_config('enable_bitmapscan', 'off', true),
                               set_config('enable_sort', 'off', true),
                               set_config('enable_incremental_sort', 'off', true),
                               set_config('jit', 'off', true),
                               set_config('plan_cache_mode', 'force_generic_plan', true)";
        let opening = ["begin isolation level repeatable read read only", settings].map(Query::new);
        let skipped = opening.len();
        let queries: Vec<_> =
            opening.into_iter().chain(reads).chain([Query::new("commit")]).collect();
        let mut results = self.session().await?.pipeline(&queries).await?;
        Ok(std::array::from_fn(|index| std::mem::take(&mut results[skipped + index])))
    }

    /// Runs a query for one text column of JSON, and reads the head in the same snapshot.
    pub async fn list<T: DeserializeOwned>(&self, query: Query<'_>) -> Result<Listing<T>> {
        let sql = format!("select (select seq from ledger.head), array({})", query.sql);
        let found = self.query(Query { sql: sql.into(), parameters: query.parameters }).await?;
        let states: Vec<&str> = found[0].try_get(1)?;
        let rows = states.into_iter().map(serde_json::from_str).collect::<Result<_, _>>()?;
        Ok(Listing { rows, head_seq: found[0].try_get(0)? })
    }
}

/// A pooled connection. Dropped inside a transaction, or after it fell silent, it is closed rather
/// than reused, which rolls the transaction back.
pub struct Session {
    client: Option<Object>,
    names: Arc<Names>,
    reusable: bool,
}

impl Session {
    pub async fn query(&mut self, query: Query<'_>) -> Result<Vec<Row>> {
        Ok(self.pipeline(&[query]).await?.swap_remove(0))
    }

    /// Runs statements in order, in one round trip.
    pub async fn pipeline(&mut self, queries: &[Query<'_>]) -> Result<Vec<Vec<Row>>> {
        let ends = |query: &Query| matches!(&*query.sql, "commit" | "rollback");
        let was_reusable = self.reusable;
        // Stays false if this future is dropped halfway or the link falls silent.
        self.reusable = false;
        let results = tokio::time::timeout(ROUND_TRIP_MAX, self.send(queries)).await;
        let results = results.or(Err(Error::Silent))??;
        let begins = queries.iter().any(|query| query.sql.starts_with("begin"));
        self.reusable = queries.last().is_some_and(ends) || (was_reusable && !begins);
        Ok(results)
    }

    async fn send(&self, queries: &[Query<'_>]) -> Result<Vec<Vec<Row>>> {
        let client = self.client();
        // Preparing takes round trips of its own, so all of it comes before anything is sent.
        let mut statements = Vec::with_capacity(queries.len());
        for query in queries {
            statements.push(client.prepare_cached(&self.names.resolve(&query.sql)).await?);
        }
        let mut replies = Vec::with_capacity(queries.len());
        for (query, statement) in queries.iter().zip(&statements) {
            let mut reply = Box::pin(async move {
                let parameters: Vec<_> = query.parameters.iter().map(|p| &**p as _).collect();
                client.query(statement, &parameters).await
            });
            // The first poll sends it. One that cannot be encoded must stop a `commit` behind it.
            replies.push(match poll!(&mut reply) {
                Poll::Ready(rows) => Either::Left(ready(Ok(rows?))),
                Poll::Pending => Either::Right(reply),
            });
        }
        Ok(try_join_all(replies).await?)
    }

    /// Runs a script of statements with no parameters and no time limit, inside a transaction that
    /// is already open.
    pub async fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.client().batch_execute(&self.names.resolve(sql)).await?)
    }

    fn client(&self) -> &Object {
        self.client.as_ref().expect("the client is taken only on drop")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(client) = self.client.take_if(|_| !self.reusable) {
            drop(Object::take(client));
        }
    }
}
