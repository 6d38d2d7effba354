//! The story's jobs.

use super::*;
use crate::people::{Link, mailed_code};

fn document(name: &str) -> Value {
    json!({"url": format!("https://example.com/{name}"), "name": name})
}

fn contract_review() -> Value {
    json!({"service": "contract-review", "contract": document("lease.pdf"), "max_usd": 249})
}

fn letter() -> Value {
    let client = json!({"name": "Example Client", "email": "client@example.com"});
    json!({"service": "letter", "client": client, "max_usd": 99})
}

pub(super) fn docket_watch() -> Value {
    json!({"service": "docket-watch", "serial": "00000001", "max_usd": 29})
}

/// To a contract review's ask.
pub(in crate::formats) fn answers() -> Value {
    json!({"answers": {"side": "The tenant"}})
}

/// Completes a docket watch.
pub(super) fn summary() -> Value {
    json!({"output": {"summary": "No change"}})
}

fn drafted() -> Value {
    json!({"output": {"document": document("draft.pdf")}})
}

impl Story {
    /// Claims the one step that is on offer, and completes it.
    pub(super) async fn work(&self, result: Value) {
        let claim = self.node.worker.claim(json!({})).await;
        self.node.worker.work(&claim, "complete", result).await.expect(200);
    }

    /// The path of the one open task.
    async fn task(&self) -> String {
        format!("/member/tasks/{}", text(&self.attorney.list("/member/tasks").await[0]["id"]))
    }

    async fn act(&self, job: &str, verb: &str, body: Value) {
        call(&self.node.buyer, &format!("/jobs/{job}/{verb}"), body).await;
    }

    pub(super) async fn a_review_that_takes_every_turn(&mut self) {
        let Node { buyer, worker, operator, anonymous, .. } = &self.node;
        let file = self.kept.put_file(buyer).await;
        let fields = json!({
            "contract": file, "key": "first-order", "metadata": {"matter": "№ 1"},
            "test_clock": self.test_clock,
        });
        let order = with(contract_review(), fields);
        let job = buyer.order(order.clone()).await;
        self.kept.keyed_order = (order, job.clone());

        let ask = Link::of(&self.node, &job).await.path;
        call(&buyer.idempotent("reissue"), &format!("{ask}/reissue"), json!({})).await;
        let key = Link::of(&self.node, &job).await.post("/delegate", json!({})).await.expect(200);
        call(&anonymous.with_key(text(&key["secret"])), &ask, answers()).await;

        let claim = worker.claim(json!({})).await;
        worker.work(&claim, "heartbeat", json!({"message": "Reading"})).await.expect(200);
        worker
            .work(&claim, "fail", json!({"reason": "A page is blurred", "cost_usd": 0.25}))
            .await
            .expect(200);
        self.work(drafted()).await;
        call(&self.attorney, &format!("/member/jobs/{job}/return"), json!({"note": "Shorter"}))
            .await;
        self.work(drafted()).await;
        call(&self.attorney, &format!("{}/complete", self.task().await), json!({})).await;

        self.act(&job, "messages", json!({"text": "Thank you"})).await;
        self.act(&job, "policy", json!({"accept": "auto"})).await;
        self.act(&job, "accept", json!({})).await;
        let refund = json!({"amount_usd": 1.15, "reason": "A typo"});
        call(operator, &format!("/owner/jobs/{job}/refund"), refund).await;
    }

    pub(super) async fn a_letter_that_is_sent(&mut self) {
        let job = self.order(letter()).await;
        let link = Link::of(&self.node, &job).await;
        link.post("/code", json!({})).await.expect(200);
        let (_, code) = mailed_code(&mut self.mailbox).await;
        link.post("", json!({"agree": true, "code": "wrong"})).await.expect(400);
        link.post("", json!({"agree": true, "code": code})).await.expect(200);

        // The worker's receipt comes after its lease has lapsed, and closes the task that asks for it.
        let claim = self.node.worker.claim(json!({"lease_seconds": 1})).await;
        self.node.buyer.job_when(&job, "waiting").await;
        let receipt = json!({"receipt": {"reference": "EX-1", "fee_usd": 12.5}});
        self.node.worker.work(&claim, "complete", receipt).await.expect(200);
        link.post("/revoke", json!({})).await.expect(200);
    }

    /// One is declined, one is canceled and erased, and one is left for its ask to expire.
    pub(super) async fn jobs_that_stop(&self) {
        let declined = self.order(contract_review()).await;
        let link = Link::of(&self.node, &declined).await;
        link.post("", json!({"decline": "Not now"})).await.expect(200);

        let erased = self.order(contract_review()).await;
        self.act(&erased, "cancel", json!({})).await;
        self.node.erase(&format!("jobs/{erased}")).await;
        self.order(contract_review()).await;
    }

    pub(super) async fn clocks_that_end(&self) {
        let job = self.order(with(docket_watch(), json!({"service": "renewal"}))).await;
        self.act(&job, "signals", json!({"name": "go", "data": {"class": 9}})).await;
        self.work(json!({"output": {"deadline": "2022-01-31"}})).await;
        self.act(&job, "send_back", json!({"note": "Check the date"})).await;
        self.work(json!({"output": {"deadline": "2022-02-28"}})).await;

        let (buyer, owner) = (&self.node.buyer, self.kept.client("owner", &self.node.url));
        let clocks = buyer.list("/clocks").await;
        let path = |label: &str, verb: &str| {
            let clock = clocks.iter().find(|clock| clock["label"] == label).unwrap();
            format!("/clocks/{}/{verb}", text(&clock["id"]))
        };
        call(buyer, &path("Renew", "ack"), json!({})).await;
        call(buyer, &path("Pay", "satisfy"), json!({"note": "Paid"})).await;
        call(buyer, &path("Reply", "choose"), json!({"choice": "respond"})).await;
        call(&owner, &format!("/owner{}", path("Appeal", "assign")), json!({"owner": "member"}))
            .await;
        advance(buyer, &self.test_clock, "31d").await;
    }

    /// Only the other buyer's subscription, its job and that job's lease run on real time.
    pub(super) async fn leave_open(&self, watch: Watch) -> Open {
        let asking = self.order(contract_review()).await;
        let link = Link::of(&self.node, &asking).await;
        let ask = format!("{}?t={}", link.path, link.token);

        self.order(json!({"service": "opinion", "question": "May I?", "max_usd": 5})).await;
        let task = self.task().await;

        let (_, other_buyer) = self.node.new_buyer(json!({"name": "Example Company"})).await;
        other_buyer.idempotent("real-time").order(docket_watch()).await;
        self.node.worker.claim(json!({"lease_seconds": 120})).await;

        let job = self.order(docket_watch()).await;
        let subscription = self.node.buyer.job(&job).await["subscription"].take();
        Open {
            ask,
            task,
            job,
            subscription: format!("/subscriptions/{}", text(&subscription)),
            test_clock: format!("/test_clocks/{}", text(&self.test_clock)),
            watch: watch.path,
            watch_secret: watch.secret,
        }
    }
}
