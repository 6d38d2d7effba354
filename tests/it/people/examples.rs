//! Every example Service, to each of its endings.

use std::{fs, path::Path};

use jobledger_schema::brand::{Brand, Service};

use super::*;
use crate::support::{assert_has, items, with};

/// An example brand on sale, with the people that its Services need.
struct Shop {
    node: Node,
    brand: Brand,
    mailbox: Mailbox,
    attorney: Client,
}

impl Shop {
    async fn open(name: &str, edit: fn(String) -> String) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("brands").join(name);
        let (brand, mailbox) = (Brand::load(&folder).unwrap(), Mailbox::start().await);
        assert_eq!(brand.warnings(), [""; 0]);
        let setup = Setup::new().env("JOBLEDGER_SMTP_URL", &mailbox.url);
        let services = brand.services.keys().map(|id| format!("services/{id}.toml"));
        for file in services.chain(["brand.toml".into()]) {
            setup.write_brand_file(&file, edit(fs::read_to_string(folder.join(&file)).unwrap()));
        }
        let node = setup.start().await;
        let (_, attorney) = node.new_member(json!({"credentials": ["attorney"]})).await;
        Self { node, brand, mailbox, attorney }
    }

    async fn order(&self, service: &Service, sandbox: Option<&str>) -> String {
        let order =
            json!({"service": service.id, "max_usd": 1000, "metadata": {"sandbox": sandbox}});
        self.node.buyer.order(with(service.input.sample().into(), order)).await
    }

    /// Does all that a job waits on, until it closes or `stops_at` it.
    async fn drive(&mut self, id: &str, stops_at: impl Fn(&Value) -> bool) -> Value {
        loop {
            let needs_someone =
                async || Some(self.node.buyer.job(id).await).filter(|it| it["status"] != "working");
            let job = eventually("the sandbox's worker", needs_someone).await;
            let answer = match (text(&job["status"]), job["waiting_on"].as_str()) {
                _ if stops_at(&job) => return job,
                (_, Some("party")) => self.comply(&Link::from(&self.node, &job["next"])).await,
                (_, Some("member")) => {
                    let tasks = self.attorney.get("/member/tasks").await.expect(200);
                    let path = format!("/member/tasks/{}/complete", text(&items(&tasks)[0]["id"]));
                    self.attorney.post(&path, json!({})).await
                }
                (_, Some(_)) => {
                    self.node.buyer.act(id, "signals", job["next"]["arguments"].clone()).await
                }
                ("delivered", _) => self.node.buyer.act(id, "accept", json!({})).await,
                _ => return job,
            };
            answer.expect(200);
        }
    }

    async fn comply(&mut self, link: &Link) -> Answer {
        let ask = link.get().await.expect(200);
        assert!(ask["shown"].as_object().unwrap().values().all(|it| !it.is_null()), "{ask}");
        let file = json!({"url": "https://example.com/a.pdf", "name": "a.pdf"});
        let each = |value: &Value| -> Value {
            ask["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (text(&it["id"]), value.clone()))
                .collect()
        };
        let mut body = match text(&ask["to"]) {
            "answer" => json!({"answers": each(&json!("Yes."))}),
            "upload" => json!({"answers": each(&file)}),
            "sign" => json!({"name": "Sam Example"}),
            "decide" => json!({"choice": ask["choices"][0]}),
            "direct" => json!({"person": ada()}),
            _ => json!({"agree": true}),
        };
        if ask["needs_code"] == true {
            link.post("/code", json!({})).await.expect(200);
            body["code"] = mailed_code(&mut self.mailbox).await.1.into();
        }
        link.post("", with(body, json!({"shown_sha256": ask["shown_sha256"]}))).await
    }

    /// Revokes a consent or grant while the submit step after it waits for a worker.
    async fn revoked(&mut self, service: &Service) -> Value {
        let job = self.order(service, Some("manual")).await;
        loop {
            let now = self.node.buyer.job(&job).await;
            if now["status"] == "working" {
                let claim = self.node.worker.claim(json!({})).await;
                let output = service.output.as_ref().unwrap().sample();
                self.node
                    .worker
                    .work(&claim, "complete", json!({"output": output}))
                    .await
                    .expect(200);
                continue;
            }
            self.drive(&job, is_asking).await;
            let link = Link::of(&self.node, &job).await;
            if matches!(text(&self.comply(&link).await.expect(200)["to"]), "consent" | "grant") {
                link.post("/revoke", json!({})).await.expect(200);
                return self.node.buyer.job(&job).await;
            }
        }
    }

    async fn answers(&self) -> Vec<Value> {
        let (node, owner) = (&self.node, self.node.anonymous.with_key(&self.owner_key()));
        let mut all = node.buyer.list("/jobs").await;
        all.push(json!(node.balances().await));
        for event in node.operator.events().await {
            let path = match text(&event["type"]) {
                "ask.opened" => format!("/asks/{}", text(&event["data"]["ask"])),
                "task.opened" => format!("/member/tasks/{}", text(&event["data"]["task"])),
                _ => continue,
            };
            all.push(owner.get(&path).await.expect(200));
        }
        all
    }

    fn owner_key(&self) -> String {
        let credentials = fs::read(self.node.data_dir.join("credentials.json")).unwrap();
        text(&serde_json::from_slice::<Value>(&credentials).unwrap()["owner"]).into()
    }
}

fn is_asking(job: &Value) -> bool {
    job["waiting_on"] == "party"
}

#[track_caller]
fn assert_ended_for_nothing(job: &Value, because: &str) {
    let payment = json!({"status": "released", "held_usd": 0, "charged_usd": 0});
    assert_has(job, json!({"ended_because": because, "payment": payment, "receipts": []}));
}

async fn reaches_each_ending(brand: &str) {
    let mut shop = Shop::open(brand, |file| file).await;
    let services: Vec<_> = shop.brand.services.values().cloned().collect();
    for service in &services {
        let job = shop.order(service, None).await;
        let job = shop.drive(&job, |_| false).await;
        assert_has(&job, json!({"status": "accepted", "payment": {"status": "charged"}}));
        let submits = service.steps.iter().filter(|step| step.action.is_submit()).count();
        assert_eq!(job["receipts"].as_array().unwrap().len(), submits);

        if service.requests().next().is_some() {
            let job = shop.order(service, None).await;
            shop.drive(&job, is_asking).await;
            let link = Link::of(&shop.node, &job).await;
            link.post("", json!({"decline": true})).await.expect(200);
            assert_ended_for_nothing(&shop.node.buyer.job(&job).await, "declined");
        }
        if submits > 0 {
            let job = shop.order(service, Some("rejected")).await;
            assert_ended_for_nothing(&shop.drive(&job, |_| false).await, "failed");
        }
        if service.requests().any(|(_, request)| request.to.is_revocable()) {
            assert_ended_for_nothing(&shop.revoked(service).await, "revoked");
        }
    }
    let earned: i64 = services.iter().map(|service| service.price.0).sum();
    assert_eq!((shop.node.cents("revenue:").await, shop.node.cents("held:").await), (earned, 0));
    shop.node.assert_books_agree().await;

    // One more is left open, so that its link is among the answers.
    let job = shop.order(&services[0], None).await;
    shop.drive(&job, is_asking).await;
    let before = shop.answers().await;
    shop.node.setup.run(&["rebuild"]).await.succeeded();
    assert_eq!(shop.answers().await, before);
    assert!(!shop.node.output().contains("ERROR"), "{}", shop.node.output());
}

#[tokio::test]
async fn lingua() {
    reaches_each_ending("lingua").await;
}

#[tokio::test]
async fn legal() {
    reaches_each_ending("legal").await;
}

#[tokio::test]
async fn sales() {
    reaches_each_ending("sales").await;
}

#[tokio::test]
async fn an_ask_that_nobody_answers_ends_each_service_for_nothing() {
    let hurried = |file: String| {
        let lines = file.lines().filter(|line| !line.starts_with("expires"));
        lines
            .collect::<Vec<_>>()
            .join("\n")
            .replace("do = \"ask\"", "do = \"ask\"\nexpires = \"1s\"")
    };
    for brand in ["lingua", "legal", "sales"] {
        let mut shop = Shop::open(brand, hurried).await;
        let mut jobs = Vec::new();
        for service in
            shop.brand.clone().services.values().filter(|it| it.requests().next().is_some())
        {
            let job = shop.order(service, None).await;
            shop.drive(&job, is_asking).await;
            jobs.push(job);
        }
        for job in jobs {
            assert_ended_for_nothing(&shop.node.buyer.job_when(&job, "ended").await, "expired");
        }
    }
}
