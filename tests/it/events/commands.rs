//! `jobledger events tail` and `jobledger listen`.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use jobledger::database::default_data_dir;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, copy},
    net::{TcpListener, TcpStream},
};

use super::{Following, order_and_cancel, quiet_node, seq};
use crate::support::{Client, Node, Receiver, Setup, order, text};

/// Runs a command with `client`'s server and key in its variables.
fn run_as(node: &Node, client: &Client, args: &[&str]) -> Following {
    let mut command = node.setup.command();
    command.env("JOBLEDGER_URL", &client.url).env("JOBLEDGER_KEY", client.key.as_ref().unwrap());
    command.args(args);
    Following::spawn(command)
}

/// An address in front of a node that can be replaced. It cuts each answer off in mid-frame.
struct Front {
    url: String,
    behind: Arc<Mutex<String>>,
}

impl Front {
    /// The headers, two events or so, and part of another.
    const ANSWER_BYTES_MAX: u64 = 2_500;

    async fn before(node: &Node) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let behind = Arc::new(Mutex::new(node.url.clone()));
        let front = Self { url, behind: behind.clone() };
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let address = behind.lock().unwrap().replace("http://", "");
                let Ok(mut server) = TcpStream::connect(address).await else { continue };
                tokio::spawn(async move {
                    let (mut asks, mut to_client) = client.split();
                    let (answers, mut to_server) = server.split();
                    let mut answers = answers.take(Self::ANSWER_BYTES_MAX);
                    tokio::select! {
                        _ = copy(&mut asks, &mut to_server) => {}
                        _ = copy(&mut answers, &mut to_client) => {}
                    }
                });
            }
        });
        front
    }

    /// Kills `old`, once no new connection can reach the port that it frees.
    fn replace(&self, old: &mut Node, new: &Node) {
        self.behind.lock().unwrap().clone_from(&new.url);
        old.kill();
    }
}

#[tokio::test]
async fn tail_starts_now_unless_told_where_and_prints_only_what_was_asked_for() {
    let node = quiet_node().await;
    let earlier = order_and_cancel(&node.buyer).await;
    let mut now = run_as(&node, &node.buyer, &["events", "tail"]);
    let args = ["events", "tail", "--after", "0", "--types", "payment.*,job.ended", "job.canceled"];
    let mut filtered = run_as(&node, &node.buyer, &args);
    let mut of_job = run_as(&node, &node.buyer, &["events", "tail", "--job", &earlier]);
    now.logged("following").await;
    of_job.logged("following").await;
    order_and_cancel(&node.buyer).await;
    node.buyer.act(&earlier, "messages", json!({"text": "Hello"})).await;

    let line = |event: &Value| {
        let [created, kind, job] = ["created", "type", "job"].map(|name| text(&event[name]));
        format!("{} · {created} · {kind} · {job}", event["seq"])
    };
    let events = node.buyer.events().await;
    for (tail, expected) in
        [(&mut now, &[3, 4, 5, 6][..]), (&mut filtered, &[1, 2, 4, 5]), (&mut of_job, &[6])]
    {
        for &index in expected {
            assert_eq!(tail.line().await, line(&events[index]));
        }
    }
}

#[tokio::test]
async fn both_resume_exactly_through_cut_connections_and_a_killed_server() {
    let setup = Setup::new().no_simulate();
    let (mut first, second) = (setup.start().await, setup.start().await);
    let (front, receiver) = (Front::before(&first).await, Receiver::start());
    let client = first.buyer.at(&front.url);
    let mut tail = run_as(&first, &client, &["events", "tail", "--json", "--after", "0"]);
    let mut listen = run_as(&first, &client, &["listen", "--forward-to", &receiver.url]);
    let secret = listen.line().await.rsplit(' ').next().unwrap().to_owned();
    tail.logged("following").await;

    for round in 0..6 {
        order_and_cancel(&second.buyer).await;
        if round == 2 {
            receiver.wait_for(9).await;
            front.replace(&mut first, &second);
        }
    }
    let events = second.buyer.events().await;
    for (event, request) in events.iter().zip(receiver.wait_for(events.len()).await) {
        assert_eq!(tail.line().await.as_bytes(), request.body);
        assert_eq!(request.event, *event);
        assert!(request.is_signed_by(&secret));
        assert_eq!(request.headers["webhook-id"], event["id"]);
    }
    assert!(tail.log().contains("reconnecting") && listen.log().contains("reconnecting"));
}

#[tokio::test]
async fn listen_waits_for_a_receiver_that_is_down_but_not_for_one_that_fails() {
    const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSwMfKQ9r8GKYqr";
    let node = Setup::new().no_simulate().env("JOBLEDGER_LISTEN_SECRET", SECRET).start().await;
    let mut receiver = Receiver::closed();
    receiver.answer(|request| if request.event["type"] == "job.canceled" { 500 } else { 204 });
    let mut listen = run_as(&node, &node.buyer, &["listen", "--forward-to", &receiver.url]);
    assert!(listen.line().await.ends_with(SECRET));
    order_and_cancel(&node.buyer).await;
    listen.logged("no answer from").await;

    receiver.open();
    for status in ["· 204 in", "· 500 in", "· 204 in"] {
        assert!(listen.line().await.contains(status));
    }
    assert_eq!(receiver.seqs(), node.buyer.events().await.iter().map(seq).collect::<Vec<_>>());
    assert!(receiver.requests().iter().all(|request| request.is_signed_by(SECRET)));

    node.buyer.post("/events/synthetic", json!({"type": "job.ordered"})).await.expect(201);
    let requests = receiver.wait_for(4).await;
    let marks = requests.iter().map(|request| request.headers.contains_key("services-synthetic"));
    assert_eq!(marks.collect::<Vec<_>>(), [false, false, false, true]);
}

#[tokio::test]
async fn tail_stops_when_its_key_is_revoked_or_the_log_is_another() {
    let (mut node, other) = tokio::join!(quiet_node(), quiet_node());
    let (id, client) = node.new_key(json!({"role": "operator"})).await;
    let mut tail = run_as(&node, &client, &["events", "tail"]);
    tail.logged("following").await;
    node.operator.post(&format!("/owner/keys/{id}/revoke"), json!({})).await.expect(200);
    assert_eq!(tail.exit_code().await, Some(1));
    assert!(tail.log().contains("key_invalid"), "{}", tail.log());

    let front = Front::before(&node).await;
    let mut command = node.setup.command();
    command.args(["events", "tail", "--after", "0", "--server", &front.url]);
    let mut tail = Following::spawn(command);
    node.buyer.order(order()).await;
    tail.line().await;
    front.replace(&mut node, &other);
    assert_eq!(tail.exit_code().await, Some(1));
    assert!(tail.log().contains("log_diverged"), "{}", tail.log());
}

#[tokio::test]
async fn flags_win_over_variables_which_win_over_the_local_dev() {
    let (local, named) = tokio::join!(quiet_node(), quiet_node());
    let jobs = [local.buyer.order(order()).await, named.buyer.order(order()).await];
    // What `dev` leaves behind for a brand of this name, which is the current folder's.
    let brand = local.setup.schema.replace('_', "-");
    let folder =
        Setup::new().service("note", "name = \"Note\"\nprice = 1\n[input]\ntext = \"text\"\n");
    folder.write_brand_file("brand.toml", format!("name = \"{brand}\"\nversion = \"2026-10-25\""));
    let data_dir = default_data_dir(&brand);
    fs::create_dir_all(&data_dir).unwrap();
    fs::copy(local.data_dir.join("credentials.json"), data_dir.join("credentials.json")).unwrap();

    let key = named.operator.key.as_deref().unwrap();
    let first_line = async |url: &str, key: &str, flags: &[&str]| {
        let mut command = folder.command();
        command.current_dir(folder.brand_dir()).env("JOBLEDGER_URL", url).env("JOBLEDGER_KEY", key);
        command.args(["events", "tail", "--after", "0"]).args(flags);
        Following::spawn(command).line().await
    };
    let of_the_local_dev = first_line("", "", &[]).await;
    let keyless = first_line(&format!("{}/", named.url), "", &[]).await;
    let by_variables = first_line(&named.url, key, &[]).await;
    let by_flags =
        first_line(&local.url, "op_x", &["--server", &named.url, "--api-key", key]).await;
    fs::remove_dir_all(data_dir).unwrap();

    assert!(of_the_local_dev.ends_with(&jobs[0]), "{of_the_local_dev}");
    assert!(keyless.ends_with(&jobs[1]), "{keyless}");
    assert!(by_variables.ends_with("ledger.opened"), "{by_variables}");
    assert_eq!(by_flags, by_variables);
}

#[tokio::test]
async fn a_refusal_exits_with_1_and_misuse_with_2_and_both_say_why() {
    let (node, closed, foreign) = (quiet_node().await, Receiver::closed(), Receiver::start());
    let cases: [(&[&str], _, _); 7] = [
        (&["events", "tail", "--types", "job.cancelled"], 1, "Did you mean job.canceled?"),
        (&["events", "tail", "--api-key", "sk_test_x"], 1, "key_invalid"),
        (&["events", "tail", "--server", &closed.url], 1, "no answer from"),
        (&["events", "tail", "--after", "0", "--server", &foreign.url], 1, "is not a jobledger"),
        (&["events", "tail", "--after=-1"], 2, "--after"),
        (&["listen", "--forward-to", "webhooks"], 2, "http://"),
        (&["listen"], 2, "--forward-to"),
    ];
    for (args, code, words) in cases {
        let mut command = run_as(&node, &node.buyer, args);
        assert_eq!(command.exit_code().await, Some(code), "{}", command.log());
        assert!(command.log().contains(words), "{}", command.log());
    }
}
