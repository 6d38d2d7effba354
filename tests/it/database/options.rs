//! URLs and variables that `psql` takes.

use jobledger::database::Embedded;

use super::ask;
use crate::support::{Proxy, Setup, connect, eventually};

#[tokio::test]
async fn libpqs_options_connect() {
    let proxy = Proxy::start().await;
    let url = format!("postgres://jobledger@127.0.0.1/postgres?port={}", proxy.port);
    for option in [
        "target_session_attrs=primary",
        "target_session_attrs=prefer-standby",
        "gssencmode=disable",
        "client_encoding=utf8",
        "keepalives_count=5",
        "tcp_user_timeout=0",
    ] {
        assert_eq!(ask(&format!("{url}&{option}"), "SELECT 'yes'").await.as_deref(), Ok("yes"));
    }
    let refused = ask(&format!("{url}&target_session_attrs=standby"), "SELECT ''").await;
    assert!(refused.unwrap_err().contains("not read only"));
}

#[tokio::test]
async fn libpqs_variables_fill_in_what_the_url_leaves_out() {
    let setup = Setup::new();
    let postgres = Embedded::start_throwaway(&setup.dir().join("cluster")).await.unwrap();
    let admin = connect(postgres.url()).await;
    admin.batch_execute("CREATE USER ann SUPERUSER PASSWORD 'it''s'").await.unwrap();
    let demand = "local all ann scram-sha-256\nlocal all all trust\n";
    std::fs::write(setup.dir().join("cluster/postgres/pg_hba.conf"), demand).unwrap();
    admin.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    let url = postgres.url().replacen("jobledger@", "ann@", 1);
    eventually("a password to be needed", async || ask(&url, "SELECT ''").await.err()).await;

    let setup = setup.env("JOBLEDGER_DATABASE_URL", &url);
    let wrong = setup.clone().env("PGPASSWORD", "other");
    assert!(wrong.run(&["migrate"]).await.failed().contains("password authentication failed"));
    setup.env("PGPASSWORD", "it's").run(&["migrate"]).await.succeeded();
    let in_the_url = url.replacen("ann@", "ann:it's@", 1);
    wrong.env("JOBLEDGER_DATABASE_URL", &in_the_url).run(&["migrate"]).await.succeeded();
    postgres.stop().await;
}

#[tokio::test]
async fn libpqs_variables_do_not_reach_a_dev_folders_database() {
    Setup::without_database().env("PGPORT", "1").env("PGSSLMODE", "verify-full").start().await;
}
