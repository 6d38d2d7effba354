//! Parties, members and submit steps, over HTTP.

mod caps;
mod codes;
mod examples;
mod links;
mod privacy;
mod registry;
mod staff;

use serde_json::{Value, json};

use crate::support::{Answer, Client, Mailbox, Node, Setup, eventually, text};

/// The link in a `hand_to_person`, as the routes that its token opens.
pub(crate) struct Link {
    pub(crate) token: String,
    /// `/asks/<id>` or `/keys/<id>`.
    pub(crate) path: String,
    client: Client,
}

impl Link {
    #[track_caller]
    pub(crate) fn from(node: &Node, next: &Value) -> Self {
        assert_eq!(next["do"], "hand_to_person", "{next}");
        let (page, token) = text(&next["url"]).split_once("?t=").unwrap();
        let id = page.rsplit('/').next().unwrap();
        let path = format!("/{}s/{id}", &id[..3]);
        Self { token: token.into(), path, client: node.anonymous.clone() }
    }

    /// The link of the ask that a job waits on, once it does.
    pub(crate) async fn of(node: &Node, job: &str) -> Self {
        Self::from(node, &waiting_on(node, job, "party").await["next"])
    }

    async fn get(&self) -> Answer {
        self.client.get(&format!("{}?t={}", self.path, self.token)).await
    }

    pub(crate) async fn post(&self, ending: &str, body: Value) -> Answer {
        self.client.post(&format!("{}{ending}?t={}", self.path, self.token), body).await
    }
}

async fn waiting_on(node: &Node, job: &str, whom: &str) -> Value {
    eventually(&format!("{job} to wait on a {whom}"), async || {
        Some(node.buyer.job(job).await).filter(|job| job["waiting_on"] == whom)
    })
    .await
}

/// The recipient and the code of the next letter.
pub(crate) async fn mailed_code(mailbox: &mut Mailbox) -> (String, String) {
    let mut letter = mailbox.next().await;
    let is_code = |word: &&str| word.len() == 6 && word.bytes().all(|it| it.is_ascii_digit());
    let code = letter.text.split_whitespace().find(is_code).unwrap().to_owned();
    (letter.to.remove(0), code)
}

/// A brand whose one Service, `a`, is $49, takes a `client`, and has these top-level keys.
fn selling(keys: &str) -> Setup {
    Setup::new()
        .service("a", &format!("name = 'A'\nprice = 49\n{keys}\n[input]\nclient = 'person'"))
}

fn ada() -> Value {
    json!({"name": "Ada <script>", "email": "ada@example.com"})
}

fn order_of_a() -> Value {
    json!({"service": "a", "client": ada(), "max_usd": 49})
}
