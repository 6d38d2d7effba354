//! From a 401 to the endpoints.

use reqwest::Method;

use super::*;

const CHALLENGE: &str = "Bearer resource_metadata=\"https://api.example.com/.well-known/\
                         oauth-protected-resource/mcp\", scope=\"buy\"";

fn needing_a_key() -> Vec<Value> {
    let list = message("tools/call", json!({"name": "list_jobs"}));
    let waiting = json!({
        "name": "get_job", "arguments": {"id": "job_0", "wait": 1}, "_meta": {"progressToken": 1},
    });
    vec![
        message("initialize", json!({})),
        message("server/discover", json!({})),
        message("resources/list", json!({})),
        message("tools/call", waiting),
        message("tools/call", json!({"name": "no_such_tool"})),
        json!([list]),
        list,
        json!("no message"),
    ]
}

fn public() -> Vec<Value> {
    let tools = message("tools/list", json!({}));
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    vec![message("prompts/list", json!({})), json!([tools]), tools, notification]
}

#[tokio::test]
async fn a_key_that_is_missing_wrong_or_revoked_gets_401_and_where_to_sign_in() {
    let scene = Scene::new().await;
    let anonymous = scene.node.anonymous.with_header("accept", "text/event-stream");
    for body in needing_a_key() {
        let answer = anonymous.post("/mcp", body).await;
        assert_eq!((answer.status, answer.header("www-authenticate")), (401, Some(CHALLENGE)));
        assert!(answer.text().contains("key_missing"), "{}", answer.text());
    }
    for body in public() {
        assert!(anonymous.post("/mcp", body).await.status < 300);
    }

    // Each message meets a key that the node still has in its cache.
    let other = scene.node.setup.serve().await;
    let invalid = format!("{CHALLENGE}, error=\"invalid_token\"");
    for body in needing_a_key().into_iter().chain(public()) {
        let tokens = scene.connect().await;
        assert!(works(&scene.connector.with(&tokens)).await);
        let revoke = json!({"token": tokens["access_token"]});
        scene.connector.at(&other.url).send("/oauth/revoke", revoke).await.expect(200);
        for key in [text(&tokens["access_token"]), text(&tokens["refresh_token"]), "sk_live_0"] {
            let answer = anonymous.with_key(key).post("/mcp", body.clone()).await;
            let challenge = answer.header("www-authenticate");
            assert_eq!((answer.status, challenge), (401, Some(&*invalid)), "{key} {body}");
            assert!(answer.text().contains("key_invalid"), "{}", answer.text());
        }
    }
}

#[tokio::test]
async fn a_persons_session_is_no_way_in() {
    let refused = call_tool(&Scene::new().await.person, "list_jobs", json!({})).await.expect(200);
    assert_eq!(refused["result"]["structuredContent"]["code"], "not_allowed");
}

#[tokio::test]
async fn the_documents_are_at_each_address_that_a_version_of_mcp_tries() {
    let home = "https://example.com/shop";
    let node = Setup::new().env("JOBLEDGER_PUBLIC_URL", home).serve().await;
    let read = async |path: &str| node.anonymous.get(&format!("/.well-known/{path}")).await;
    for ending in ["", "/mcp", "/shop/mcp"] {
        assert_has(
            &read(&format!("oauth-protected-resource{ending}")).await.expect(200),
            json!({"resource": format!("{home}/mcp"), "authorization_servers": [home]}),
        );
    }
    for path in
        ["oauth-authorization-server", "oauth-authorization-server/shop", "openid-configuration"]
    {
        let expected = json!({
            "issuer": home, "token_endpoint": format!("{home}/oauth/token"),
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": true,
        });
        assert_has(&read(path).await.expect(200), expected);
    }
    for path in ["oauth-authorization-server/other", "oauth-protected-resource/other/mcp"] {
        read(path).await.refused(404, "not_found");
    }
    let wrong = node.anonymous.get("/oauth/token").await;
    assert_eq!((wrong.status, wrong.header("allow")), (405, Some("POST")));
}

#[tokio::test]
async fn another_sites_page_reaches_what_a_client_needs_and_nothing_that_takes_a_cookie() {
    let scene = Scene::new().await;
    let page = scene.node.anonymous.with_header("origin", "https://agent.example");
    let asking = page.with_header("access-control-request-method", "POST");
    for (path, is_open) in [
        ("/mcp", true),
        ("/oauth/register", true),
        ("/oauth/token", true),
        ("/oauth/revoke", true),
        ("/.well-known/oauth-authorization-server", true),
        ("/oauth/authorize", false),
        ("/account/consent", false),
    ] {
        let leave = Answer::to(asking.request(Method::OPTIONS, path)).await.unwrap();
        assert_eq!(leave.status == 204, is_open, "{path}");
        for answer in [leave, page.post(path, json!({})).await] {
            assert_eq!(answer.header("access-control-allow-origin"), is_open.then_some("*"));
        }
    }

    let cookie = format!("jobledger_session={}", scene.person.key.as_ref().unwrap());
    let list = message("tools/list", json!({}));
    let refused = page.with_header("cookie", &cookie).post("/mcp", list.clone()).await;
    assert_eq!(refused.status, 401);
    assert!(refused.header("access-control-expose-headers").unwrap().contains("WWW-Authenticate"));
    let agent = scene.connector.with(&scene.connect().await);
    assert!(works(&agent.with_header("origin", "https://agent.example")).await);
    for origin in ["http://agent.example", "null"] {
        let answer = agent.with_header("origin", origin).post("/mcp", list.clone()).await;
        answer.refused(403, "not_allowed");
    }
}
