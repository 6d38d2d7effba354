//! The `database` module, against real servers.

mod connector;
mod embedded;
mod options;
mod tls;

use jobledger::database::Connector;

/// The one text value that `sql` gives at `url`, or the error with its causes.
async fn ask(url: &str, sql: &str) -> Result<String, String> {
    let asked = async {
        anyhow::Ok(Connector::new(url)?.pool(1).get().await?.query_one(sql, &[]).await?.get(0))
    };
    asked.await.map_err(|error| format!("{error:#}"))
}
