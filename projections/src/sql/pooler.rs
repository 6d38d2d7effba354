//! Running statements through a pooler, such as PgBouncer in transaction mode.
//!
//! There each transaction may get another backend, so no statement can be prepared ahead. Each is sent
//! whole instead, with its parameters' types, and is planned every time.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use jobledger_schema::{Id, RequestId};
use tokio_postgres::{Client, Row, SimpleQueryMessage, types::Type};
use uuid::Uuid;

use super::{Query, Result, STATEMENTS_KEPT_MAX, send_in_order};
use crate::Contradiction;

/// A backend that we reached directly took these two from our startup message. A pooler's backend
/// started with the pooler's own, and is told ours by `SET`.
const IS_DIRECT: &str = "select count(*) = 2 from pg_settings where source = 'client'
    and (name = 'client_encoding' or (name, reset_val) = ('application_name', 'jobledger'))";

/// A pooler hangs up on a backend whose client left in mid-query, and this has the backend notice.
/// A cancel request would not do: it can crash PgBouncer 1.18.
const NOTICE_A_HANG_UP: &str = "set local client_connection_check_interval = '250ms'";

/// A query, and its final text.
type Statement<'q> = (&'q Query<'q>, String);

/// What is known of a pooler between a pool and PostgreSQL.
#[derive(Default)]
pub(super) struct Pooler {
    /// Never unset: what works through a pooler also works without one.
    is_there: AtomicBool,
    /// Whether PostgreSQL can, on its platform.
    notices_hang_ups: AtomicBool,
    parameter_types: Mutex<HashMap<String, Arc<[Type]>>>,
}

impl Pooler {
    pub fn is_there(&self) -> bool {
        self.is_there.load(Ordering::Acquire)
    }

    /// For each new connection, since a URL's hosts need not be alike.
    pub async fn look_for(&self, client: &Client) -> Result<()> {
        if !self.is_there()
            && !client.query_typed_one(IS_DIRECT, &[]).await?.try_get::<_, bool>(0)?
        {
            let can_notice = client.batch_execute(&format!("{NOTICE_A_HANG_UP}; select")).await;
            self.notices_hang_ups.store(can_notice.is_ok(), Ordering::Release);
            self.is_there.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// [`Self::send`], in such a way that the statements stop if their connection is closed.
    pub async fn send_stoppably(
        &self,
        client: &Client,
        statements: Vec<Statement<'_>>,
        in_transaction: bool,
    ) -> Result<Vec<Vec<Row>>> {
        let is_begin = |(_, sql): &Statement| sql.starts_with("begin");
        let has_begun = in_transaction && !statements.first().is_some_and(is_begin);
        if has_begun || !self.notices_hang_ups.load(Ordering::Acquire) {
            return self.send(client, statements, in_transaction).await;
        }
        // Learning a statement's types waits for its tables' locks too.
        for (_, sql) in statements.iter().filter(|(query, _)| !query.parameters.is_empty()) {
            self.types_in(sql, client, NOTICE_A_HANG_UP).await?;
        }
        let no_parameters = Query::new("");
        let bare = |sql: &str| (&no_parameters, sql.to_owned());
        let mut statements: Vec<Statement> = statements;
        if !in_transaction {
            statements.insert(0, bare("begin isolation level read committed"));
            statements.push(bare("commit"));
        }
        statements.insert(1, bare(NOTICE_A_HANG_UP));
        let mut results = self.send(client, statements, true).await?;
        results.remove(1);
        if !in_transaction {
            results.remove(0);
            results.pop();
        }
        Ok(results)
    }

    pub async fn send(
        &self,
        client: &Client,
        statements: Vec<Statement<'_>>,
        is_one_transaction: bool,
    ) -> Result<Vec<Vec<Row>>> {
        let mut replies = Vec::with_capacity(statements.len());
        for (query, sql) in statements {
            let types = match query.parameters.is_empty() {
                true => Arc::default(),
                false => self.types_in(&sql, client, "").await?,
            };
            replies.push(async move {
                let parameters: Vec<_> = query.values().zip(types.iter().cloned()).collect();
                client.query_typed(&sql, &parameters).await
            });
        }
        if is_one_transaction {
            return send_in_order(replies).await;
        }
        // The backend may change hands as each of these ends, so the next must not be on its way.
        let mut results = Vec::with_capacity(replies.len());
        for reply in replies {
            results.push(reply.await?);
        }
        Ok(results)
    }

    async fn types_in(&self, sql: &str, client: &Client, setting: &str) -> Result<Arc<[Type]>> {
        if let Some(types) = self.known_types().get(sql) {
            return Ok(types.clone());
        }
        // One message, so one backend gets all of it. Were that cut short, a fixed name would stay taken.
        let name = format!("jobledger_{}", Uuid::from(RequestId::random()).simple());
        let script = format!(
            "{setting}; prepare {name} as {sql}
             ; select unnest(parameter_types)::oid from pg_prepared_statements where name = '{name}'
             ; deallocate {name}"
        );
        let replies = client.simple_query(&script).await?;
        let types = replies.iter().filter_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => Some(row.get(0).and_then(built_in_type)),
            _ => None,
        });
        let types: Option<Arc<[Type]>> = types.collect();
        let types =
            types.ok_or_else(|| Contradiction("a parameter's type is not built in".into()))?;
        let mut known = self.known_types();
        if known.len() > STATEMENTS_KEPT_MAX {
            known.clear();
        }
        known.insert(sql.into(), types.clone());
        Ok(types)
    }

    fn known_types(&self) -> MutexGuard<'_, HashMap<String, Arc<[Type]>>> {
        self.parameter_types.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn built_in_type(oid: &str) -> Option<Type> {
    Type::from_oid(oid.parse().ok()?)
}
