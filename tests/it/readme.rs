//! The README's calls, pasted into a shell as they stand.

use std::{fs, net::TcpListener, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Setup, assert_has, eventually, example, items};

/// Stands in for Cargo, whose lock the test run may hold, with the programs that it has built.
const PRELUDE: &str = r#"
set -euo pipefail
trap 'kill $(jobs -p)' EXIT
cargo() {
    case "$*" in
        "run -q --example receiver -- "*) exec "$RECEIVER" "${@:6}" >"$RECEIVED" ;;
        "run -q -- "*) "$JOBLEDGER" "${@:4}" >&2 ;;
        *) return 1 ;;
    esac
}
curl() { command curl --noproxy '*' "$@"; echo; }
"#;

fn walkthrough() -> String {
    let readme = include_str!("../../README.md");
    let section = readme.split("\n## ").find(|it| it.starts_with("Buy a translation")).unwrap();
    section.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

#[tokio::test]
async fn the_walkthrough_buys_a_translation_and_receives_its_events() {
    let setup = Setup::new();
    let node = setup.start().await;
    let receiver_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let calls = walkthrough()
        .replace("localhost:8787", node.url.trim_start_matches("http://"))
        .replace("127.0.0.1:8788", &receiver_address.to_string());
    let [printed, received] = ["printed", "received"].map(|name| setup.dir().join(name));

    // The shell keeps the receiver running until its input closes.
    let jobledger = setup.command();
    let mut shell = tokio::process::Command::new("bash")
        .args(["-c", &format!("{PRELUDE}{calls}echo '\"done\"'; cat")])
        .envs(jobledger.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env("JOBLEDGER", jobledger.get_program())
        .env("RECEIVER", example("receiver"))
        .env("RECEIVED", &received)
        .stdin(Stdio::piped())
        .stdout(fs::File::create(&printed).unwrap())
        .spawn()
        .unwrap();
    let printed = eventually("the calls to end", async || {
        let text = fs::read_to_string(&printed).unwrap();
        assert!(shell.try_wait().unwrap().is_none(), "a call failed after:\n{text}");
        text.ends_with("\"done\"\n").then_some(text)
    });
    let answers: Vec<Value> = printed.await.lines().map(|it| it.parse().unwrap()).collect();
    let [offer, ordered, delivered, accepted, first_page, second_page, balance, _] = &answers[..]
    else {
        panic!("unexpected answers: {answers:#?}")
    };

    assert_has(offer, json!({"type": "OFFER", "price": {"usd": 49}}));
    assert_has(ordered, json!({"status": "working", "payment": {"held_usd": 49}}));
    assert_has(delivered, json!({"status": "delivered", "payment": {"charged_usd": 49}}));
    assert_has(accepted, json!({"status": "accepted", "id": ordered["id"]}));
    assert_has(balance, json!({"cents": -4900, "held_cents": 0}));

    assert_eq!(first_page["has_more"], true);
    let events = items(first_page).iter().chain(items(second_page));
    let of_the_job = events.filter(|event| event["job"] == ordered["id"]);
    let line = |event: &Value| format!("verified: seq {} {}", event["seq"], event["type"]);
    let expected: Vec<_> = of_the_job.map(|event| line(event).replace('"', "")).collect();
    assert_eq!(expected.len(), 4);
    let verified = eventually("the receiver to verify each event", async || {
        let text = fs::read_to_string(&received).ok()?;
        text.contains("job.accepted\n").then_some(text)
    });
    let verified = verified.await;
    assert_eq!(verified.lines().filter(|it| !it.contains("watch.")).collect::<Vec<_>>(), expected);

    drop(shell.stdin.take());
    shell.wait().await.unwrap();
}
