//! What an agent meets when a job waits on a person.

use serde_json::{Value, json};

use super::{
    error_of, names, request, result_of, stateless, stdio::Session, tool_call, translation, words,
};
use crate::support::{Client, Mailbox, Node, Setup, assert_has, text, with};

const SIGNED: &str = "name = 'Deed'\nprice = 5\n[input]\nclient = 'person'\n\
                      [[steps]]\nid = 'sign'\ndo = 'ask'\nto = 'sign'\nparty = 'client'\n\
                      [[steps]]\nid = 'write'\ndo = 'work'";

/// Orders a job that starts with a question for the buyer, and gives its id and its ask's.
async fn asking(buyer: &Client) -> (String, String) {
    let arguments = with(translation(), json!({"max_usd": 1000}));
    let id =
        buyer.tool("order_filed_translation", arguments).await["structuredContent"]["id"].take();
    let ask = buyer.job(text(&id)).await["next"]["arguments"]["ask"].take();
    (text(&id).into(), text(&ask).into())
}

async fn waiting_on_a_client() -> (Node, String) {
    let node = Setup::new().service("deed", SIGNED).start().await;
    let client = json!({"name": "Sam Example", "email": "sam@example.com"});
    let id = node.buyer.order(json!({"service": "deed", "client": client, "max_usd": 5})).await;
    (node, id)
}

async fn with_elicitation(client: &Client, call: Value) -> Value {
    let capabilities = json!({"elicitation": {"url": {}}});
    result_of(client.announcing(&call).post("/mcp", stateless(call, capabilities)).await)
}

#[tokio::test]
async fn an_agent_gets_the_link_to_hand_on_and_cannot_finish_the_job_itself() {
    let node = Setup::new().start().await;
    let (id, ask) = asking(&node.buyer).await;
    let job = node.buyer.tool("get_job", json!({"id": id, "wait": 50})).await;
    let next = &job["structuredContent"]["next"];
    assert_has(
        next,
        json!({"do": "hand_to_person", "party": "buyer", "to": "answer", "tool": null}),
    );
    let (link, version) = (text(&next["url"]), &job["structuredContent"]["job_version"]);
    assert_eq!(
        words(&job).lines().collect::<Vec<_>>(),
        [
            format!("{id} · waiting · on party · $89.00 held"),
            format!("  next  hand {link} to the person it asks"),
            format!(r#"  next  get_job {{"id":"{id}","wait":50,"after_version":{version}}}"#),
            format!(r#"  next  cancel_job {{"id":"{id}"}}"#),
        ]
    );

    let refused = node.buyer.tool("accept_job", json!({"id": id})).await;
    let blocked = json!({"code": "needs_the_party", "param": ask, "next": {"url": link}});
    assert_has(&refused, json!({"isError": true, "structuredContent": blocked}));

    let reissued = node.buyer.tool("reissue_ask", json!({"id": ask})).await;
    let new_link = text(&reissued["structuredContent"]["next"]["url"]);
    assert!(new_link != link && words(&reissued).contains(new_link), "{reissued}");

    let tools = node.buyer.tools().await;
    assert_eq!(names(&tools).iter().filter(|name| name.contains("ask")).count(), 1);
    for guess in ["complete_ask", "get_ask", "approve_job", "raise_key"] {
        let answer = node.buyer.post("/mcp", tool_call(guess, json!({"id": ask}))).await;
        assert!(error_of(&answer.json, -32602).contains("No tool acts for a person"));
    }
    let party = node.anonymous.with_key(new_link.split_once("?t=").unwrap().1);
    assert_eq!(party.tool("get_job", json!({"id": id})).await["isError"], true);
}

#[tokio::test]
async fn the_refusal_that_names_another_party_is_the_same_over_http() {
    let (node, id) = waiting_on_a_client().await;
    let over_http = node.buyer.act(&id, "accept", json!({})).await.refused(403, "needs_the_party");
    let refused =
        node.buyer.tool("accept_job", json!({"id": id})).await["structuredContent"].take();
    let without_id = |refusal| with(refusal, json!({"request_id": null}));
    assert_eq!(without_id(refused), without_id(over_http));
}

#[tokio::test]
async fn instructions_and_prompts_say_which_services_wait_on_a_party() {
    let node = Setup::new().start().await;
    let said = node.buyer.rpc("initialize", json!({})).await["instructions"].take();
    let said = text(&said);
    assert!(
        said.contains("charge on delivery, except filed-translation (on file's receipt).\n"),
        "{said}"
    );
    assert!(
        said.contains("\nfiled-translation waits on a party: next hand_to_person is"),
        "{said}"
    );
    let prompt = node.buyer.rpc("prompts/get", json!({"name": "buy_filed_translation"})).await;
    let fourth = text(&prompt["messages"][0]["content"]["text"]).lines().nth(4).unwrap();
    assert!(fourth.starts_with("4.") && fourth.contains("pass its link"), "{fourth}");
}

#[tokio::test]
async fn the_legal_example_has_one_order_tool_and_says_when_each_service_charges() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/brands/legal");
    let node = Setup::new().arg("--brand").arg(folder).start().await;
    assert_eq!(names(&node.buyer.tools().await)[..2], ["order_matter", "get_matter"]);
    let said = node.buyer.rpc("initialize", json!({})).await["instructions"].take();
    let charges = "on file's receipt, except contract-review (on acceptance), demand-letter (on send's receipt)";
    assert!(
        text(&said).contains(charges) && text(&said).split_whitespace().count() <= 120,
        "{said}"
    );
}

#[tokio::test]
async fn a_stateless_client_is_asked_to_open_the_buyers_own_ask_once_for_each_call() {
    let node = Setup::new().start().await;
    let (id, ask) = asking(&node.buyer).await;
    let mut get = tool_call("get_job", json!({"id": id}));
    let asked = with_elicitation(&node.buyer, get.clone()).await;
    let params = json!({"mode": "url", "url": format!("{}/a/{ask}/open", node.url)});
    let requests = json!({&ask: {"method": "elicitation/create", "params": params}});
    let next = json!({"next": {"do": "hand_to_person"}});
    assert_has(
        &asked,
        json!({"resultType": "input_required", "inputRequests": requests, "structuredContent": next}),
    );

    assert_eq!(result_of(node.buyer.post_stateless(get.clone()).await)["resultType"], "complete");
    get["params"]["inputResponses"] = json!({ask: {"action": "decline"}});
    let retried = with_elicitation(&node.buyer, get).await;
    assert_has(&retried, json!({"resultType": "complete", "structuredContent": next}));

    // The client would send it again, and order twice.
    let order = tool_call("order_filed_translation", with(translation(), json!({"max_usd": 1000})));
    assert_eq!(with_elicitation(&node.buyer, order).await["resultType"], "complete");
}

#[tokio::test]
async fn nothing_is_elicited_for_another_party_or_a_buyer_with_no_address() {
    let (node, id) = waiting_on_a_client().await;
    let result = with_elicitation(&node.buyer, tool_call("get_job", json!({"id": id}))).await;
    assert_eq!(result["resultType"], "complete");
    let ask = text(&result["structuredContent"]["next"]["arguments"]["ask"]);
    node.anonymous.post(&format!("/asks/{ask}/open"), json!({})).await.refused(404, "not_found");

    let node = Setup::new().start().await;
    let (_, buyer) = node.new_buyer(json!({})).await;
    let get = tool_call("get_job", json!({"id": asking(&buyer).await.0}));
    assert_eq!(with_elicitation(&buyer, get).await["resultType"], "complete");
}

#[tokio::test]
async fn over_stdio_a_client_that_declares_it_is_asked_once_for_each_ask() {
    let node = Setup::new().start().await;
    let (id, ask) = asking(&node.buyer).await;
    for (version, elicitation, is_asked) in [
        ("2025-11-25", json!({"url": {}}), true),
        ("2025-11-25", json!({"form": {}}), false),
        ("2025-06-18", json!({"url": {}}), false),
    ] {
        let mut session = Session::relaying_to(&node);
        let hello =
            json!({"protocolVersion": version, "capabilities": {"elicitation": elicitation}});
        session.ask(request("initialize", hello)).await;
        let get = tool_call("get_job", json!({"id": id}));
        let mut message = session.ask(&get).await;
        if is_asked {
            let params = json!({"mode": "url", "elicitationId": ask});
            assert_has(&message, json!({"method": "elicitation/create", "params": params}));
            session
                .send(
                    json!({"jsonrpc": "2.0", "id": message["id"], "result": {"action": "accept"}}),
                )
                .await;
            message = session.next().await.unwrap();
        }
        for response in [message, session.ask(&get).await] {
            assert_eq!(response["result"]["structuredContent"]["next"]["do"], "hand_to_person");
        }
    }
}

#[tokio::test]
async fn the_elicited_page_opens_the_ask_only_with_the_mailed_code() {
    let mut mailbox = Mailbox::start().await;
    let node = Setup::new().env("JOBLEDGER_SMTP_URL", &mailbox.url).start().await;
    let (_, ask) = asking(&node.buyer).await;
    let (path, question) = (format!("/a/{ask}/open"), "Which terms stay in English?");
    let head = node.head_seq().await;
    let page = node.anonymous.get(&path).await;
    assert!(page.text().contains("name=\"code\"") && !page.text().contains(question));
    assert_eq!((page.status, node.head_seq().await), (200, head));

    node.anonymous.post_raw(&path, "resend=code").await.expect(200);
    let letter = mailbox.next().await;
    assert_eq!(letter.to, ["buyer@example.com"]);
    let code = letter.text.split_whitespace().find(|word| word.parse::<u32>().is_ok()).unwrap();
    let wrong = node.anonymous.post_raw(&path, format!("code=9{code}")).await;
    assert!(wrong.status == 400 && wrong.text().contains("Tries left: 4"), "{}", wrong.text());
    let opened = node.anonymous.post_raw(&path, format!("code={code}")).await;
    assert!(opened.text().contains(question), "{}", opened.text());
}
