//! Definitions are published to the log, and served from it.

use serde_json::json;

use crate::support::{Node, Setup, assert_has, eventually, items, text};

fn note(price: u32, output: &str) -> String {
    format!("name = 'Note'\nprice = {price}\n[input]\n[output]\n{output} = 'text'\n")
}

async fn price_cents(node: &Node) -> u64 {
    node.anonymous.get("/note.json").await.expect(200)["price"]["cents"].as_u64().unwrap()
}

async fn times_published(node: &Node) -> usize {
    items(&node.operator.get("/events?types=service.published").await.expect(200)).len()
}

#[tokio::test]
async fn a_change_reaches_every_node_and_a_job_keeps_the_definition_it_was_ordered_under() {
    let setup = Setup::new().no_simulate().service("note", &note(10, "old"));
    let old = setup.start().await;
    let job = old.buyer.order(json!({"service": "note", "max_usd": 10})).await;

    setup.write_brand_file("brand.toml", "name = 'acme'\nversion = 2026-11-01");
    let new = setup.service("note", &note(12, "new")).start().await;
    assert_eq!(times_published(&new).await, 2);
    assert_eq!(
        old.buyer.post("/jobs", json!({"service": "note", "max_usd": 10})).await.expect(200)["type"],
        "OFFER"
    );
    eventually("the new price", async || (price_cents(&old).await == 1200).then_some(())).await;

    let claim = new.worker.claim(json!({})).await;
    new.worker
        .work(&claim, "complete", json!({"output": {"new": "a"}}))
        .await
        .refused(400, "input_invalid");
    new.worker.work(&claim, "complete", json!({"output": {"old": "a"}})).await.expect(200);
    assert_has(&new.buyer.job(&job).await["payment"], json!({"charged_usd": 10}));
    assert_has(
        &old.buyer.act(&job, "again", json!({"max_usd": 20})).await.expect(202)["payment"],
        json!({"held_usd": 12}),
    );
}

#[tokio::test]
async fn a_superseded_folder_is_published_only_with_rollback() {
    let setup = Setup::new().no_simulate();
    let start = async |toml: &str| setup.clone().service("note", toml).start().await;
    start(&note(10, "text")).await;
    let resaved = format!(
        "\u{FEFF}# The same, with a default spelled out\nwithin = '48h'\n{}",
        note(10, "text")
    );
    assert_eq!(times_published(&start(&resaved.replace('\n', "\r\n")).await).await, 1);
    start(&note(12, "text")).await;

    let stale = start(&note(10, "text")).await;
    assert_eq!((price_cents(&stale).await, times_published(&stale).await), (1200, 2));
    assert!(stale.output().contains("--rollback"), "{}", stale.output());
    let rolled_back = setup.arg("--rollback").start().await;
    assert_eq!(price_cents(&rolled_back).await, 1000);
}

#[tokio::test]
async fn a_broken_brand_is_reported_by_file_and_line_and_writes_nothing() {
    let setup = Setup::new().no_simulate().service("note", &note(10, "text"));
    let node = setup.start().await;
    let head = node.head_seq().await;
    for (toml, place, fix) in [
        ("name = 'Note'\nprice = 10\nwithn = '1h'\n[input]\n", "note.toml:3", "within"),
        ("name = 'Note'\nprice = 10\n[input]\nmax_usd = 'number'\n", "note.toml:4", "max_usd"),
        ("name = 'Note\n", "note.toml:1", "TOML"),
    ] {
        let printed = setup.clone().service("note", toml).refuses_to("dev").await;
        assert!(printed.contains(place) && printed.contains(fix), "{printed}");
    }
    assert_eq!(node.head_seq().await, head);
    assert_eq!(text(&node.anonymous.get("/note.json").await.json["name"]), "Note");
}

#[tokio::test]
async fn a_retry_replays_its_order_whatever_has_become_of_the_service() {
    let setup = Setup::new().no_simulate().service("note", &note(10, "text"));
    let order = async |node: Node| {
        node.buyer.post("/jobs", json!({"service": "note", "max_usd": 10, "key": "k"})).await
    };
    let first = order(setup.start().await).await;
    first.expect(202);
    let on_day = |day| {
        setup.write_brand_file("brand.toml", format!("name = 'acme'\nversion = 2026-11-{day}"))
    };
    let topical = "name = 'Note'\nprice = 10\n[input]\ntopic = 'text'\n";
    for (day, changed) in [(11, &*note(12, "text")), (12, topical)] {
        on_day(day);
        assert_eq!(
            order(setup.clone().service("note", changed).start().await).await.text(),
            first.text()
        );
    }
    on_day(13);
    std::fs::remove_file(setup.brand_dir().join("services/note.toml")).unwrap();
    assert_eq!(
        order(setup.service("memo", &note(1, "text")).start().await).await.text(),
        first.text()
    );
}
