use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use jobledger::database::{Embedded, default_data_dir};

use super::ask;
use crate::support::{connect, eventually};

fn refusal(started: anyhow::Result<Embedded>) -> String {
    format!("{:#}", started.err().expect("it started"))
}

#[tokio::test]
async fn a_database_in_an_awkward_folder_is_private_durable_and_has_one_owner() {
    let private =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir().unwrap();
    let dir = private.path().join("it's a \"long\", $odd näme ".repeat(8));
    // What a kill halfway through `initdb` leaves.
    fs::create_dir_all(dir.join("postgres.new/base")).unwrap();
    assert!(refusal(Embedded::attach(&dir).await).contains("holds no database"));

    let first = Embedded::start(&dir).await.unwrap();
    for (setting, value) in [("fsync", "on"), ("server_encoding", "UTF8"), ("listen_addresses", "")]
    {
        assert_eq!(ask(first.url(), &format!("SHOW {setting}")).await.unwrap(), value);
    }
    let sockets = ask(first.url(), "SHOW unix_socket_directories").await.unwrap();
    assert_eq!(fs::metadata(&sockets).unwrap().permissions().mode() & 0o777, 0o700);
    connect(first.url())
        .await
        .batch_execute("CREATE TABLE kept AS SELECT 'yes'::text")
        .await
        .unwrap();

    assert!(refusal(Embedded::start(&dir).await).contains("already running"));
    let guest = Embedded::attach(&dir).await.unwrap();
    assert_eq!(guest.url(), first.url());
    guest.stop().await;
    assert_eq!(ask(first.url(), "TABLE kept").await.unwrap(), "yes");

    // Dropping does not wait for the server, so this start meets it shutting down.
    drop(first);
    let second = Embedded::attach(&dir).await.unwrap();
    assert_eq!(ask(second.url(), "TABLE kept").await.unwrap(), "yes");
    eventually("the socket's folder to go", async || (!Path::new(&sockets).exists()).then_some(()))
        .await;
    second.stop().await;
    assert!(!dir.join("postgres/postmaster.pid").exists());

    fs::write(dir.join("postgres/postgresql.auto.conf"), "work_mem = lots").unwrap();
    assert!(refusal(Embedded::start(&dir).await).contains("work_mem"));
    fs::write(dir.join("postgres/PG_VERSION"), "99\n").unwrap();
    assert!(refusal(Embedded::start(&dir).await).contains("made by PostgreSQL 99"));
}

#[test]
fn each_brand_gets_one_folder_of_its_own() {
    let lingua = default_data_dir("lingua");
    assert!(lingua.is_absolute() && lingua.ends_with("jobledger/lingua"));
    for name in ["..", "a/b", "/etc"] {
        assert_eq!(default_data_dir(name).parent(), lingua.parent());
    }
}
