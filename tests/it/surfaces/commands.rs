//! `jobledger <nouns> <verb>`.

use std::fs;

use serde_json::{Value, json};

use super::{json as cli, run};
use crate::support::{Setup, assert_has, text};

const ORDER: &str = "jobs order translation --document lease.pdf --to fr-CA";

#[tokio::test]
async fn a_local_file_is_priced_ordered_and_accepted() {
    let node = Setup::new().start().await;
    let buyer = async |line: &str| run(&node.setup, &node.buyer, line).await.succeeded();
    fs::write(node.setup.dir().join("lease.pdf"), b"%PDF \xff").unwrap();

    let offer = buyer(ORDER).await;
    assert!(
        offer.starts_with("OFFER · $49 per job, within 48 hours, charged on delivery.\n  terms ")
    );
    let ordered = buyer(offer.split_once("  next  jobledger ").unwrap().1).await;
    let (id, rest) = ordered.lines().next().unwrap().split_once(" · ").unwrap();
    assert_eq!(rest, "working · $49.00 held");

    let job = cli(&node.setup, &node.buyer, &format!("jobs get {id} --wait 50")).await;
    assert_has(&job, json!({"status": "delivered", "input": {"document": {"name": "lease.pdf"}}}));
    let file = text(&job["input"]["document"]["url"]).rsplit('/').next().unwrap();
    assert_eq!(node.buyer.get(&format!("/files/{file}")).await.bytes, b"%PDF \xff"[..]);
    let accepted = buyer(&format!("jobs accept {id}")).await;
    assert!(accepted.starts_with(&format!("{id} · accepted · $49.00 charged\n")), "{accepted}");
    assert_eq!(buyer("jobs list").await, format!("{id} · accepted · $49.00 charged\n"));
}

#[tokio::test]
async fn an_order_with_a_key_and_a_local_file_can_be_run_again() {
    let node = Setup::new().no_simulate().start().await;
    let (lease, line) =
        (node.setup.dir().join("lease.pdf"), format!("{ORDER} --max-usd 49 --key é"));
    fs::write(&lease, "one").unwrap();
    let first = cli(&node.setup, &node.buyer, &line).await;
    assert_eq!(cli(&node.setup, &node.buyer, &line).await, first);
    fs::write(&lease, "two").unwrap();
    assert!(run(&node.setup, &node.buyer, &line).await.failed().starts_with("key_reused: "));

    let stored =
        cli(&node.setup, &node.buyer, &format!("jobs files put {} lease.pdf", text(&first["id"])))
            .await;
    let read = run(&node.setup, &node.buyer, &format!("files get {}", text(&stored["id"]))).await;
    assert_eq!(read.succeeded(), "two");
}

#[tokio::test]
async fn each_type_of_field_is_a_flag() {
    let service = "name = 'All'\nprice = 0.07\n[input]\n\
        code = { type = 'text', description = 'As on the label.' }\njson = 'text'\nlevel = 'number'\n\
        due_date = 'date'\nrush = 'boolean'\nsworn = 'boolean'\nsigner = 'person'\nscan = 'file'\n\
        tone = { type = 'enum', values = ['plain', 'formal'] }\n\
        notes = { type = 'list', of = 'text' }\nsizes = { type = 'list', of = 'integer' }";
    let node = Setup::new().no_simulate().service("all", service).start().await;
    fs::write(node.setup.dir().join("m.json"), "\u{feff}{\r\n\"n\": 1}").unwrap();
    let line = "jobs order all --code 007 --input-json null --level -1.10 --due_date 2026-01-02 --rush \
        --sworn false --signer 'Sam Example <sam@example.com>' --tone formal --notes 'a, b' --notes c \
        --scan 'https://example.com/a%20b.pdf?x=1' --sizes '[1,2]' --sizes 3 --max-usd 0.07 \
        --metadata a=b=c --metadata @m.json --policy accept=auto";
    let job = cli(&node.setup, &node.buyer, line).await;
    let input = r#"{"code": "007", "json": "null", "level": -1.10, "due_date": "2026-01-02",
        "rush": true, "sworn": false, "signer": {"name": "Sam Example", "email": "sam@example.com"},
        "scan": {"url": "https://example.com/a%20b.pdf?x=1", "name": "a b.pdf"}, "tone": "formal",
        "notes": ["a, b", "c"], "sizes": [1, 2, 3]}"#;
    assert_eq!(job["input"], input.parse::<Value>().unwrap());
    assert_has(&job, json!({"metadata": {"a": "b=c", "n": 1}, "policy": {"accept": "auto"}}));

    let offer =
        run(&node.setup, &node.buyer, &line.replace("--max-usd 0.07", "")).await.succeeded();
    let pasted = offer.split_once("  next  jobledger ").unwrap().1.trim();
    assert_eq!(cli(&node.setup, &node.buyer, pasted).await["input"], job["input"]);

    let help = run(&node.setup, &node.buyer, "jobs order all --help").await.succeeded();
    for said in ["--due-date", "As on the label. [required]", "plain, formal", "--max-usd"] {
        assert!(help.contains(said), "{help}");
    }
}

#[tokio::test]
async fn a_refusal_exits_with_1_and_misuse_with_2() {
    let node = Setup::new().no_simulate().start().await;
    let head = node.head_seq().await;
    for (line, code, said) in [
        (
            "jobs order translation --to fr-CA",
            1,
            "input_invalid: order_translation needs document.",
        ),
        (
            "jobs order translation --to fr-CA",
            1,
            "next  jobledger jobs order translation --to fr-CA --document DOCUMENT",
        ),
        ("jobs order translaton --to fr-CA", 1, "Did you mean translation?"),
        ("jobs order translation --to de --services-version 2020-01-01", 1, "version_unknown"),
        ("jobs list --status nearly", 1, "input_invalid"),
        ("jobs send_back job_1 --note x", 1, "not_found"),
        ("keys list", 1, "not_allowed"),
        ("jobs order translation --too fr-CA", 2, "'--to'"),
        ("jobs order translation --max-usd $49", 2, "with no $"),
        (ORDER, 2, "no such file"),
        ("jobs order --to de", 2, "<SERVICE>"),
        ("jobs accept", 2, "<ID>"),
        ("jobs", 2, "send-back"),
        ("work -- cat", 2, "--service"),
        ("--server http://localhost bootstrap", 2, "--server"),
    ] {
        let ran = run(&node.setup, &node.buyer, line).await;
        assert!(ran.status.code() == Some(code) && ran.stderr.contains(said), "{line}: {ran:?}");
        assert_eq!(ran.stdout, "");
    }
    assert_eq!(node.head_seq().await, head);
}

#[tokio::test]
async fn flags_outrank_variables_and_any_object_is_shown_whole() {
    let node = Setup::new().no_simulate().start().await;
    let target = format!("--server {} --api-key={}", node.url, node.operator.key.as_ref().unwrap());
    let elsewhere = node.buyer.at(&format!("{}/elsewhere", node.url));
    let line = format!("{target} keys create --role worker --idempotency-key once");
    let printed = run(&node.setup, &elsewhere, &line).await.succeeded();
    assert!(
        printed.lines().any(|it| it.starts_with("secret ") && it.contains(" wk_")),
        "{printed}"
    );
    assert_eq!(run(&node.setup, &elsewhere, &line).await.succeeded(), printed);

    let job = node.buyer.order(crate::support::order()).await;
    node.operator.post(&format!("/jobs/{job}/messages"), json!({"text": "\u{1b}[2J\u{9b}"})).await;
    let thread = run(&node.setup, &node.buyer, &format!("jobs thread {job}")).await.succeeded();
    assert!(thread.contains(r"\u001b[2J\u009b"), "{thread}");
}

#[tokio::test]
async fn a_buyer_is_told_to_hand_on_the_link_and_the_party_acts_with_it() {
    let node = Setup::new().start().await;
    let order = crate::support::with(
        crate::support::order(),
        json!({"service": "filed-translation", "max_usd": 89}),
    );
    let job = node.buyer.order(order).await;
    let next = &node.buyer.job(&job).await["next"];
    let (link, ask) = (text(&next["url"]), text(&next["arguments"]["ask"]));
    assert_eq!(
        run(&node.setup, &node.buyer, &format!("jobs get {job}")).await.succeeded(),
        format!(
            "{job} · waiting · on party · $89.00 held\n  next  hand {link} to the person it asks\n  \
             next  jobledger jobs get {job} --wait 50 --after-version 3\n  \
             next  jobledger jobs cancel {job}\n"
        )
    );
    let refused = run(&node.setup, &node.buyer, &format!("jobs accept {job}")).await.failed();
    assert!(
        refused.contains(link) && refused.ends_with("/docs/errors/needs_the_party\n"),
        "{refused}"
    );
    let answer = format!("asks complete {ask} --answers terms=None --link {link}");
    assert_eq!(cli(&node.setup, &node.buyer, &answer).await["status"], "completed");
}

#[tokio::test]
async fn every_row_has_help_and_completions() {
    let setup = Setup::without_database();
    let rows: Value = setup.run(&["operations", "--json"]).await.succeeded().parse().unwrap();
    let script = setup.run(&["completions", "fish"]).await.succeeded();
    for row in rows.as_array().unwrap() {
        let words: Vec<_> = text(&row["command"]).split(' ').chain(["--help"]).collect();
        let help = setup.run(&words).await.succeeded();
        assert!(
            help.contains(&format!("{} {}", text(&row["method"]), text(&row["path"]))),
            "{help}"
        );
        assert!(script.contains(&format!("-a \"{}\"", words[1])), "{words:?}");
    }
    assert!(setup.run(&["completions", "bash"]).await.succeeded().contains("--document"));
    assert!(setup.run(&["events", "--help"]).await.succeeded().contains("tail"));
}
