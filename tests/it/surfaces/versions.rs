//! A breaking change needs a new version, and the old one is served until it is retired.

use serde_json::{Value, json};

use super::{json as cli, write_settings};
use crate::support::{Node, Setup, assert_has, items, with};

const OLD: &str = "2026-10-25";
const NEW: &str = "2026-11-01";
const NOTE_OLD: &str = "name = 'Note'\nprice = 10\n[input]\ntopic = 'text'\n[output]\nold = 'text'";
const NOTE_NEW: &str = "name = 'Note'\nprice = 12\n[input]\ntitle = 'text'\n[output]\nnew = 'text'";

fn note(field: &str) -> Value {
    json!({"service": "note", field: "Tides", "max_usd": 20})
}

/// A node on the new version, which changed `note` and dropped `memo`.
async fn upgraded() -> Node {
    let setup = Setup::new().service("note", NOTE_OLD).service("memo", NOTE_OLD);
    setup.start().await;
    write_settings(&setup, NEW, "");
    std::fs::remove_file(setup.brand_dir().join("services/memo.toml")).unwrap();
    setup.service("note", NOTE_NEW).start().await
}

#[tokio::test]
async fn a_server_refuses_a_breaking_change_under_the_old_version() {
    let setup = Setup::new().no_simulate().service("note", NOTE_OLD);
    let node = setup.start().await;
    let head = node.head_seq().await;
    let printed = setup.service("note", NOTE_NEW).refuses_to("dev").await;
    for said in ["breaking_change", "note: input.topic was removed", "brand.toml"] {
        assert!(printed.contains(said), "{printed}");
    }
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn a_pin_does_not_escape_todays_terms() {
    let setup = Setup::new().service("note", NOTE_OLD);
    setup.start().await;
    write_settings(&setup, NEW, "");
    let node = setup.service("note", &format!("revisions = 0\n{NOTE_NEW}")).start().await;
    let pinned = node.buyer.with_header("services-version", OLD);
    let job = pinned.order(note("topic")).await;
    pinned.job_when(&job, "delivered").await;
    pinned.act(&job, "send_back", json!({"note": "Again"})).await.refused(409, "revisions_used");
}

#[tokio::test]
async fn a_pinned_request_or_key_keeps_its_shapes_at_todays_price() {
    let node = upgraded().await;
    let (buyer, unpinned) = node.new_buyer(json!({})).await;
    let (_, pinned_key) = node.new_key(json!({"buyer": buyer, "version": OLD})).await;
    unpinned.post("/jobs", note("topic")).await.refused(400, "input_invalid");

    for pinned in [&unpinned.with_header("services-version", OLD), &pinned_key] {
        pinned.post("/jobs", note("title")).await.refused(400, "input_invalid");
        let answer = pinned.post("/jobs", note("topic")).await;
        assert_eq!(answer.header("services-version"), Some(OLD));
        let path = format!("/jobs/{}?wait=50", answer.expect(202)["id"].as_str().unwrap());
        let job = pinned.get(&path).await.expect(200);
        assert!(job["output"]["old"].is_string() && job["output"]["new"].is_null(), "{job}");
        assert_has(&job["payment"], json!({"charged_usd": 12}));

        let manifest = pinned.get("/note.json").await.expect(200);
        assert_has(&manifest, json!({"price": {"cents": 1200}, "input": {"required": ["topic"]}}));
        assert_eq!(pinned.get("/openapi.json").await.expect(200)["info"]["version"], OLD);
        let dropped = with(note("topic"), json!({"service": "memo"}));
        assert_has(
            &pinned.post("/jobs", dropped).await.expect(202)["payment"],
            json!({"held_usd": 10}),
        );
    }
    assert_eq!(items(&unpinned.get("/").await.expect(200)).len(), 1);
    pinned_key.with_header("services-version", NEW).post("/jobs", note("title")).await.expect(202);
    let order = "jobs order note --topic Tides --max-usd 12";
    assert_eq!(cli(&node.setup, &pinned_key, order).await["input"], json!({"topic": "Tides"}));
}

#[tokio::test]
async fn a_watch_is_pinned_like_the_call_that_made_it() {
    let node = upgraded().await;
    // The node's own address, and a type that nothing here appends.
    let watch = json!({"url": format!("{}/healthz", node.url), "types": ["job.signaled"]});
    let pinned = node.buyer.with_header("services-version", OLD);
    assert_eq!(pinned.post("/watches", watch.clone()).await.expect(201)["version"], OLD);
    assert_eq!(node.buyer.post("/watches", watch.clone()).await.expect(201)["version"], NEW);
    let unknown = with(watch, json!({"version": "2020-01-01"}));
    node.buyer.post("/watches", unknown).await.refused(400, "version_unknown");
}

#[tokio::test]
async fn a_retired_version_is_refused_on_every_node_and_its_jobs_go_on() {
    let node = upgraded().await;
    let pinned = node.buyer.with_header("services-version", OLD);
    let job = pinned.order(note("topic")).await;
    assert_eq!(node.anonymous.get("/definitions").await.json["versions"], json!([OLD, NEW]));

    write_settings(&node.setup, NEW, &format!("retired = ['{OLD}']"));
    node.setup.start().await;
    let refusal = pinned.post("/jobs", note("topic")).await.refused(400, "version_unknown");
    assert_eq!(
        refusal["reason"],
        format!("This brand has retired version {OLD}. It serves {NEW}.")
    );
    let key = json!({"role": "worker", "version": OLD});
    node.operator.post("/owner/keys", key).await.refused(400, "version_unknown");
    node.buyer.get(&format!("/jobs/{job}?wait=50")).await.expect(200);
    node.buyer.act(&job, "accept", json!({})).await.expect(200);
}

#[tokio::test]
async fn a_price_by_a_unit_that_the_old_version_cannot_count_is_refused() {
    let setup = Setup::new().service("note", NOTE_OLD);
    setup.start().await;
    write_settings(&setup, NEW, "");
    let by_page =
        "name = 'Note'\nprice = 1\nper = 'page'\nquantity = 'pages'\n[input]\npages = 'integer'";
    let pinned = setup.service("note", by_page).start().await;
    let answer =
        pinned.buyer.with_header("services-version", OLD).post("/jobs", note("topic")).await;
    assert!(answer.refused(400, "version_unknown").to_string().contains("per page"));
}
