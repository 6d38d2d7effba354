//! The consent page, over plain HTTP.

use super::*;

impl Scene {
    fn page(&self, changes: Value) -> String {
        format!("/oauth/authorize?{}", encoded(&self.connector.request(changes)))
    }

    fn browser(&self) -> Client {
        let cookie = format!("jobledger_session={}", self.person.key.as_ref().unwrap());
        self.node.anonymous.staying().with_header("cookie", &cookie)
    }
}

#[tokio::test]
async fn it_names_the_client_as_text_and_sends_the_answer_with_state_and_issuer() {
    let mut scene = Scene::new().await;
    let metadata =
        json!({"client_name": "<b>Agent</b>", "redirect_uris": [format!("{CALLBACK}?a=1")]});
    scene.connector = Connector::register(&scene.node.anonymous, metadata).await;
    let state = " a&b=é ";
    let changes = json!({
        "redirect_uri": null, "state": state, "scope": "other", "prompt": "consent",
        "resource": "HTTPS://API.example.com/mcp?toolset=sandbox",
    });
    let (browser, path, head) = (scene.browser(), scene.page(changes), scene.node.head_seq().await);
    let page = browser.get(&path).await;
    page.expect(200);
    for shown in ["&#60;b&#62;Agent", ">agent.example<", EMAIL] {
        assert!(page.text().contains(shown), "no {shown} in {}", page.text());
    }
    assert!(page.header("content-security-policy").unwrap().contains("frame-ancestors 'none'"));

    for (form, name, start) in
        [("do=refuse", "error", "access_denied"), ("cap_usd=5", "code", "oac_")]
    {
        let answer = browser.post_raw(&path, form).await;
        answer.expect(303);
        let query = query_of(answer.header("location").unwrap());
        assert_eq!([&query["a"], &query["state"], &query["iss"]], ["1", state, HOME]);
        assert!(query[name].starts_with(start), "{query:?}");
    }
    for cap in ["", "-1", "0.001", "all"] {
        let page = browser.post_raw(&path, format!("cap_usd={cap}")).await;
        page.expect(400);
        assert!(page.text().contains("cap_usd-error"), "{}", page.text());
    }
    assert_eq!(scene.node.head_seq().await, head);
}

#[tokio::test]
async fn a_bad_request_sends_the_browser_nowhere_and_links_only_to_a_registered_address() {
    let scene = Scene::new().await;
    let twice = format!("{}&redirect_uri=https://other.example/", scene.page(json!({})));
    let second_resource =
        format!("{}&resource=https://other.example/mcp", scene.page(json!({"resource": HOME})));
    for (path, error) in [
        (scene.page(json!({"client_id": "ocl_0"})), None),
        (scene.page(json!({"client_id": null})), None),
        (scene.page(json!({"redirect_uri": format!("{CALLBACK}/more")})), None),
        (scene.page(json!({"redirect_uri": "https://agent.example:8443/callback"})), None),
        (twice, None),
        (scene.page(json!({"code_challenge": null})), Some("invalid_request")),
        (scene.page(json!({"code_challenge_method": "plain"})), Some("invalid_request")),
        (scene.page(json!({"code_challenge_method": null})), Some("invalid_request")),
        (scene.page(json!({"response_type": "token"})), Some("unsupported_response_type")),
        (second_resource, Some("invalid_target")),
    ] {
        let browser = scene.browser();
        for page in [browser.get(&path).await, browser.post_raw(&path, "cap_usd=5").await] {
            assert_eq!((page.status, page.header("location")), (400, None), "{path}");
            let link = page.text().split_once(&format!("href=\"{CALLBACK}?error="));
            assert_eq!(link.and_then(|(_, rest)| rest.split('&').next()), error, "{path}");
            assert!(page.text().contains("cannot be connected"), "{}", page.text());
        }
    }
}

#[tokio::test]
async fn a_program_on_the_persons_device_may_use_any_port_and_is_warned_of() {
    let mut scene = Scene::new().await;
    let metadata = json!({"redirect_uris": ["http://127.0.0.1/callback"]});
    scene.connector = Connector::register(&scene.node.anonymous, metadata).await;
    for (uri, is_its) in
        [("http://127.0.0.1:4711/callback", true), ("http://127.0.0.1:4711/", false)]
    {
        let page = scene.browser().get(&scene.page(json!({"redirect_uri": uri}))).await;
        assert_eq!((page.status == 200, page.text().contains("is this device")), (is_its, is_its));
    }
}

#[tokio::test]
async fn only_the_person_consents_and_only_on_our_own_page() {
    let scene = Scene::new().await;
    let (path, agent) = (scene.page(json!({})), scene.connector.with(&scene.connect().await));
    let owner = scene.node.sign_in_owner().await;
    for client in [&scene.node.anonymous, &scene.node.buyer, &agent, &owner] {
        let page = client.staying().post_raw(&path, "cap_usd=5").await;
        assert_eq!(page.status, 401);
        assert!(page.text().contains("Mail me a link"), "{}", page.text());
    }
    let forged = scene.browser().with_header("sec-fetch-site", "cross-site");
    assert_eq!(forged.post_raw(&path, "cap_usd=5").await.status, 403);
}

#[tokio::test]
async fn a_double_tap_makes_one_key() {
    let scene = Scene::new().await;
    let (browser, path) = (scene.browser(), scene.page(json!({})));
    let tap = async |once: &str| {
        let answer = browser.post_raw(&path, format!("cap_usd=5&once={once}")).await;
        let code = &query_of(answer.header("location").unwrap())["code"];
        scene.connector.redeem(code, json!({})).await
    };
    let tokens = tap("a").await.expect(200);
    fails(tap("a").await, 400, "invalid_grant");
    assert!(works(&scene.connector.with(&tokens)).await);
    assert_eq!(scene.keys().await.len(), 1);
    tap("b").await.expect(200);
}

#[tokio::test]
async fn a_person_with_no_room_for_another_key_reads_that_on_the_page() {
    let scene = Scene::new().await;
    let make = || scene.person.post("/account/keys", json!({}));
    for made in futures_util::future::join_all((0..100).map(|_| make())).await {
        made.expect(201);
    }
    let page = scene.browser().post_raw(&scene.page(json!({})), "cap_usd=5").await;
    page.expect(403);
    assert!(page.text().contains("Revoke one."), "{}", page.text());
}
