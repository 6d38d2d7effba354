//! Subjects, and who may act on their clocks.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{days_of, order_of, setup};
use crate::support::{Client, assert_has, eventually, text};

impl Client {
    /// The path of the newest clock, once there is one.
    pub(super) async fn clock_path(&self) -> String {
        let newest = async || self.list("/clocks").await.first().cloned();
        format!("/clocks/{}", text(&eventually("a clock", newest).await["id"]))
    }

    async fn mcp(&self, query: &str, method: &str, params: Value) -> Value {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.post(&format!("/mcp{query}"), message).await.expect(200)["result"].take()
    }
}

#[tokio::test]
async fn a_clock_outlives_its_job_reminds_and_lapses() {
    let node = setup().start().await;
    let (buyer, test_clock) = (&node.buyer, node.buyer.test_clock().await);
    buyer.order_on(&test_clock, "buyers").await;
    let clock = buyer.clock_path().await;
    let seen = buyer.post(&format!("{clock}/ack"), json!({})).await.expect(200);
    assert_has(&seen, json!({"status": "acknowledged", "due_at": "2021-05-01T12:00:00.000Z"}));

    buyer.advance(&test_clock, "100d").await;
    let events = buyer.events().await;
    assert_eq!(days_of(&events, "job.accepted"), ["2021-02-07"]);
    assert_eq!(days_of(&events, "clock.reminded"), ["2021-04-01", "2021-04-24"]);
    assert_eq!(days_of(&events, "clock.lapsed"), ["2021-05-01"]);
    buyer.post(&format!("{clock}/satisfy"), json!({})).await.refused(409, "wrong_status");
}

#[tokio::test]
async fn a_buyers_jobs_share_a_subject_whose_value_is_in_no_record() {
    let node = setup().no_simulate().start().await;
    let (_, stranger) = node.new_buyer(json!({})).await;
    let keyed = || order_of("buyers", json!({"serial": "MARK-ONE", "key": "k"}));
    let first = node.buyer.order(keyed()).await;
    let second = node.buyer.order(order_of("monthly", json!({"serial": " MARK-ONE "}))).await;
    node.buyer.order(order_of("buyers", json!({"serial": "MARK-TWO"}))).await;
    stranger.order(keyed()).await;

    let subjects = node.buyer.list("/subjects").await;
    let shared = json!({"kind": "trademark", "value": "MARK-ONE", "jobs": [second, first]});
    assert_has(&json!(subjects), json!([{"value": "MARK-TWO"}, shared]));
    let id = text(&subjects[1]["id"]);
    stranger.get(&format!("/subjects/{id}")).await.refused(404, "not_found");
    let read =
        node.buyer.mcp("", "resources/read", json!({"uri": format!("subject://{id}")})).await;
    assert_has(&text(&read["contents"][0]["text"]).parse().unwrap(), shared);

    let sql = node.setup.sql().await;
    assert!(
        sql.query("select from events where record like '%MARK-%'", &[]).await.unwrap().is_empty()
    );
    let owners = "select array_agg(distinct record::json->>'content_owner') from events
                  where content like '%MARK-%'";
    let owners: Vec<String> = sql.query_one(owners, &[]).await.unwrap().get(0);
    assert_eq!(owners, ["job", "subject", "subscription"]);
    sql.batch_execute("delete from answers").await.unwrap();
    assert_eq!(node.buyer.order(keyed()).await, first);
}

#[tokio::test]
async fn only_its_owner_acts_on_a_clock() {
    let node = setup().start().await;
    let (signer_id, signer) = node.new_member(json!({"name": "Ada"})).await;
    let (other_id, other) = node.new_member(json!({})).await;
    let (owner, (_, stranger)) = (node.sign_in_owner().await, node.new_buyer(json!({})).await);
    let job = node.buyer.order(order_of("members", json!({}))).await;
    node.buyer.job_when(&job, "waiting").await;
    let task =
        format!("/member/tasks/{}/complete", text(&signer.list("/member/tasks").await[0]["id"]));
    signer.post(&task, json!({})).await.expect(200);

    let clock = node.buyer.clock_path().await;
    let of_record = json!({"of_record": {"member": signer_id, "name": "Ada"}, "clocks": [{"member": signer_id}]});
    assert_has(&node.buyer.list("/subjects").await[0], of_record);
    let page = format!("{}{}", node.url, clock.replace("/clocks/", "/c/"));
    for (verb, body) in
        [("ack", json!({})), ("satisfy", json!({})), ("choose", json!({"choice": "respond"}))]
    {
        let path = format!("{clock}/{verb}");
        for caller in [&node.buyer, &node.operator, &owner, &other] {
            let refusal = caller.post(&path, body.clone()).await.refused(403, "needs_the_owner");
            assert_has(
                &refusal["next"],
                json!({"do": "hand_to_person", "url": page, "tool": null}),
            );
        }
        stranger.post(&path, body).await.refused(404, "not_found");
    }

    let (assign, choose) = (format!("/owner{clock}/assign"), format!("{clock}/choose"));
    node.operator.post(&assign, json!({"owner": "buyer"})).await.refused(403, "not_allowed");
    owner.post(&assign, json!({"owner": other_id})).await.expect(200);
    signer.post(&choose, json!({"choice": "abandon"})).await.refused(403, "needs_the_owner");
    other.post(&choose, json!({"choice": "wait"})).await.refused(400, "input_invalid");
    for _ in 0..2 {
        let chosen = other.post(&choose, json!({"choice": "abandon", "note": "Told to."})).await;
        assert_has(
            &chosen.expect(200),
            json!({"status": "chosen", "choice": "abandon", "note": "Told to."}),
        );
    }

    let before = node.operator.list("/subjects").await;
    node.setup.run(&["rebuild"]).await.succeeded();
    assert_eq!(node.operator.list("/subjects").await, before);
}

#[tokio::test]
async fn neither_the_command_line_nor_an_agent_acts_for_the_owner() {
    let node = setup().start().await;
    node.buyer.order(order_of("buyers", json!({}))).await;
    let path = node.buyer.clock_path().await;
    let (id, owner) = (path.trim_start_matches("/clocks/"), node.sign_in_owner().await);
    owner.post(&format!("/owner{path}/assign"), json!({"owner": "member"})).await.expect(200);
    let (page, key) = (format!("{}/c/{id}", node.url), node.buyer.key.as_deref().unwrap());

    let cli = node.setup.clone().env("JOBLEDGER_URL", &node.url).env("JOBLEDGER_KEY", key);
    for act in [&["ack", id][..], &["satisfy", id], &["choose", id, "--choice", "respond"]] {
        let printed = cli.run(&[&["clocks"], act].concat()).await.failed();
        assert!(printed.starts_with("needs_the_owner: ") && printed.contains(&page), "{printed}");
    }

    let call = |name| json!({"name": name, "arguments": {"id": id}});
    let read = node.buyer.mcp("?toolset=sandbox", "tools/call", call("get_clock")).await;
    let handed_on = json!({"status": "running", "is_yours": false, "url": page});
    assert_has(&read["structuredContent"], handed_on);
    let ack =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call("ack_clock")});
    let error = node.buyer.post("/mcp?toolset=sandbox", ack).await.json["error"].take();
    assert!(text(&error["message"]).contains("No tool acts for a person"), "{error}");
}

#[tokio::test]
async fn a_rebuild_changes_no_subscription_subject_or_clock_and_their_timers_go_on() {
    let node = setup().start().await;
    let (buyer, clock) = (&node.buyer, node.buyer.test_clock().await);
    for service in ["monthly", "buyers"] {
        buyer.order_on(&clock, service).await;
    }
    buyer.advance(&clock, "70d").await;
    let read = async || {
        let lists = ["/subscriptions", "/subjects", "/clocks", "/jobs"].map(|it| buyer.list(it));
        (join_all(lists).await, buyer.get(&format!("/test_clocks/{clock}")).await.json)
    };
    let before = read().await;
    assert_eq!(Vec::from_iter(before.0.iter().map(Vec::len)), [1, 1, 1, 4]);
    node.setup.run(&["rebuild"]).await.succeeded();
    assert_eq!(read().await, before);

    buyer.advance(&clock, "30d").await;
    let events = buyer.events().await;
    assert_eq!(days_of(&events, "clock.reminded"), ["2021-04-01", "2021-04-24"]);
    assert_eq!(
        days_of(&events, "subscription.renewed"),
        ["2021-02-28", "2021-03-31", "2021-04-30"]
    );
    assert_eq!(buyer.list("/subjects").await[0]["job_count"], 5);
    node.setup.run(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn an_agent_runs_a_subscription_on_a_test_clock_and_makes_up_an_event() {
    let node = setup().start().await;
    let call = async |name: &str, arguments: Value| {
        let params = json!({"name": name, "arguments": arguments});
        let mut result = node.buyer.mcp("?toolset=sandbox", "tools/call", params).await;
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    };
    let clock = call("create_test_clock", json!({})).await["id"].take();
    let order = json!({"serial": "1", "max_usd": 29, "test_clock": clock});
    let id = json!({"id": call("order_monthly", order).await["subscription"]});
    call("advance_test_clock", json!({"id": clock, "by": "32d"})).await;
    assert_eq!(call("get_subscription", id.clone()).await["periods_ordered"], 2);
    assert_eq!(call("cancel_subscription", id).await["status"], "canceled");
    let event = call("trigger_event", json!({"type": "clock.lapsed"})).await;
    assert_has(&event, json!({"object": "event", "type": "clock.lapsed", "synthetic": true}));
}

#[tokio::test]
async fn the_sandbox_toolset_adds_nine_tools_and_none_acts_on_a_clock() {
    let node = setup().start().await;
    let names = async |query| {
        let tools = node.buyer.mcp(query, "tools/list", json!({})).await["tools"].take();
        tools
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| text(&tool["name"]).to_owned())
            .collect::<Vec<_>>()
    };
    let (usual, mut added) = (names("").await, names("?toolset=sandbox").await);
    added.retain(|name| !usual.contains(name));
    added.sort();
    let expected = "advance_test_clock cancel_subscription create_test_clock get_clock \
                    get_subscription list_clocks list_events list_subscriptions trigger_event";
    assert_eq!(added.join(" "), expected);
    assert!(!usual.iter().any(|name| name.contains("clock")));
}
