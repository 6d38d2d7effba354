//! A month's reports in a remembered zone, and the reconciliation of an upload.

use super::*;

/// Its months begin at 18:15 in UTC.
const ZONE: &str = "Asia/Kathmandu";
const BOUNDARY: &str = "between-the-parts";

/// The ledger's time never goes back from its head's, so the next event is at least this late.
async fn at(node: &Node, time: &str) {
    let sql = format!("UPDATE head SET created = '{time}+05:45'");
    node.setup.sql().await.batch_execute(&sql).await.unwrap();
}

async fn pay(node: &Node, buyer: &str, fields: Value) {
    node.operator.post(&format!("/owner/buyers/{buyer}/payments"), fields).await.expect(200);
}

/// The words and figures of a page's tables, a row to a line.
fn table(page: &Answer) -> Vec<String> {
    page.expect(200);
    let row = |html: &str| {
        let cells = html.split("</tr>").next().unwrap().split('<');
        let texts = cells.filter_map(|it| Some(it.split_once('>')?.1.trim()));
        Vec::from_iter(texts.filter(|it| !it.is_empty())).join(" | ")
    };
    page.text().split("<tr").skip(1).map(row).collect()
}

#[tokio::test]
async fn a_months_reports_are_those_of_its_zone_and_its_files_are_the_operations_own() {
    let node = Setup::new().no_simulate().start().await;
    let (_, debtor) = node.new_buyer(json!({"name": "Debtor"})).await;
    let (id, saver) = node.new_buyer(json!({"name": "Saver"})).await;
    let sell = async |buyer: &Client| {
        let (job, done) = (buyer.order(order()).await, with(translated(), json!({"cost_usd": 2})));
        node.worker.work(&node.worker.claim(json!({})).await, "complete", done).await.expect(200);
        job
    };
    at(&node, "2099-01-10 12:00").await;
    sell(&debtor).await;
    at(&node, "2099-02-10 12:00").await;
    pay(&node, &id, json!({"amount_usd": 200, "fee_usd": 3.2})).await;
    let refund = format!("/owner/jobs/{}/refund", sell(&saver).await);
    node.operator.post(&refund, json!({"amount_usd": 5})).await.expect(200);
    at(&node, "2099-02-27 20:00").await;
    let open = debtor.order(order()).await;
    // Still February in UTC.
    at(&node, "2099-03-01 00:05").await;
    debtor.act(&open, "cancel", json!({})).await.expect(200);
    let behind = read(&node, "reports?month=2099-03&tz=UTC").await;
    shows(&behind, 200, &["selected>February 2099", "name=\"keep_tz\""]);
    at(&node, "2099-04-02 12:00").await;
    sell(&saver).await;

    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let chosen = auditor.get(&format!("/console/reports?month=2099-02&tz={ZONE}&keep_tz=1")).await;
    assert!(!chosen.text().contains("keep_tz=1"), "a link would choose the zone again");
    shows(&chosen, 200, &["end of 28 February 2099, in Asia/Kathmandu", ">April 2099</option>"]);
    let cookie = chosen.header("set-cookie").unwrap().split(';').next().unwrap();
    let remembering = auditor.with_header("cookie", cookie);
    let report = async |name: &str| remembering.get(&format!("/console/reports/{name}")).await;
    let trial_balance = [
        "Account | Debit | Credit",
        "Assets",
        "Cash at the processor | $196.80",
        "Owed by buyers | $98.00",
        "Liabilities",
        "Owed to suppliers | $4.00",
        "Prepaid by buyers | $156.00",
        "Held for open jobs | $49.00",
        "Revenue",
        "Revenue: translation | $93.00",
        "Expenses",
        "Cost: translation | $4.00",
        "Processor’s fees | $3.20",
        "Total | $302.00 | $302.00",
    ];
    assert_eq!(table(&report("trial-balance?month=2099-02").await), trial_balance);
    let hold = format!(
        "job_…{} | Debtor | translation | 2099-02-27 20:00 | 1 | $49.00",
        &open[open.len() - 8..]
    );
    let as_of = format!("as_of=2099-03-01&tz={ZONE}");
    let totals = format!("totals?interval=month&from=2099-02-01&periods=1&by=service&tz={ZONE}");
    for (name, route, rows) in [
        ("trial-balance", format!("balances?{as_of}"), &trial_balance[1..]),
        (
            "services",
            totals,
            &[
                "translation | $49.00 | $5.00 | $44.00 | $2.00 | $0.00 | $0.00 | $42.00",
                "No Service | $0.00 | $0.00 | $0.00 | $0.00 | $3.20 | $0.00 | −$3.20",
                "Total | $49.00 | $5.00 | $44.00 | $2.00 | $3.20 | $0.00 | $38.80",
            ],
        ),
        (
            "receivables",
            format!("receivables?{as_of}"),
            &[
                "Debtor | $49.00 | $49.00 | $0.00 | $0.00 | $98.00",
                "Total | $49.00 | $49.00 | $0.00 | $0.00 | $98.00",
            ],
        ),
        ("prepaid", format!("prepaid?{as_of}"), &["Saver | $156.00", "Total | $156.00"]),
        ("holds", format!("holds?{as_of}"), &[&hold, "Total | $49.00"]),
    ] {
        assert_eq!(table(&report(&format!("{name}?month=2099-02")).await)[1..], *rows);
        let file = report(&format!("{name}?month=2099-02&format=csv")).await;
        assert_eq!(file.text(), auditor.get(&format!("/owner/{route}&format=csv")).await.text());
        assert!(file.header("content-disposition").unwrap().contains(".csv"));
    }
    assert!(
        report("prepaid?month=2099-02&format=csv")
            .await
            .text()
            .ends_with(&format!("{id},156.00\r\n"))
    );
    shows(&report("holds?month=2099-02&tz=UTC").await, 200, &["Nothing is held"]);
    shows(&report("prepaid").await, 200, &["still open", "$107.00"]);
    shows(&report("holds?month=2099-05").await, 400, &["May 2099 has not begun"]);

    let job = format!("/console/jobs/{open}");
    shows(&remembering.get(&job).await, 200, &["2099-03-01 00:05", "Times are in Asia/Kathmandu"]);
    shows(&auditor.get(&job).await, 200, &["2099-02-28 18:20", "Times are in UTC"]);
    let linked = auditor.with_header("sec-fetch-site", "cross-site");
    for (visitor, query) in [(&linked, "tz=Asia/Tokyo&keep_tz=1"), (&auditor, "tz=Asia/Tokyo")] {
        assert_eq!(visitor.get(&format!("{job}?{query}")).await.header("set-cookie"), None);
    }
}

#[tokio::test]
async fn a_report_of_several_pages_has_the_total_of_all_on_each() {
    let node = Setup::new().no_simulate().start().await;
    for _ in 0..51 {
        for kind in ["received", "debited"] {
            let buyer = node.operator.post("/owner/buyers", json!({})).await.expect(201);
            pay(&node, text(&buyer["id"]), json!({"amount_usd": 2, "kind": kind})).await;
        }
    }
    for (name, kind, sums) in [("prepaid", "received", 1), ("receivables", "debited", 2)] {
        let first = read(&node, &format!("reports/{name}")).await;
        let latecomer = node.operator.post("/owner/buyers", json!({})).await.expect(201);
        pay(&node, text(&latecomer["id"]), json!({"amount_usd": 7, "kind": kind})).await;
        let second = read(&node, &format!("reports/{name}{}", next_page(&first))).await;
        for (rows, buyers) in [(table(&first), 50), (table(&second), 1)] {
            assert_eq!(rows.len(), 1 + buyers + sums);
            assert_eq!(rows.last().unwrap(), "Total of all pages | $102.00");
        }
    }
}

async fn upload(visitor: &Client, report: Option<&str>, fields: &[(&str, &str)]) -> Answer {
    let part = |names: String, value: &str| {
        format!("--{BOUNDARY}\r\nContent-Disposition: form-data; {names}\r\n\r\n{value}\r\n")
    };
    let file = report.map(|it| part("name=\"report\"; filename=\"a.csv\"".into(), it));
    let fields = fields.iter().map(|(name, value)| part(format!("name=\"{name}\""), value));
    let body = String::from_iter(fields.chain(file)) + &format!("--{BOUNDARY}--\r\n");
    let kind = format!("multipart/form-data; boundary={BOUNDARY}");
    visitor.with_header("content-type", &kind).post_raw("/console/reports/reconcile", body).await
}

#[tokio::test]
async fn an_upload_is_reconciled_as_the_command_does_it_and_nothing_is_written() {
    let node = Setup::new().no_simulate().start().await;
    let (buyer, _) = node.new_buyer(json!({})).await;
    at(&node, "2099-02-03 12:00").await;
    for (reference, amount, fee) in [("same", 10, 0.5), ("fee", 20, 1.0), ("lost", 30, 0.0)] {
        pay(&node, &buyer, json!({"reference": reference, "amount_usd": amount, "fee_usd": fee}))
            .await;
    }
    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let head = node.head_seq().await;
    let report =
        "Id,Sum,Cut,Day\nsame,10,0.50,03/02/2099\nfee,20,1.25,03/02/2099\n=<b>,7,0,04/02/2099\n";
    let period = [("month", "2099-02"), ("tz", ZONE)];
    let columns = [("reference", "Id"), ("amount", "Sum"), ("fee", "Cut"), ("date", "Day")];

    let unnamed = upload(&auditor, Some(report), &period).await;
    shows(&unnamed, 400, &["name its columns under Options", "Cut", "<details open"]);
    let (_, carried) = unnamed.text().split_once("name=\"carried\" value=\"").unwrap();
    let named =
        [&period[..], &columns, &[("carried", carried.split_once('"').unwrap().0)]].concat();
    let ambiguous = upload(&auditor, None, &named).await;
    shows(&ambiguous, 400, &["line 2", "choose “Day first” for", "“Month first”", "value=\"Cut\""]);
    let with = |more: &[(&'static str, &'static str)]| [&named[..], more].concat();
    let outside = upload(&auditor, None, &with(&[("dates", "month-first")])).await;
    shows(&outside, 400, &["no row is in the period. Check the month"]);

    let page = upload(&auditor, None, &with(&[("dates", "day-first")])).await;
    shows(&page, 200, &["3 unexplained", "Rows that match: 1 of 3", "&#60;b&#62;"]);
    let sums = [
        "Report, after fees | $35.25",
        "Ledger, cash received less paid | $58.50",
        "Difference | −$23.25",
        "Missing in the ledger (1) | Unexplained | $7.00",
        "Missing in the report (1) | Unexplained | −$30.00",
        "Different fee (1) | Unexplained | −$0.25",
    ];
    assert_eq!(table(&page)[..sums.len()], sums);
    let place = |button| page.text().find(button).unwrap();
    assert!(
        place("Reconcile</button>") < place("Download CSV</button>"),
        "Enter presses the first"
    );

    let afar = Setup::without_database().env("JOBLEDGER_URL", &node.url);
    let afar = afar.env("JOBLEDGER_KEY", auditor.key.as_ref().unwrap());
    std::fs::write(afar.dir().join("a.csv"), report).unwrap();
    let command = format!(
        "reconcile a.csv --json --from 2099-02-01 --to 2099-03-01 --tz {ZONE} --dates day-first \
         --columns reference=Id,amount=Sum,fee=Cut,date=Day"
    );
    let outcome: Value =
        afar.run(&Vec::from_iter(command.split(' '))).await.stdout.parse().unwrap();
    assert_eq!(outcome["difference_cents"], -2325);
    let file = upload(&auditor, None, &with(&[("dates", "day-first"), ("do", "download")])).await;
    let findings = outcome["findings"].as_array().unwrap();
    assert_eq!(file.text().lines().count(), 1 + findings.len());
    for (line, finding) in file.text().lines().skip(1).zip(findings) {
        assert!(line.contains(text(&finding["detail"])), "{line} is not {finding}");
    }
    assert!(file.text().contains(",'=<b>,"), "{}", file.text());

    let large = "a".repeat((4 << 20) + 1);
    shows(&upload(&auditor, Some(&large), &named).await, 413, &["over 4 MiB", "value=\"Cut\""]);
    shows(&upload(&auditor, None, &period).await, 400, &["Choose the processor’s report"]);
    shows(&upload(&auditor, Some("PK\x03\x04"), &period).await, 400, &["Save it as CSV"]);
    shows(&upload(&auditor, None, &[("carried", "?")]).await, 400, &["damaged"]);
    shows(&submit(&auditor, "/console/reports/reconcile", &[]).await, 400, &["no form"]);
    assert_eq!(node.head_seq().await, head);
}
