//! What an operator, or bad luck, does to a ledger's database.

use std::{path::Path, process::Stdio};

use tokio::{io::AsyncWriteExt, process::Command};

use super::{connect, database_url, eventually};

/// The URL of a new database in the shared cluster, for what no schema can have to itself.
pub async fn new_database() -> String {
    let name = format!("test_{:016x}", rand::random::<u64>());
    let create = format!("create database {name}");
    connect(database_url()).await.batch_execute(&create).await.unwrap();
    format!("{}{name}", database_url().strip_suffix("postgres").unwrap())
}

/// One of the server's own programs, aimed at the database at `url`.
pub async fn postgres_program(url: &str, name: &str) -> Command {
    let folder = "select setting from pg_config where name = 'BINDIR'";
    let folder: String = connect(url).await.query_one(folder, &[]).await.unwrap().get(0);
    let mut command = Command::new(Path::new(&folder).join(name));
    command.args(["--dbname", url]).kill_on_drop(true);
    command
}

/// A schema as `pg_dump` found it.
pub struct Backup(Vec<u8>);

impl Backup {
    pub async fn of(url: &str, schema: &str) -> Self {
        let mut dump = postgres_program(url, "pg_dump").await;
        let dumped = dump.args(["--schema", schema]).output().await.unwrap();
        assert!(dumped.status.success(), "{}", String::from_utf8_lossy(&dumped.stderr));
        Self([format!("drop schema {schema} cascade;\n").into_bytes(), dumped.stdout].concat())
    }

    /// Puts it in the schema's place, in one transaction. A running node may deadlock with a try.
    pub async fn restore(&self, url: &str) {
        eventually("the restore", async || {
            let mut psql = postgres_program(url, "psql").await;
            psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file=-"]);
            let psql = psql.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            let mut psql = psql.spawn().unwrap();
            psql.stdin.take().unwrap().write_all(&self.0).await.ok();
            psql.wait().await.unwrap().success().then_some(())
        })
        .await;
    }
}

/// Lets [`set_clock`] move the time that later connections to this database are told.
pub async fn fake_the_clock(url: &str) {
    let sql = "
        create schema faked;
        create table faked.clock as select interval '0' as error;
        create function faked.clock_timestamp() returns timestamptz
            return pg_catalog.clock_timestamp() + (select error from faked.clock);
        create function faked.now() returns timestamptz stable
            return pg_catalog.now() + (select error from faked.clock);
        do $$ begin
            execute format('alter database %I set search_path = faked, pg_catalog', current_database());
        end $$";
    connect(url).await.batch_execute(sql).await.unwrap();
}

/// `error` is an interval, such as `1 hour` or `0`.
pub async fn set_clock(url: &str, error: &str) {
    let sql = "update faked.clock set error = $1::text::interval";
    connect(url).await.execute(sql, &[&error]).await.unwrap();
}
