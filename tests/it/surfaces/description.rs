//! `/openapi.json` and `/docs`. The suite in `tests/suites/openapi` holds the server to the first.

use serde_json::{Value, json};

use crate::support::{Setup, assert_has, text};

const HOSTILE: &str = "name = '<script>x</script>'\nprice = 10\n[input]\n\
    topic = { type = 'text', description = '`<b>` */ bold' }";

async fn rows(setup: &Setup) -> Vec<Value> {
    serde_json::from_str(&setup.run(&["operations", "--json"]).await.succeeded()).unwrap()
}

#[tokio::test]
async fn openapi_has_every_row_the_brands_inputs_and_its_webhooks() {
    let node = Setup::new().service("note", HOSTILE).serve().await;
    let api = node.anonymous.get("/openapi.json").await.expect(200);
    assert_has(&api, json!({"openapi": "3.1.0", "info": {"title": "acme"}}));
    for row in rows(&node.setup).await {
        let operation = &api["paths"][text(&row["path"])][text(&row["method"]).to_lowercase()];
        assert_eq!(operation["operationId"], row["name"]);
    }
    let order = &api["paths"]["/jobs"]["post"];
    assert_has(
        &order["requestBody"]["content"]["application/json"]["schema"]["oneOf"],
        json!([{"properties": {"service": {"const": "note"}}, "required": ["service", "topic"]}]),
    );
    assert!(order["responses"]["200"].to_string().contains("/Offer"));
    assert!(order["responses"]["202"].to_string().contains("/Job"));
    assert!(api["webhooks"]["job.delivered"].to_string().contains("services-signature"));
    for reference in api.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(api.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn the_reference_has_every_row_no_dead_link_and_no_markup_from_the_brand() {
    let node = Setup::new().service("note", HOSTILE).serve().await;
    let page = node.anonymous.get("/docs").await;
    let page = page.text();
    for row in rows(&node.setup).await {
        assert!(page.contains(&format!("id=\"{}\"", text(&row["name"]))), "{}", row["name"]);
    }
    assert!(page.contains("bold") && !page.contains("<script>x") && !page.contains("<b>"));
    let links = page.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    for link in links.collect::<std::collections::BTreeSet<_>>() {
        match link.strip_prefix('#') {
            Some(id) => assert_eq!(page.matches(&format!("id=\"{id}\"")).count(), 1, "{link}"),
            None if link.starts_with("data:") => {}
            None => {
                let path =
                    format!("/{}", link.trim_start_matches(&node.url).trim_start_matches('/'));
                assert_eq!(node.anonymous.get(&path).await.status, 200, "{link}");
            }
        }
    }
}
