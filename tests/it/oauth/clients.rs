//! Registering, and a client's secret. A client's own document needs TLS, so tests/suites/oauth has it.

use base64::prelude::*;

use super::*;

#[tokio::test]
async fn registering_logs_nothing_and_keeps_only_addresses_that_are_safe_to_send_a_code_to() {
    let node = Setup::new().serve().await;
    let head = node.head_seq().await;
    let unsafe_uris = [
        "http://agent.example/callback",
        "http://localhost.agent.example/",
        "https://agent.example/#fragment",
        "https://bank.example@agent.example/",
        "javascript:alert(1)",
        "agent://callback",
        "/callback",
    ];
    let safe = [CALLBACK, "http://localhost/callback", "http://[::1]:3000/"];
    let name = format!(" A\n\u{202e}b {}", "c".repeat(99));
    let metadata =
        json!({"client_name": name, "redirect_uris": ([&unsafe_uris[..], &safe].concat())});
    let registered = Connector::register(&node.anonymous, metadata).await.registration;
    let expected = json!({
        "client_name": format!("A b {}", "c".repeat(56)), "redirect_uris": safe,
        "token_endpoint_auth_method": "none", "client_secret": null,
    });
    assert_has(&registered, expected);

    let signing = json!({"redirect_uris": safe, "token_endpoint_auth_method": "private_key_jwt"});
    for (metadata, error) in [
        (json!({"redirect_uris": unsafe_uris}), "invalid_redirect_uri"),
        (json!({}), "invalid_redirect_uri"),
        (json!({"redirect_uris": vec![CALLBACK; 50]}), "invalid_redirect_uri"),
        (json!({"redirect_uris": CALLBACK}), "invalid_client_metadata"),
        (signing, "invalid_client_metadata"),
    ] {
        fails(node.anonymous.post("/oauth/register", metadata).await, 400, error);
    }
    let large = node.anonymous.post_raw("/oauth/register", " ".repeat((1 << 20) + 1)).await;
    fails(large, 413, "invalid_client_metadata");
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn a_client_with_a_secret_must_show_it_in_either_way() {
    let Scene { node, person, .. } = Scene::new().await;
    let method = json!({"token_endpoint_auth_method": "client_secret_post"});
    let connector = Connector::register(&node.anonymous, method).await;
    let [id, secret] = ["client_id", "client_secret"].map(|it| text(&connector.registration[it]));
    let code = connector.code(&person, 5).await;
    for wrong in [json!({}), json!({"client_secret": "ocs_0"})] {
        let answer = connector.redeem(&code, wrong).await;
        assert!(answer.header("www-authenticate").unwrap().starts_with("Basic "));
        fails(answer, 401, "invalid_client");
    }
    let tokens = connector.redeem(&code, json!({"client_secret": secret})).await.expect(200);

    fails(connector.refresh(&tokens).await, 401, "invalid_client");
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
    let http = node.anonymous.with_header("authorization", &basic);
    Connector { http, ..connector.clone() }.refresh(&tokens).await.expect(200);
}

#[tokio::test]
async fn a_clients_document_is_fetched_only_where_a_webhook_may_go() {
    let scene = Scene::new().await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for (id, cause) in [
        (format!("https://127.0.0.1:{port}/client.json"), "does not lead to a public address"),
        (format!("https://localhost:{port}/client.json"), "does not lead to a public address"),
        (format!("http://localhost:{port}/client.json"), "nor the https URL"),
        (format!("https://localhost:{port}/"), "nor the https URL"),
        (format!("https://localhost:{port}/a/../client.json"), "nor the https URL"),
    ] {
        let request = encoded(&scene.connector.request(json!({"client_id": id})));
        let refusal = scene.person.get(&format!("/account/consent?{request}")).await;
        assert!(text(&refusal.refused(400, "input_invalid")["reason"]).contains(cause), "{id}");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn strangers_are_rate_limited_and_use_up_nothing_of_a_grants() {
    let scene = Scene::new().await;
    let tokens = scene.connect().await;
    let limited = scene.node.setup.clone().env("JOBLEDGER_RATE_LIMIT", "3").serve().await;
    let connector = scene.connector.at(&limited.url);
    for path in ["/oauth/register", "/oauth/revoke", "/oauth/token"] {
        let is_limited = |answer: &Answer| answer.status == 429;
        let flood = async || Some(connector.send(path, json!({})).await).filter(is_limited);
        fails(eventually("the limit", flood).await, 429, "temporarily_unavailable");
    }
    connector.refresh(&tokens).await.expect(200);
}
