//! The steps of a job, and the checks on the books, that many tests share.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Answer, Client, Node, eventually, items, text};

/// A Service, one order of which opens a subscription, a subject and a clock.
pub const DOCKET: &str = "name = 'Docket'\nprice = 1\nper = 'month'
    subject = { kind = 'trademark', key = 'serial' }
    steps = [{ id = 'due', do = 'clock', label = 'Due', due = '9d' }, { id = 'work', do = 'work' }]
    [input]\nserial = 'text'";

/// An output that the built-in brand accepts.
pub fn translated() -> Value {
    json!({"output": {"document": {"url": "https://example.com/bail.pdf", "name": "bail.pdf"}}})
}

pub fn types(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| text(&event["type"])).collect()
}

impl Client {
    /// Orders, and gives the job's id.
    pub async fn order(&self, body: Value) -> String {
        text(&self.post("/jobs", body).await.expect(202)["id"]).to_owned()
    }

    /// Orders [`DOCKET`], sold as `docket`, on a new test clock, and gives that clock's id.
    pub async fn order_docket(&self) -> String {
        let clock = self.post("/test_clocks", json!({})).await.expect(201)["id"].take();
        self.order(json!({"service": "docket", "serial": "1", "max_usd": 1, "test_clock": clock}))
            .await;
        text(&clock).to_owned()
    }

    pub async fn job(&self, id: &str) -> Value {
        self.get(&format!("/jobs/{id}")).await.expect(200)
    }

    pub async fn job_when(&self, id: &str, status: &str) -> Value {
        eventually(&format!("{id} to be {status}"), async || {
            Some(self.job(id).await).filter(|job| job["status"] == status)
        })
        .await
    }

    pub async fn job_events(&self, id: &str) -> Vec<Value> {
        items(&self.get(&format!("/events?job={id}&limit=100")).await.expect(200)).to_vec()
    }

    /// Waits for the oldest piece of work, and claims it.
    pub async fn claim(&self, fields: Value) -> Value {
        let claim = async || {
            items(&self.post("/work/claim", fields.clone()).await.expect(200)).first().cloned()
        };
        eventually("work to claim", claim).await
    }

    pub async fn act(&self, job: &str, verb: &str, body: Value) -> Answer {
        self.post(&format!("/jobs/{job}/{verb}"), body).await
    }

    pub async fn work(&self, claim: &Value, verb: &str, body: Value) -> Answer {
        self.post(&format!("/work/{}/{verb}", text(&claim["id"])), body).await
    }

    /// Every item of a list that pages by `starting_after`.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let (mut all, mut cursor) = (Vec::new(), String::new());
        let joint = if path.contains('?') { '&' } else { '?' };
        loop {
            let page = self.get(&format!("{path}{joint}limit=100{cursor}")).await.expect(200);
            all.extend_from_slice(items(&page));
            let Some(last) = all.last().filter(|_| page["has_more"] == true) else { return all };
            cursor =
                format!("&starting_after={}", text(last.get("id").unwrap_or(&last["account"])));
        }
    }
}

impl Node {
    /// Claims the oldest piece of work, and completes it.
    pub async fn deliver(&self) {
        let claim = self.worker.claim(json!({})).await;
        self.worker.work(&claim, "complete", translated()).await.expect(200);
    }

    /// Cents by account, leaving out those at zero.
    pub async fn balances(&self) -> BTreeMap<String, i64> {
        let rows = self.operator.list("/owner/balances").await;
        let rows = rows
            .iter()
            .map(|row| (text(&row["account"]).to_owned(), row["cents"].as_i64().unwrap()));
        rows.filter(|(_, cents)| *cents != 0).collect()
    }

    /// The sum of the accounts whose names start with `prefix`.
    pub async fn cents(&self, prefix: &str) -> i64 {
        self.balances()
            .await
            .iter()
            .filter(|(account, _)| account.starts_with(prefix))
            .map(|(_, cents)| cents)
            .sum()
    }

    /// On a ledger at rest: the log has no gap, its transfers add up to the balances, and each hold
    /// has ended exactly once or is still held.
    pub async fn assert_books_agree(&self) {
        let events = self.operator.events().await;
        assert!(
            events.iter().map(|event| event["seq"].as_u64().unwrap()).eq(1..=events.len() as u64)
        );
        assert!(events.is_sorted_by_key(|event| text(&event["created"])));

        let mut sums = BTreeMap::<String, i64>::new();
        for transfer in events.iter().filter_map(|event| event["transfers"].as_array()).flatten() {
            let cents = transfer["cents"].as_i64().unwrap();
            *sums.entry(text(&transfer["from"]).to_owned()).or_default() -= cents;
            *sums.entry(text(&transfer["to"]).to_owned()).or_default() += cents;
        }
        sums.retain(|_, cents| *cents != 0);
        assert_eq!(self.balances().await, sums);

        let mut endings = BTreeMap::<&str, usize>::new();
        for event in events
            .iter()
            .filter(|it| it["type"] == "payment.charged" || it["type"] == "payment.released")
        {
            *endings.entry(text(&event["job"])).or_default() += 1;
        }
        for job in self.operator.list("/jobs").await {
            let ended = endings.get(text(&job["id"])).copied().unwrap_or(0);
            assert_eq!(ended, usize::from(job["payment"]["status"] != "held"), "{job}");
        }
    }
}
