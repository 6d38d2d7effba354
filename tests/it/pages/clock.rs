//! The page where a clock's owner acts.

use super::*;

const LABEL: &str = "Answer the office";

/// A node with one clock, which is for `owner`, and the paths of that clock and of its page.
async fn docketed(owner: &str) -> (Node, String, String) {
    let service = format!(
        "name = 'S'\nprice = 49\nsubject = {{ kind = 'trademark', key = 'serial' }}
         steps = [{{ id = 'reply', do = 'clock', label = '{LABEL}', due = '90d', \
             choices = ['respond', 'abandon'], owner = '{owner}' }}, {{ id = 'work', do = 'work' }}]
         [input]\nserial = 'text'"
    );
    let node = Setup::new().service("s", &service).start().await;
    node.buyer.order(json!({"service": "s", "serial": SCRIPT, "max_usd": 49})).await;
    let clock = node.buyer.list("/clocks").await.remove(0);
    (node, format!("/clocks/{}", text(&clock["id"])), path_of(&clock["url"]).to_owned())
}

#[tokio::test]
async fn a_buyer_acts_with_their_key_and_nobody_else_sees_or_acts() {
    let (node, clock, page) = docketed("buyer").await;
    let (visitor, (_, stranger)) = (browser(&node), node.new_buyer(json!({})).await);
    let satisfy_as =
        async |key: &str| submit(&visitor, &page, &[("key", key), ("act", "satisfy")]).await;
    for (locked, status) in [
        (visitor.get(&page).await, 200),
        (satisfy_as("sk_test_0").await, 401),
        (satisfy_as(stranger.key.as_deref().unwrap()).await, 404),
    ] {
        shows(&locked, status, &["type=\"password\""]);
        assert!(!locked.text().contains(LABEL));
    }
    let ended = submit(&visitor, &page, &[("act", "satisfy"), ("note", "Filed")]).await;
    shows(&ended, 401, &["session has ended", "value=\"Filed\""]);
    let refused = satisfy_as(node.operator.key.as_deref().unwrap()).await;
    shows(&refused, 403, &["for the buyer to act on"]);

    let key = ("key", node.buyer.key.as_deref().unwrap());
    shows(&submit(&visitor, &page, &[key]).await, 200, &[LABEL, "Record this choice"]);
    let unchosen = submit(&visitor, &page, &[key, ("act", "choose"), ("note", "On it")]).await;
    shows(&unchosen, 400, &["This is needed.", "On it"]);
    let met = submit(&visitor, &page, &[key, ("act", "satisfy"), ("choice", "respond")]).await;
    shows(&met, 400, &["does not record this", "checked", "None of these"]);
    let seen = submit(&visitor, &page, &[key, ("act", "ack"), ("note", "On it")]).await;
    shows(&seen, 400, &["does not record this", "On it"]);
    assert_eq!(node.buyer.get(&clock).await.json["status"], "running");
    shows(&submit(&visitor, &page, &[key, ("act", "ack")]).await, 200, &["has been acknowledged"]);
    let choice = [key, ("act", "choose"), ("choice", "respond"), ("note", SCRIPT)];
    shows(&submit(&visitor, &page, &choice).await, 200, &["Chosen: Respond"]);
    assert_has(&node.buyer.get(&clock).await.json, json!({"status": "chosen", "note": SCRIPT}));
}

#[tokio::test]
async fn a_member_acts_in_their_session() {
    let (node, clock, page) = docketed("member").await;
    let (_, member) = node.new_member(json!({})).await;
    for other in [&node.sign_in_owner().await, &node.buyer] {
        shows(&submit(other, &page, &[("act", "satisfy")]).await, 403, &["for a member of"]);
    }
    shows(&member.get(&page).await, 200, &[LABEL, "It has been met"]);
    assert_eq!(node.buyer.get(&clock).await.json["status"], "running");
    shows(&submit(&member, &page, &[("act", "satisfy")]).await, 200, &["Satisfied"]);
    let late = submit(&member, &page, &[("act", "satisfy"), ("note", "Filed today")]).await;
    shows(&late, 200, &["was not recorded", "Filed today"]);
    shows(&submit(&member, &page, &[("act", "ack")]).await, 409, &["does not change"]);
}
