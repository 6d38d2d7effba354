//! `dev` on a database of its own, and `init`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{Node, Setup, assert_has, connect, eventually, order, text, with};

fn credentials(node: &Node) -> Value {
    let file = node.data_dir.join("credentials.json");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[tokio::test]
async fn data_and_keys_survive_a_kill_and_a_stop_and_no_server_is_left() {
    let setup = Setup::without_database();
    let mut node = setup.start().await;
    let (first, pid_file) = (credentials(&node), node.data_dir.join("postgres/postmaster.pid"));
    assert!(node.output().contains(&node.url) && node.output().contains(text(&first["buyer"])));
    connect(text(&first["database_url"]))
        .await
        .batch_execute("TABLE jobledger.events")
        .await
        .unwrap();
    let id = node.buyer.order(order()).await;
    // `next` holds the node's address, which changes.
    let job = with(node.buyer.job_when(&id, "delivered").await, json!({"next": null}));
    let printed = setup.refuses_to("dev").await;
    assert!(printed.contains("already running"), "{printed}");

    node.restart().await;
    for name in ["secret", "buyer", "worker", "operator", "owner"] {
        assert_eq!(text(&credentials(&node)[name]), text(&first[name]));
    }
    assert_has(&node.buyer.job(&id).await, job.clone());
    let while_running = setup.run(&["bootstrap", "--data", "data"]).await.succeeded();
    node.anonymous.with_key(while_running.trim()).get("/owner/keys").await.expect(200);

    assert!(node.terminate().await.success());
    assert!(!pid_file.exists());
    setup.run(&["rebuild", "--data", "data"]).await.succeeded();
    assert!(!pid_file.exists());

    node.restart().await;
    assert_has(&node.buyer.job(&id).await, job.clone());
    node.kill();
    eventually("PostgreSQL to follow its parent", async || (!pid_file.exists()).then_some(()))
        .await;
}

#[tokio::test]
async fn a_kill_while_the_database_is_made_does_not_stop_the_next_start() {
    let setup = Setup::without_database();
    let mut first = setup.command().args(["dev", "--port", "0", "--data", "data"]).spawn().unwrap();
    let begun = ["data/postgres.new/base", "data/postgres"].map(|path| setup.dir().join(path));
    eventually("initdb to begin", async || begun.iter().any(|path| path.exists()).then_some(()))
        .await;
    first.kill().unwrap();
    first.wait().unwrap();
    let mut node = setup.start().await;
    node.buyer.order(order()).await;
    node.terminate().await;
}

#[tokio::test]
async fn a_command_says_what_it_lacks() {
    let bare = Setup::without_database();
    // With no --data, these would find the machine's own dev database.
    for command in ["serve", "bootstrap --data .", "rebuild --data ."] {
        let printed = bare.run(&Vec::from_iter(command.split(' '))).await.failed();
        assert!(printed.contains("JOBLEDGER_DATABASE_URL"), "{printed}");
    }
    assert!(bare.run(&["rebuild", "--data", "typo"]).await.failed().contains("typo"));
    assert!(!bare.dir().join("typo").exists());
    let printed = bare
        .clone()
        .env("JOBLEDGER_POSTGRES_BIN", bare.dir().to_str().unwrap())
        .refuses_to("dev")
        .await;
    assert!(printed.contains("JOBLEDGER_POSTGRES_BIN"), "{printed}");
}

#[tokio::test]
async fn init_writes_a_brand_that_runs_and_overwrites_nothing() {
    let setup = Setup::new();
    setup.run(&["init", "brand"]).await.succeeded();
    let file =
        fs::read_dir(setup.brand_dir().join("services")).unwrap().next().unwrap().unwrap().path();
    let edited = format!("# Mine\n{}", fs::read_to_string(&file).unwrap());
    fs::write(&file, &edited).unwrap();
    setup.run(&["init", "brand"]).await.failed();
    assert_eq!(fs::read_to_string(&file).unwrap(), edited);

    let id = file.file_stem().unwrap().to_str().unwrap();
    assert_eq!(
        setup.start().await.anonymous.get(&format!("/{id}.json")).await.expect(200)["id"],
        json!(id)
    );
}
