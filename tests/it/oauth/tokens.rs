//! Codes, tokens and the key behind them.

use futures_util::future::join_all;
use reqwest::Method;

use super::*;

#[tokio::test]
async fn a_grant_is_a_named_key_whose_cap_only_the_person_raises_and_that_outlives_their_session() {
    let scene = Scene::new().await;
    let tokens = scene.connect().await;
    assert_has(&tokens, json!({"token_type": "Bearer", "expires_in": 3600, "scope": "buy"}));
    let agent = scene.connector.with(&tokens);
    let buy = async || {
        let answer = call_tool(&agent, "order_translation", order()).await;
        answer.expect(200)["result"]["structuredContent"].take()
    };
    assert_eq!(buy().await["status"], "working");
    let [key] = &scene.keys().await[..] else { panic!("not one key") };
    assert_has(
        key,
        json!({"name": "Example Agent (agent.example)", "cap_usd": 50, "spent_usd": 49}),
    );

    // The link is no credential.
    let next = json!({"do": "hand_to_person", "url": format!("{HOME}/account/keys")});
    assert_has(&buy().await, json!({"code": "cap_reached", "next": next}));
    let (path, raise) = (format!("/account/keys/{}", text(&key["id"])), json!({"cap_usd": 98}));
    agent.post(&path, raise.clone()).await.refused(403, "not_allowed");
    scene.person.post(&path, raise).await.expect(200);

    scene.person.post("/session/end", json!({})).await.expect(200);
    assert_eq!(buy().await["status"], "working");
    let tokens = scene.connector.refresh(&tokens).await.expect(200);
    scene.node.operator.post(&format!("/owner/keys/{}/revoke", text(&key["id"])), json!({})).await;
    assert!(!works(&scene.connector.with(&tokens)).await);
    fails(scene.connector.refresh(&tokens).await, 400, "invalid_grant");
}

#[tokio::test]
async fn an_agent_puts_and_reads_files_with_its_token() {
    let scene = Scene::new().await;
    let agent = scene.connector.with(&scene.connect().await);
    let file = agent.put("/files/lease.txt", "A lease").await.expect(200);
    let job = agent.order(with(order(), json!({"document": file}))).await;
    assert_eq!(agent.get(path_of(&file["url"])).await.text(), "A lease");
    assert_eq!(agent.get(&format!("/jobs/{job}/files/lease.txt")).await.text(), "A lease");
}

#[tokio::test]
async fn a_code_takes_its_own_client_verifier_address_and_resource_and_works_once() {
    let scene = Scene::new().await;
    let (connector, code) = (&scene.connector, scene.connector.code(&scene.person, 5).await);
    let other = Connector::register(&scene.node.anonymous, json!({})).await;
    let wrong = [
        (json!({"code_verifier": VERIFIER.replace('d', "e")}), "invalid_grant"),
        (json!({"code_verifier": null}), "invalid_request"),
        (json!({"client_id": other.registration["client_id"]}), "invalid_grant"),
        (json!({"redirect_uri": "https://agent.example/other"}), "invalid_grant"),
        (json!({"resource": "https://other.example/mcp"}), "invalid_target"),
        (json!({"code": code[..code.len() - 2]}), "invalid_grant"),
        (json!({"grant_type": "client_credentials"}), "unsupported_grant_type"),
    ];
    let head = scene.node.head_seq().await;
    for (changes, error) in wrong.clone() {
        fails(connector.redeem(&code, changes).await, 400, error);
    }
    assert_eq!(scene.node.head_seq().await, head);

    let answer = connector.redeem(&code, json!({"resource": format!("{HOME}/mcp")})).await;
    assert_eq!(answer.header("cache-control"), Some("no-store"));
    let agent = connector.with(&answer.expect(200));
    for (changes, error) in wrong {
        fails(connector.redeem(&code, changes).await, 400, error);
    }
    assert!(works(&agent).await);
    fails(connector.redeem(&code, json!({})).await, 400, "invalid_grant");
    assert!(!works(&agent).await);
}

#[tokio::test]
async fn refreshes_at_once_on_two_nodes_all_work_and_an_older_token_revokes_the_grant() {
    let scene = Scene::new().await;
    let other = scene.node.setup.serve().await;
    let connectors = [scene.connector.clone(), scene.connector.at(&other.url)];
    let (first, head) = (scene.connect().await, scene.node.head_seq().await);
    let answers = join_all(connectors.iter().cycle().take(8).map(|it| it.refresh(&first))).await;
    for (answer, connector) in answers.iter().zip(connectors.iter().rev().cycle()) {
        assert!(works(&connector.with(&answer.expect(200))).await);
    }
    assert_eq!(scene.node.head_seq().await, head + 1);

    let stranger = Connector::register(&scene.node.anonymous, json!({})).await;
    fails(stranger.refresh(&answers[0].json).await, 400, "invalid_grant");
    let third = connectors[1].refresh(&answers[0].json).await.expect(200);
    assert!(fails(connectors[0].refresh(&first).await, 400, "invalid_grant").contains("revoked"));
    assert!(!works(&connectors[1].with(&third)).await);
    fails(connectors[1].refresh(&third).await, 400, "invalid_grant");
}

#[tokio::test]
async fn a_client_gives_up_its_grant_with_either_token() {
    let scene = Scene::new().await;
    let stranger = Connector::register(&scene.node.anonymous, json!({})).await;
    for kind in ["access_token", "refresh_token"] {
        let tokens = scene.connect().await;
        let refresh_token = json!({"token": tokens["refresh_token"]});
        fails(stranger.send("/oauth/revoke", refresh_token).await, 400, "invalid_grant");
        assert!(works(&scene.connector.with(&tokens)).await);
        for token in [&tokens[kind], &tokens[kind], &json!("unknown")] {
            scene.connector.send("/oauth/revoke", json!({"token": token})).await.expect(200);
        }
        assert!(scene.keys().await[0]["revoked_at"].is_string());
        assert!(!works(&scene.connector.with(&tokens)).await);
        fails(scene.connector.refresh(&tokens).await, 400, "invalid_grant");
    }
}

#[tokio::test]
async fn a_grant_in_use_survives_a_rebuild_a_new_secret_and_a_new_address() {
    const NEW: &str = "a new secret, long enough to be one too";
    let mut scene = Scene::new().await;
    let first = scene.connect().await;
    let second = scene.connector.refresh(&first).await.expect(200);
    scene.node.setup.run(&["rebuild"]).await.succeeded();
    let mut restart_with = async |variables: &[(&str, &str)]| {
        let node = &mut scene.node;
        node.setup = variables.iter().fold(node.setup.clone(), |it, (name, to)| it.env(name, to));
        node.restart().await;
        scene.connector.at(&node.url)
    };

    let during =
        restart_with(&[("JOBLEDGER_SECRET", NEW), ("JOBLEDGER_OLD_SECRETS", SECRET)]).await;
    assert!(works(&during.with(&second)).await);
    let third = during.refresh(&second).await.expect(200);

    // All that a dump has is still there, but for the secret that these were sealed with.
    let after = restart_with(&[("JOBLEDGER_OLD_SECRETS", "")]).await;
    assert!(!works(&after.with(&second)).await);
    fails(after.refresh(&second).await, 400, "invalid_grant");
    assert!(works(&after.with(&third)).await);

    let moved = restart_with(&[("JOBLEDGER_PUBLIC_URL", "https://new.example.com")]).await;
    assert!(!works(&moved.with(&third)).await);
    assert!(works(&moved.with(&moved.refresh(&third).await.expect(200))).await);
}

#[tokio::test]
async fn a_code_runs_out_and_so_does_an_access_token_with_its_stream() {
    let url = new_database().await;
    fake_the_clock(&url).await;
    let scene = Scene::on(Setup::new().env("JOBLEDGER_DATABASE_URL", &url)).await;
    let (connector, tokens) = (&scene.connector, scene.connect().await);
    let (agent, code) = (connector.with(&tokens), connector.code(&scene.person, 5).await);
    let stream = agent.request(Method::GET, "/events/stream").send().await.unwrap();
    assert_eq!(stream.status(), 200);
    // The ledger believes no step of over five minutes.
    let mut minutes = 0;
    let mut pass = async |steps| {
        for _ in 0..steps {
            minutes += 4;
            set_clock(&url, &format!("{minutes} minutes")).await;
            scene.node.new_key(json!({"role": "worker"})).await;
        }
    };

    pass(2).await;
    let late = connector.redeem(&code, json!({})).await;
    assert!(fails(late, 400, "invalid_grant").contains("expired"));
    assert!(works(&agent).await);
    pass(14).await;
    assert!(!works(&agent).await);
    let tokens = connector.refresh(&tokens).await.expect(200);
    let job = connector.with(&tokens).order(order()).await;
    assert!(!stream.text().await.unwrap().contains(&job));
}
