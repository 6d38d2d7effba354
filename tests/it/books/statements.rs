//! Transfers and statements.

use super::*;

impl Shop {
    /// Moves the events to 15 minutes apart, so that they span a day and more from `start`.
    async fn backdate(&self, start: &str) -> Vec<Value> {
        let sql = format!(
            r#"SET session_replication_role = replica;
               UPDATE events SET record = regexp_replace(record, '"created":"[^"]*"', to_char(
                   timestamp '{start}' + seq * interval '15 minutes',
                   '"\"created\":\""YYYY-MM-DD"T"HH24:MI:SS".000Z\""'));
               -- As a fold would have it: the buyers' ids are now later than their events.
               UPDATE balances SET is_dated = false"#
        );
        self.node.setup.sql().await.batch_execute(&sql).await.unwrap();
        self.auditor.events().await
    }
}

type Keeps<'a> = &'a dyn Fn(&Value) -> bool;

fn touches(transfer: &Value, account: &str) -> bool {
    transfer["from"] == account || transfer["to"] == account
}

#[tokio::test]
async fn statements_for_adjoining_days_join_exactly_when_the_clocks_change() {
    let shop = Shop::after_trading(3).await;
    // Each has the day before, the day of the change, and the two after, with when the middle two begin.
    for (tz, days, [begins, ends]) in [
        (
            "Europe/Berlin",
            ["2024-10-26", "2024-10-27", "2024-10-28", "2024-11-28"],
            ["2024-10-26T22:00:00.000Z", "2024-10-27T23:00:00.000Z"],
        ),
        // This day has no midnight: it begins at 01:00.
        (
            "America/Santiago",
            ["2024-09-07", "2024-09-08", "2024-09-09", "2024-10-09"],
            ["2024-09-08T04:00:00.000Z", "2024-09-09T03:00:00.000Z"],
        ),
    ] {
        let events = shop.backdate(&format!("{} 14:00", days[0])).await;
        assert!([begins, ends].iter().all(|at| events.iter().any(|it| it["created"] == *at)));
        for (account, last) in fold(&events) {
            let mut due = transfers(&events).into_iter().filter(|it| touches(it, &account));
            let mut balance = 0;
            for (place, [from, to]) in days.array_windows().enumerate() {
                let path =
                    format!("/owner/statement?account={account}&from={from}&to={to}&tz={tz}");
                let statement = shop.read(&path).await;
                if place == 1 {
                    assert_has(&statement, json!({"from": begins, "to": ends, "tz": tz}));
                }
                assert_eq!(statement["opening_cents"], balance, "{path}");
                for line in shop.all(&path, "lines").await {
                    let moved = due.next().unwrap();
                    let (sign, other) =
                        if moved["to"] == account { (1, "from") } else { (-1, "to") };
                    let cents = sign * number(&moved["cents"]);
                    balance += cents;
                    let (id, other) = (&moved["id"], &moved[other]);
                    assert_has(
                        &line,
                        json!({"id": id, "other_account": other, "cents": cents, "balance_cents": balance}),
                    );
                    let period = text(&statement["from"])..text(&statement["to"]);
                    assert!(period.contains(&text(&line["created"])), "{line} in {path}");
                }
                assert_eq!(statement["closing_cents"], balance, "{path}");
                let at_the_end = shop.balances(&format!("as_of={to}&tz={tz}")).await;
                let cut = format!("/owner/statement?account={account}&as_of={to}&tz={tz}");
                assert_eq!(shop.read(&cut).await["closing_cents"], balance, "{cut}");
                assert_eq!(at_the_end.get(&account).copied().unwrap_or(0), balance, "{path}");
            }
            assert_eq!((balance, due.next()), (last, None));
        }
    }
}

#[tokio::test]
async fn transfers_are_those_of_the_feed_under_every_mix_of_filters() {
    let shop = Shop::after_trading(4).await;
    let all = transfers(shop.backdate("2024-01-01").await.iter().rev());
    let charge = all.iter().rfind(|it| it["type"] == "payment.charged").unwrap();
    let (job, account, from) =
        (text(&charge["job"]), text(&charge["to"]), text(&charge["created"]));
    let to = text(&all[10]["created"]);
    let filters: [(String, Keeps); 4] = [
        (format!("&job={job}"), &|it| it["job"] == job),
        (format!("&account={account}"), &|it| touches(it, account)),
        (format!("&from={from}"), &|it| text(&it["created"]) >= from),
        (format!("&to={to}"), &|it| text(&it["created"]) < to),
    ];
    for mix in 0..1 << filters.len() {
        let used = filters.iter().enumerate().filter(|(bit, _)| mix >> bit & 1 == 1);
        let query: String = used.clone().map(|(_, (query, _))| query.as_str()).collect();
        let due = all.iter().filter(|it| used.clone().all(|(_, (_, keeps))| keeps(it)));
        let listed = shop.all(&format!("/owner/transfers?tz=UTC{query}"), "data").await;
        assert!(!listed.is_empty(), "{query}");
        assert_has(&listed.into(), due.cloned().collect());
    }
}
