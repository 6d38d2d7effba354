//! A short life of a law firm's ledger in test mode, in which each event happens for its real cause.

mod accounts;
mod jobs;

pub(super) use self::jobs::answers;
use super::*;
use crate::support::{Connector, Mailbox, Receiver, Watch, with};

const SECOND_SECRET: &str = "example-second-secret-of-a-fixture-that-guards-nothing";

const LEGAL_FILES: [&str; 3] =
    ["brand.toml", "services/contract-review.toml", "services/docket-watch.toml"];

// What those Services lack, in fewer events than the brand's others would take.
const OPINION: &str = "name = 'Opinion'
price = 5
steps = [{ id = 'vet', do = 'task', to = 'attest' }, { id = 'write', do = 'work' }]
[input]
question = 'text'
";
const LETTER: &str = "name = 'Letter'
price = 99
charged = 'on receipt'
steps = [
    { id = 'approve', do = 'ask', to = 'consent', party = 'client', verify = 'email' },
    { id = 'send', do = 'submit' },
]
[input]
client = 'person'
";
const RENEWAL: &str = "name = 'Renewal'
price = 20
subject = { kind = 'trademark', key = 'serial' }
steps = [
    { id = 'go', do = 'signal' },
    { id = 'assess', do = 'work' },
    { id = 'renew', do = 'clock', label = 'Renew', due = 'assess.deadline', remind = ['7d'] },
    { id = 'pay', do = 'clock', label = 'Pay', due = '9d' },
    { id = 'reply', do = 'clock', label = 'Reply', due = '9d', choices = ['respond', 'abandon'] },
    { id = 'appeal', do = 'clock', label = 'Appeal', due = '9d', remind = ['2d'] },
]
[input]
serial = 'text'
";

struct Story {
    node: Node,
    kept: Kept,
    mailbox: Mailbox,
    attorney: Client,
    /// The id of the test clock that the buyer's jobs run on.
    test_clock: Value,
}

pub(super) async fn tell(schema: String) -> (Node, Kept) {
    let mut story = Story::begin(schema).await;
    story.a_member_who_leaves().await;
    story.a_review_that_takes_every_turn().await;
    story.a_letter_that_is_sent().await;
    story.jobs_that_stop().await;
    story.clocks_that_end().await;
    story.a_subscription_that_falls_behind().await;
    let watch = story.watches().await;
    let (connector, tokens) = story.an_agent_that_connects().await;
    story.a_new_secret().await;
    connector.at(&story.node.url).refresh(&tokens).await.expect(200);
    story.kept.issue_keys(&story.node).await;
    call(&story.node.buyer, "/account/keys", json!({"name": "Example loader"})).await;
    story.kept.open = Some(story.leave_open(watch).await);
    call(&story.node.buyer, "/events/synthetic", json!({"type": "payment.refunded"})).await;
    (story.node, story.kept)
}

impl Story {
    async fn begin(schema: String) -> Self {
        let mut kept = Kept::new(schema, "legal", &LEGAL_FILES);
        for (id, service) in [("opinion", OPINION), ("letter", LETTER), ("renewal", RENEWAL)] {
            kept.brand.insert(format!("services/{id}.toml"), service.into());
        }
        let mailbox = Mailbox::start().await;
        let setup = kept.setup().env("JOBLEDGER_SCHEMA", &kept.schema);
        let node = setup.env("JOBLEDGER_SMTP_URL", &mailbox.url).start().await;
        // The owner's session that `dev` makes is the only one that never expires.
        let printed = fs::read_to_string(node.data_dir.join("credentials.json")).unwrap();
        let printed: Value = printed.parse().unwrap();
        for holder in ["buyer", "worker", "operator", "owner"] {
            kept.credentials.insert(holder.into(), text(&printed[holder]).into());
        }
        let attorney = json!({"name": "Example Attorney", "credentials": ["attorney"]});
        let (_, attorney) = node.new_member(attorney).await;
        let test_clock = new_test_clock(&node.buyer).await;
        Self { node, kept, mailbox, attorney, test_clock }
    }

    /// One is deleted. The other is disabled, recovers, and is left paused.
    async fn watches(&self) -> Watch {
        let (buyer, receiver) = (&self.node.buyer, Receiver::answering(|_| 410));
        let deleted = buyer.watch(&receiver, json!({})).await;
        call(buyer, &format!("{}/pause", deleted.path), json!({})).await;
        let synthetic = call(buyer, "/events/synthetic", json!({"type": "job.accepted"})).await;
        call(buyer, &format!("{}/skip", deleted.path), json!({"seq": synthetic["seq"]})).await;
        buyer.delete(&deleted.path).await.expect(200);

        let settings = json!({
            "types": ["job.canceled"], "after": 0, "description": "An example", "rate": 100,
            "headers": {"x-example": "guards nothing"},
        });
        let watch = buyer.watch(&receiver, settings).await;
        let tell = async |verb, body| call(buyer, &format!("{}{verb}", watch.path), body).await;
        buyer.watch_when(&watch, "status", "disabled").await;
        receiver.answer(|_| 200);
        tell("/resume", json!({})).await;
        buyer.drained(&watch).await;
        tell("/pause", json!({})).await;
        tell("/replay", json!({"after": 0})).await;
        tell("", json!({"types": ["job.canceled", "subscription.created"]})).await;
        let rotated = tell("/rotate", json!({"overlap_seconds": 0})).await;
        Watch { secret: text(&rotated["secret"]).into(), ..watch }
    }

    async fn a_new_secret(&mut self) {
        self.node.terminate().await;
        let secrets =
            [("JOBLEDGER_SECRET", SECOND_SECRET), ("JOBLEDGER_OLD_SECRETS", FIRST_SECRET)];
        for (name, value) in secrets {
            self.kept.environment.insert(name.into(), value.into());
            self.node.setup = self.node.setup.clone().env(name, value);
        }
        self.node.restart().await;
        self.attorney = self.attorney.at(&self.node.url);
    }

    /// The buyer's order on its test clock.
    async fn order(&self, order: Value) -> String {
        self.node.buyer.order(with(order, json!({"test_clock": self.test_clock}))).await
    }
}

async fn new_test_clock(buyer: &Client) -> Value {
    call(buyer, "/test_clocks", json!({"frozen_at": "2021-01-31T12:00:00Z"})).await["id"].take()
}

async fn advance(buyer: &Client, test_clock: &Value, by: &str) {
    call(buyer, &format!("/test_clocks/{}/advance", text(test_clock)), json!({"by": by})).await;
}
