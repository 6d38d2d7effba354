//! After a restore from a backup, nobody skips an event in silence.

use super::*;
use crate::support::{
    Answer, Backup, Receiver, assert_has, database_url, items, path_of, text, types,
};

/// A ledger that lost six events to a restore.
struct Restored {
    node: Node,
    intact_through: u64,
    /// The last seq of the history that was lost.
    lost_through: u64,
}

impl Restored {
    /// With `is_stopped`, no node sees both histories.
    async fn from(mut node: Node, is_stopped: bool) -> Self {
        let intact_through = node.head_seq().await;
        let backup = Backup::of(database_url(), &node.setup.schema).await;
        order_and_cancel(&node.buyer).await;
        order_and_cancel(&node.buyer).await;
        let lost_through = node.head_seq().await;
        if is_stopped {
            node.kill();
        }
        backup.restore(database_url()).await;
        if is_stopped {
            node.restart().await;
        }
        let (sql, announced) =
            (node.setup.sql().await, "select from events where type = 'log.restored'");
        eventually("log.restored", async || sql.query_opt(announced, &[]).await.unwrap()).await;
        let is_ready = async || (node.anonymous.get("/readyz").await.status == 200).then_some(());
        eventually("the node to serve", is_ready).await;
        Self { node, intact_through, lost_through }
    }

    async fn grow_past_what_was_lost(&self) {
        for _ in 0..3 {
            order_and_cancel(&self.node.buyer).await;
        }
    }

    /// The stale reader's tries, by page and by stream.
    async fn assert_refuses(&self, client: &Client) -> Value {
        let after = self.lost_through.to_string();
        let stream = client.with_header("last-event-id", &after).get("/events/stream").await;
        let page = client.get(&format!("/events?after={after}")).await;
        for refusal in [&stream, &page] {
            let next = json!({"do": "event.list", "arguments": {"after": self.intact_through}});
            assert_has(&refusal.refused(409, "log_diverged")["next"], next);
        }
        page.json["next"].clone()
    }
}

async fn read_after(client: &Client, after: &Value) -> Answer {
    client.get(&format!("/events?after={after}")).await
}

#[tokio::test]
async fn a_cursor_past_the_head_is_refused() {
    let node = quiet_node().await;
    let head = node.head_seq().await;
    node.buyer.get(&format!("/events?after={head}")).await.expect(200);
    for path in ["/events", "/events/stream"] {
        let refused = node.buyer.get(&format!("{path}?after={}", head + 1)).await;
        assert_eq!(refused.refused(409, "log_diverged")["next"]["arguments"]["after"], 0);
    }
    node.buyer.get(&format!("/events?after={}&seek=true", head + 1)).await.expect(200);
}

#[tokio::test]
async fn a_lost_cursor_is_refused_however_far_the_log_has_grown_until_next_is_read() {
    for is_stopped in [true, false] {
        let restored = Restored::from(quiet_node().await, is_stopped).await;
        let Restored { node, intact_through, lost_through } = &restored;
        restored.assert_refuses(&node.buyer).await;
        // The same key's other calls, and other keys' reading, change nothing.
        node.buyer.get("/jobs").await.expect(200);
        restored.grow_past_what_was_lost().await;
        node.buyer.get("/jobs").await.expect(200);
        node.buyer.get("/events?seek=true&limit=100").await.expect(200);
        assert!(seq(node.operator.events().await.last().unwrap()) > *lost_through);
        restored.assert_refuses(&node.buyer).await;
        restored.assert_refuses(&node.new_key(json!({"role": "operator"})).await.1).await;
        let next = restored.assert_refuses(&node.buyer).await;

        let page = node.buyer.get(path_of(&next["http"])).await.expect(200);
        let first = json!({
            "type": "log.restored", "seq": intact_through + 1, "buyer": null,
            "data": {"by": "system", "intact_through": intact_through},
        });
        assert_has(&items(&page)[0], first);
        assert_eq!(items(&page).len(), 1 + 9);
        // A reader that died before it saved its place is refused again, until it is handed that seq.
        restored.assert_refuses(&node.buyer).await;
        read_after(&node.buyer, &page["next_seq"]).await.expect(200);
        let exactly =
            format!("/events?after={intact_through}&limit={}", lost_through - intact_through);
        assert_eq!(node.buyer.get(&exactly).await.expect(200)["next_seq"], *lost_through);
        read_after(&node.buyer, &json!(lost_through)).await.expect(200);
        node.setup.run(&["verify"]).await.succeeded();
    }
}

#[tokio::test]
async fn a_reader_that_lists_or_shows_an_event_is_not_refused_on_any_node() {
    let restored = Restored::from(quiet_node().await, true).await;
    restored.grow_past_what_was_lost().await;
    let (node, other) = (&restored.node, restored.node.setup.start().await);
    let new_key = async || node.new_key(json!({"role": "operator"})).await.1;
    for list in ["/jobs?limit=1", "/owner/balances", "/events?limit=1"] {
        let reader = new_key().await;
        let head_seq = reader.get(list).await.expect(200)["head_seq"].take();
        order_and_cancel(&node.buyer).await;
        let page = read_after(&reader.at(&other.url), &head_seq).await.expect(200);
        assert_eq!(items(&page).len(), 3, "{list}");
        read_after(&reader, &page["next_seq"]).await.expect(200);
        restored.assert_refuses(&reader).await;
    }

    let events = node.operator.events().await;
    let with_event = async |event: &Value| {
        let (id, after) = (text(&event["id"]), restored.lost_through);
        new_key().await.get(&format!("/events?after={after}&after_event={id}")).await
    };
    // One from before the restore says nothing of the seqs that were passed over after it.
    with_event(&events[0]).await.refused(409, "log_diverged");
    with_event(&events[restored.intact_through as usize + 1]).await.expect(200);
}

#[tokio::test]
async fn every_feed_stream_and_watch_gets_it_whatever_it_asked_for() {
    let (node, receivers) = (quiet_node().await, [Receiver::start(), Receiver::start()]);
    let job = node.buyer.order(order()).await;
    for (owner, receiver) in [&node.buyer, &node.operator].into_iter().zip(&receivers) {
        owner.watch(receiver, json!({"types": ["payment.refunded"]})).await;
    }
    let restored = Restored::from(node, true).await;
    let (node, after) = (&restored.node, restored.intact_through);
    for receiver in &receivers {
        assert_eq!(receiver.wait_for(1).await[0].event["data"]["intact_through"], after);
    }

    let (_, stranger) = node.new_buyer(json!({})).await;
    let of_job = format!("job={job}");
    for (client, filter) in [
        (&stranger, ""),
        (&node.buyer, "types=job.ended"),
        (&node.buyer, &of_job),
        (&node.operator, "types=job.ended"),
    ] {
        let query = format!("after={after}&{filter}");
        let event = Stream::open(client, &query).await.next().await.unwrap();
        // The stream alone has made this key's later cursors good.
        read_after(client, &event["seq"]).await.expect(200);
        let page = client.get(&format!("/events?{query}")).await.expect(200);
        assert_eq!(types(items(&page)), ["log.restored"], "{filter}");
        assert_eq!(client.get(&format!("/events/{}", text(&event["id"]))).await.expect(200), event);
    }
    let made_up = node.buyer.post("/events/synthetic", json!({"type": "log.restored"})).await;
    made_up.refused(400, "input_invalid");
}

#[tokio::test]
async fn a_refused_cursor_stays_refused_when_a_list_comes_to_show_the_same_seq() {
    let restored = Restored::from(quiet_node().await, true).await;
    let buyer = &restored.node.buyer;
    while buyer.get("/jobs").await.json["head_seq"] != restored.lost_through {
        restored.assert_refuses(buyer).await;
        buyer.order(order()).await;
    }
    restored.assert_refuses(buyer).await;
}

#[tokio::test]
async fn a_list_does_not_vouch_for_the_lost_cursor_of_a_key_that_was_following() {
    let node = quiet_node().await;
    let by_page = node.buyer.clone();
    let by_stream = node.new_key(json!({"role": "operator"})).await.1;
    by_page.get("/events").await.expect(200);
    Stream::open(&by_stream, "after=0").await.next().await.unwrap();
    let restored = Restored::from(node, true).await;
    let node = &restored.node;
    while node.head_seq().await != restored.lost_through {
        node.buyer.order(order()).await;
    }
    let followers = [by_page, by_stream].map(|it| it.at(&node.url));
    for follower in &followers {
        assert_eq!(follower.get("/jobs").await.json["head_seq"], restored.lost_through);
        restored.assert_refuses(follower).await;
    }

    // Once it has been told, a follower may start again from a list.
    node.buyer.order(order()).await;
    for follower in &followers {
        let head_seq = follower.get("/jobs").await.json["head_seq"].take();
        read_after(follower, &head_seq).await.expect(200);
    }
}

#[tokio::test]
async fn after_an_import_any_key_may_have_been_following() {
    let node = quiet_node().await;
    let (export, setup) = (node.setup.export(&[]).await, Setup::new().no_simulate());
    setup.run(&["import", &export]).await.succeeded();
    let moved = setup.start().await;
    let buyer = node.buyer.at(&moved.url);
    let head_seq = buyer.get("/jobs").await.expect(200)["head_seq"].take();
    read_after(&buyer, &head_seq).await.refused(409, "log_diverged");
}

#[tokio::test]
async fn tail_starts_now_for_a_key_that_was_following_before_a_restore() {
    let node = quiet_node().await;
    let key = node.operator.key.clone().unwrap();
    node.operator.get("/events").await.expect(200);
    let node = Restored::from(node, true).await.node;
    let mut command = node.setup.command();
    command.args(["events", "tail", "--server", &node.url]).env("JOBLEDGER_KEY", key);
    let mut tail = Following::spawn(command);
    tail.logged("following").await;
    let job = node.buyer.order(order()).await;
    assert!(tail.line().await.contains(&job));
}

#[tokio::test]
async fn a_watch_does_not_start_from_a_lost_cursor_and_a_lost_job_is_said_to_be() {
    let restored = Restored::from(quiet_node().await, true).await;
    restored.grow_past_what_was_lost().await;
    let (buyer, receiver, after) = (&restored.node.buyer, Receiver::start(), restored.lost_through);
    let refusal = buyer.post("/watches", json!({"url": receiver.url, "after": after})).await;
    let next = refusal.refused(409, "log_diverged")["next"].take();
    buyer.post(path_of(&next["http"]), next["arguments"].clone()).await.expect(201);
    assert_eq!(receiver.wait_for(1).await[0].event["type"], "log.restored");

    let gone = format!("/events?after={after}&job=job_{}", "0".repeat(32));
    let next = buyer.get(&gone).await.refused(409, "log_diverged")["next"].take();
    assert_eq!(
        types(items(&buyer.get(path_of(&next["http"])).await.expect(200))),
        ["log.restored"]
    );
}

#[tokio::test]
async fn a_lost_event_goes_back_past_restores_that_another_reader_of_its_key_has_read() {
    let Restored { node, intact_through, lost_through } =
        Restored::from(quiet_node().await, true).await;
    node.setup.sql().await.batch_execute("delete from home").await.unwrap();
    node.buyer.order(order()).await;
    assert_eq!(types(&node.buyer.events().await), ["log.restored", "log.restored", "job.ordered"]);
    let lost = format!("/events?after_event=evt_{lost_through:012x}{}", "0".repeat(20));
    let refusal = node.buyer.get(&lost).await.refused(409, "log_diverged");
    assert_eq!(refusal["next"]["arguments"]["after"], intact_through);

    let feed = node.operator.get("/console/feed").await;
    assert!(feed.text().contains(&format!("Events through seq {intact_through} are intact")));
}

#[tokio::test]
async fn a_restart_and_a_rebuild_are_no_restore() {
    let mut node = Setup::without_database().no_simulate().start().await;
    node.buyer.order(order()).await;
    node.restart().await;
    node.setup.run(&["rebuild", "--data", node.data_dir.to_str().unwrap()]).await.succeeded();
    node.buyer.order(order()).await;
    assert_eq!(types(&node.buyer.events().await), ["job.ordered"; 2]);
}

#[tokio::test]
async fn tail_goes_on_from_what_is_intact() {
    let node = quiet_node().await;
    let (backup, after) =
        (Backup::of(database_url(), &node.setup.schema).await, node.head_seq().await);
    let mut command = node.setup.command();
    command.args(["events", "tail", "--after", "0", "--server", &node.url]);
    let mut tail = Following::spawn(command);
    let lost = node.buyer.order(order()).await;
    assert!(tail.line().await.contains(&lost));

    backup.restore(database_url()).await;
    assert!(tail.line().await.ends_with("log.restored"));
    tail.logged(&format!("the events after seq {after} are lost")).await;
    let job = node.buyer.order(order()).await;
    assert!(tail.line().await.contains(&job));
}
