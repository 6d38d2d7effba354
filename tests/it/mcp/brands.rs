//! How a brand shapes its tools, instructions and prompts.

use serde_json::{Value, json};

use super::{SERVICE, error_of, names, request, tool_call, words};
use crate::support::{Client, Setup, assert_has, text};

fn with_services(count: usize) -> Setup {
    (0..count).fold(Setup::new().no_simulate(), |it, at| it.service(&format!("note-{at}"), SERVICE))
}

fn with_settings(setup: Setup, settings: &str) -> Setup {
    let file = format!("name = \"acme\"\nversion = \"2026-10-25\"\n{settings}");
    setup.write_brand_file("brand.toml", file);
    setup
}

async fn instructions(client: &Client) -> String {
    text(&client.rpc("initialize", json!({})).await["instructions"]).into()
}

async fn prompt(client: &Client, name: &str, arguments: Value) -> String {
    let prompt = client.rpc("prompts/get", json!({"name": name, "arguments": arguments})).await;
    text(&prompt["messages"][0]["content"]["text"]).into()
}

#[tokio::test]
async fn the_built_in_brand_is_cheap_to_load() {
    let node = Setup::new().start().await;
    let tools = node.buyer.tools().await.to_string();
    let tokens = tiktoken_rs::cl100k_base().unwrap().encode_ordinary(&tools).len();
    assert!(tokens < 6_000, "{tokens}");
    // Past this the server would load the tokenizer as it starts.
    assert!(tools.len() <= 18_000, "{}", tools.len());
    let words = instructions(&node.buyer).await.split_whitespace().count();
    let table = node.setup.run(&["operations"]).await.succeeded();
    let cost = format!("{tokens} of 8000 tokens, and instructions in {words} of 120 words");
    assert!(words <= 120 && table.contains(&cost), "{table}");
}

#[tokio::test]
async fn a_row_has_a_tool_only_if_a_buyer_can_call_it() {
    let node = Setup::new().start().await;
    let rows: Vec<Value> =
        serde_json::from_str(&node.setup.run(&["operations", "--json"]).await.succeeded()).unwrap();
    let listed = node.buyer.post("/mcp?toolset=sandbox", request("tools/list", json!({}))).await;
    let mut listed = names(&listed.json["result"]["tools"]);
    listed.retain(|name| !name.starts_with("order_"));
    let named = rows.iter().filter_map(|row| row["tool"].as_str());
    assert_eq!(listed, named.filter(|name| *name != "order_<service>").collect::<Vec<_>>());
    for row in &rows {
        let is_for_buyers = row["callers"].as_array().unwrap().contains(&json!("buyer"));
        assert!(row["tool"].is_null() != row["no_tool"].is_null(), "{}", row["name"]);
        assert!(is_for_buyers || row["tool"].is_null(), "{}", row["name"]);
    }
}

#[tokio::test]
async fn thirteen_services_share_one_order_tool_and_every_next_names_it() {
    let node = with_services(13).start().await;
    let tools = node.buyer.tools().await;
    assert_eq!(names(&tools)[..2], ["order_job", "get_job"]);
    assert_eq!(
        tools[0]["description"],
        "Order any of acme's 13 Services: name it in service, with its own fields. \
         Without max_usd, the offer: the price, the terms and the exact next call."
    );
    let fields = &tools[0]["inputSchema"]["properties"];
    assert_eq!(fields["service"]["enum"].as_array().unwrap().len(), 13);
    assert!(text(&fields["service"]["description"]).contains("note-7(topic)"));
    assert_eq!(fields["topic"], json!({"type": "string"}));

    let refused = node.buyer.tool("order_job", json!({"service": "note-7"})).await;
    assert!(words(&refused).starts_with("input_invalid: order_job needs topic."), "{refused}");
    let arguments = json!({"service": "note-7", "topic": "tea"});
    let offer = node.buyer.tool("order_job", arguments.clone()).await;
    let over_http = node.buyer.post("/jobs", arguments).await.expect(200);
    for answer in [&refused["structuredContent"], &offer["structuredContent"], &over_http] {
        assert_has(
            &answer["next"],
            json!({"tool": "order_job", "arguments": {"service": "note-7"}}),
        );
    }
    let arguments = offer["structuredContent"]["next"]["arguments"].clone();
    let job = node.buyer.tool("order_job", arguments).await;
    assert!(words(&job).lines().next().unwrap().ends_with(" · working · $5.00 held · note-7"));
    assert_eq!(node.buyer.get("/note-7.json").await.json["surfaces"]["tool"], "order_job");
    let by_name = node.buyer.post("/mcp", tool_call("order_note_7", json!({}))).await;
    assert!(error_of(&by_name.json, -32602).contains("order_job"));
}

#[tokio::test]
async fn large_services_share_one_order_tool_before_there_are_thirteen() {
    let inputs: String = (0..80).map(|at| format!("party_{at} = \"person\"\n")).collect();
    let large = format!("{SERVICE}{inputs}");
    let node = with_services(1).service("deed", &large).service("will", &large).start().await;
    assert_eq!(names(&node.buyer.tools().await)[..2], ["order_job", "get_job"]);
}

#[tokio::test]
async fn the_noun_names_the_tools_and_all_the_words_that_mention_them() {
    let settings = "noun = \"matter\"\none_order_tool = true\ntools = [\"Events\"]";
    let node = with_settings(with_services(2), settings).start().await;
    let tools = node.buyer.tools().await;
    let tools = names(&tools);
    for name in ["order_matter", "list_matters", "set_matter_policy", "list_events"] {
        assert!(tools.contains(&name), "{tools:?}");
    }
    let said =
        instructions(&node.buyer).await + " " + &prompt(&node.buyer, "buy_note_1", json!({})).await;
    assert!(
        said.starts_with("order_matter takes service, the input, max_usd and a key."),
        "{said}"
    );
    assert!(
        said.contains("Ask me for: topic.\n1. Call order_matter, naming service \"note-1\", with")
    );
    let mentioned = said.split([' ', ',', '\n']).filter(|word| word.contains("_matter"));
    assert!(mentioned.clone().count() >= 8 && mentioned.clone().all(|name| tools.contains(&name)));
    assert!(!said.contains("_job"), "{said}");

    let arguments = json!({"service": "note-1", "topic": "tea", "max_usd": 5});
    let next = node.buyer.tool("order_matter", arguments).await["structuredContent"]["next"].take();
    assert!(next["tool"] == "get_matter" && text(&next["http"]).contains("/jobs/"), "{next}");
}

#[tokio::test]
async fn an_unknown_group_of_tools_is_a_mistake_in_the_brand() {
    let printed = with_settings(with_services(1), "tools = [\"watches\"]").refuses_to("dev").await;
    assert!(printed.contains("brand.toml:3") && printed.contains("\"subscriptions\""), "{printed}");
}

#[tokio::test]
async fn instructions_follow_the_services_and_the_mode() {
    let later = format!("charged = \"on acceptance\"\n{SERVICE}");
    let node = Setup::new().service("note-0", SERVICE).service("audit", &later).serve().await;
    let said = instructions(&node.buyer).await;
    assert!(said.starts_with("order_audit or order_note_0 takes the input, max_usd and a key."));
    assert!(
        said.contains("\nServices charge on delivery, except audit (on acceptance).\n"),
        "{said}"
    );
    assert!(said.contains("live mode") && !said.contains("party"), "{said}");
}

#[tokio::test]
async fn a_node_lists_and_takes_a_service_that_another_has_just_published() {
    let setup = with_services(1);
    let first = setup.start().await;
    assert_eq!(first.buyer.tool("order_note_0", json!({"topic": "tea"})).await["isError"], false);
    let _second = setup.service("memo", SERVICE).start().await;
    assert_eq!(first.buyer.tool("order_memo", json!({"topic": "tea"})).await["isError"], false);
    assert_eq!(names(&first.buyer.tools().await)[..2], ["order_memo", "order_note_0"]);
}

#[tokio::test]
async fn a_pinned_key_lists_its_own_versions_fields_at_todays_price() {
    let mut node = with_services(1).start().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    let (_, pinned) = node.new_key(json!({"buyer": buyer, "version": "2026-10-25"})).await;
    node.setup.write_brand_file("brand.toml", "name = \"acme\"\nversion = \"2026-11-01\"\n");
    let changed = SERVICE.replace("topic", "theme").replace('5', "6");
    node.setup.write_brand_file("services/note-0.toml", changed);
    node.restart().await;

    let tool = pinned.at(&node.url).tools().await[0].take();
    assert!(text(&tool["description"]).contains("$6 per job"), "{tool}");
    assert_eq!(tool["inputSchema"]["required"], json!(["topic"]));
    assert_eq!(node.buyer.tools().await[0]["inputSchema"]["required"], json!(["theme"]));
}

#[tokio::test]
async fn a_prompt_walks_through_a_purchase() {
    let node = Setup::new().start().await;
    let list = node.buyer.rpc("prompts/list", json!({})).await;
    assert!(names(&list["prompts"]).contains(&"buy_translation"));
    let arguments = json!({"document": "lease.pdf", "to": "fr-CA"});
    let said = prompt(&node.buyer, "buy_translation", arguments).await;
    let lines: Vec<_> = said.lines().collect();
    assert_eq!(
        lines[0],
        "Buy Translation from lingua for me. Input: document: lease.pdf; to: fr-CA."
    );
    assert!(lines[1].starts_with("1. Call order_translation with the input and no max_usd."));
    assert!(lines[2].contains("($49 per job, within 48 hours, charged on delivery) and ask me"));
    assert_eq!(lines[4], "4. Call get_job with wait: 50 until the job is delivered.");
    assert_eq!(lines.len(), 6);

    for params in
        [json!({"name": "buy_x"}), json!({"name": "buy_translation", "arguments": {"x": ""}})]
    {
        let refused = node.buyer.post("/mcp", request("prompts/get", params)).await;
        assert!(error_of(&refused.json, -32602).contains("prompts/list"));
    }
}
