//! A ledger with objects in many states, and a holder of each kind of credential.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::{
    account::sign_in_buyer,
    support::{Client, Mailbox, Node, Receiver, Setup, items, path_of, text},
};

/// Each Service's id and its settings. All take a `topic`.
pub const SERVICES: [(&str, &str); 9] = [
    ("plain", "revisions = 1\noutput = { line = 'text' }"),
    ("final", "revisions = 0"),
    ("reviewed", "review = 'person'"),
    ("filed", "steps = [{ id = 'file', do = 'submit' }]"),
    ("paged", "per = 'page'\nquantity = 'pages'"),
    (
        "signed",
        "steps = [{ id = 'sign', do = 'ask', to = 'sign', verify = 'link' }, { id = 'w', do = 'work' }]",
    ),
    (
        "asked",
        "steps = [{ id = 'ask', do = 'ask', to = 'answer', items = [{ id = 'why', label = 'Why?' }] },
                  { id = 'w', do = 'work' }]",
    ),
    (
        "signaled",
        "subject = { kind = 'mark', key = 'topic' }
         steps = [{ id = 'go', do = 'signal', name = 'go' },
                  { id = 'due', do = 'clock', label = 'Due', due = 'go.date', choices = ['yes', 'no'] },
                  { id = 'w', do = 'work' }]",
    ),
    (
        "monthly",
        "per = 'month'\nsubject = { kind = 'mark', key = 'topic' }
         steps = [{ id = 'due', do = 'clock', label = 'Due', due = '9d' }, { id = 'w', do = 'work' }]",
    ),
];

pub struct Shop {
    pub node: Node,
    receiver: Receiver,
    _mailbox: Mailbox,
    /// The credentials that outlast a [`World`].
    staff: Vec<Holder>,
    owner: Client,
}

#[derive(Clone)]
pub struct Holder {
    /// As `jobledger operations` has it.
    pub kind: &'static str,
    pub client: Client,
    /// The objects that it reaches, in place of the world's of their kind.
    pub own: Vec<String>,
}

/// One buyer's objects, and all who might call about them.
pub struct World {
    pub url: String,
    pub receiver: String,
    pub holders: Vec<Holder>,
    pub objects: Vec<String>,
    anonymous: Client,
    serial: Cell<u64>,
}

fn id_of(object: &Value) -> String {
    text(&object["id"]).to_owned()
}

fn holder(kind: &'static str, client: Client, own: &[&str]) -> Holder {
    Holder { kind, client, own: own.iter().map(|id| (*id).to_owned()).collect() }
}

fn order_of(service: &str) -> Value {
    json!({"service": service, "topic": "tea", "max_usd": 5})
}

/// The holder of the link in a `hand_to_person`.
fn party(node: &Node, next: &Value) -> Holder {
    let (page, token) = text(&next["url"]).split_once("?t=").unwrap();
    holder("party link", node.anonymous.with_key(token), &[page.rsplit('/').next().unwrap()])
}

impl Shop {
    pub async fn open() -> Self {
        let mut mailbox = Mailbox::start().await;
        let mut setup = Setup::new().no_simulate().env("JOBLEDGER_SMTP_URL", &mailbox.url);
        for (id, settings) in SERVICES {
            let pages = if id == "paged" { "pages = 'integer'" } else { "" };
            let file =
                format!("name = 'A'\nprice = 5\n{settings}\n[input]\ntopic = 'text'\n{pages}");
            setup = setup.service(id, &file);
        }
        let node = setup.start().await;
        let owner = node.sign_in_owner().await;
        let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
        node.new_buyer(json!({"email": "person@example.com"})).await;
        let (_, person) = sign_in_buyer(&node, &mut mailbox, "person@example.com").await;
        let staff = vec![
            holder("buyer session", person, &[]),
            holder("worker", node.worker.clone(), &[]),
            holder("operator", node.operator.clone(), &[]),
            holder("read-only operator", auditor, &[]),
            holder("owner session", owner.clone(), &[]),
            holder("member session", node.new_member(json!({})).await.1, &[]),
            holder("a mistyped key", node.anonymous.with_key("sk_test_0"), &[]),
        ];
        Self { node, receiver: Receiver::start(), _mailbox: mailbox, staff, owner }
    }

    pub async fn stock(&self) -> World {
        let node = &self.node;
        let (id, buyer) = node.new_buyer(json!({"email": "buyer@example.com"})).await;
        let mut world = World {
            url: node.url.clone(),
            receiver: self.receiver.url.clone(),
            holders: vec![holder("buyer", buyer.clone(), &[])],
            objects: vec![id.clone()],
            anonymous: node.anonymous.clone(),
            serial: Cell::new(node.head_seq().await * 1000),
        };
        self.stock_jobs(&mut world, &buyer).await;
        self.stock_asks(&mut world, &buyer).await;

        let cap = json!({"buyer": id, "cap_usd": 1, "max_cap_usd": 2});
        let (key, capped) = node.new_key(cap).await;
        let refusal = capped.post("/jobs", order_of("plain")).await.refused(403, "cap_reached");
        world.holders.push(party(node, &refusal["next"]));
        world.holders.push(self.erased_buyer().await);
        world.holders.extend(self.staff.clone());

        let watch = buyer.watch(&self.receiver, json!({"types": ["receipt.*"]})).await;
        let disabled = node.new_key(json!({"buyer": id})).await;
        world
            .objects
            .push(disabled.1.watch(&self.receiver, json!({"types": ["receipt.*"]})).await.id);
        node.operator
            .post(&format!("/owner/keys/{}/revoke", disabled.0), json!({}))
            .await
            .expect(200);
        let member =
            self.owner.post("/owner/members", json!({"name": "A member"})).await.expect(201);
        let clock = buyer.post("/test_clocks", json!({})).await.expect(201);
        let file = buyer.put("/files/a.txt", "a").await.json;
        world.objects.extend([key, watch.id, id_of(&member), id_of(&clock), id_of(&file)]);
        for (client, list) in [
            (&buyer, "/clocks"),
            (&buyer, "/subjects"),
            (&buyer, "/subscriptions"),
            (&buyer, "/events?limit=1"),
            (&self.owner, "/member/tasks?limit=1"),
        ] {
            world.objects.extend(items(&client.get(list).await.expect(200)).iter().map(id_of));
        }
        world
    }

    /// Each job is ordered, then taken through the acts listed for it.
    async fn stock_jobs(&self, world: &mut World, buyer: &Client) {
        let (worker, operator) = (&self.node.worker, &self.node.operator);
        let stories = [
            ("plain", "claim"),
            ("plain", "complete"),
            ("plain", "complete accept"),
            ("plain", "complete send_back"),
            ("plain", "fail"),
            ("plain", "cancel erase"),
            ("final", "complete"),
            ("reviewed", "complete"),
            ("filed", "claim"),
            ("filed", "fail"),
            ("filed", "submit"),
            ("signaled", ""),
            ("signaled", "signals"),
            ("monthly", "complete"),
        ];
        let mut jobs = Vec::new();
        for (service, _) in stories {
            jobs.push(buyer.order(order_of(service)).await);
        }
        let mut claims = Vec::new();
        loop {
            let all = json!({"max": 100, "lease_seconds": 3600});
            match items(&worker.post("/work/claim", all).await.expect(200)) {
                [] => break,
                claimed => claims.extend_from_slice(claimed),
            }
        }
        for (job, (_, acts)) in jobs.iter().zip(stories) {
            let claim = claims.iter().find(|claim| claim["job"] == *job);
            for act in acts.split_whitespace().filter(|act| *act != "claim") {
                let work = |verb, body| worker.work(claim.unwrap(), verb, body);
                let answer = match act {
                    "complete" => work(act, json!({"output": {"line": "Done."}})).await,
                    "submit" => work("complete", json!({"receipt": {"reference": "R-1"}})).await,
                    "fail" => work(act, json!({"retry": false})).await,
                    "erase" => operator.post(&format!("/owner/jobs/{job}/erase"), json!({})).await,
                    "send_back" => buyer.act(job, act, json!({"note": "Again."})).await,
                    "signals" => {
                        buyer
                            .act(job, act, json!({"name": "go", "data": {"date": "2099-01-31"}}))
                            .await
                    }
                    _ => buyer.act(job, act, json!({})).await,
                };
                answer.expect(200);
            }
            world.objects.extend(claim.map(id_of));
        }
        world.objects.extend(jobs);
    }

    async fn stock_asks(&self, world: &mut World, buyer: &Client) {
        for (service, is_canceled) in [("asked", false), ("signed", false), ("signed", true)] {
            let job = buyer.post("/jobs", order_of(service)).await.expect(202);
            let link = party(&self.node, &job["next"]);
            if service == "asked" {
                let path = format!("/asks/{}/delegate", link.own[0]);
                let key = link.client.post(&path, json!({})).await.expect(200);
                let client = link.client.with_key(text(&key["secret"]));
                world.holders.push(holder("delegated key", client, &[&link.own[0]]));
            }
            if is_canceled {
                buyer.act(&id_of(&job), "cancel", json!({})).await.expect(200);
            }
            world.objects.extend([id_of(&job), link.own[0].clone()]);
            world.holders.push(link);
        }
    }

    /// It has one closed job, and no credit.
    async fn erased_buyer(&self) -> Holder {
        let (id, buyer) = self.node.new_buyer(json!({})).await;
        let job = buyer.order(order_of("plain")).await;
        buyer.act(&job, "cancel", json!({})).await.expect(200);
        for (ending, body) in [("", json!({"credit_limit_usd": 0})), ("/erase", json!({}))] {
            self.node.operator.post(&format!("/owner/buyers/{id}{ending}"), body).await.expect(200);
        }
        holder("buyer", buyer, &[&job])
    }
}

impl World {
    /// A word that no call has used.
    pub fn serial(&self) -> String {
        format!("n{}", self.serial.replace(self.serial.get() + 1))
    }

    /// Whether calls to `row` may have moved this world's jobs, asks, claims, clocks or watches on.
    pub fn has_changed_states(&self, row: &Value) -> bool {
        let nouns = ["job", "ask", "task", "work", "clock", "subscription", "watch"];
        let name = text(&row["name"]);
        nouns.contains(&name.split('.').next().unwrap()) && text(&row["path"]).contains("{id}")
    }

    /// Opens a page as the person who is handed its link. One with no token asks them to sign in.
    pub async fn open_link(&self, url: &str) -> Result<Value, String> {
        if !url.contains("?t=") {
            return Ok(Value::Null);
        }
        match self.anonymous.get(path_of(&url.into())).await.status {
            200 => Ok(Value::Null),
            status => Err(format!("its link answers {status}")),
        }
    }
}
