//! Test clocks, synthetic events, subscriptions, subjects and their clocks.

mod clocks;
mod erasure;
mod manual;
mod subscriptions;
mod synthetic;
mod test_clocks;

use serde_json::{Value, json};

use crate::support::{Answer, Client, Setup, text, with};

const PLAIN: &str = "name = 'Plain'\nprice = 10\n[input]\nserial = 'text'";
const MONTHLY: &str = include_str!("../../../brands/legal/services/docket-watch.toml");
const ASKING: &str = "name = 'Asking'\nprice = 10
    steps = [{ id = 'agree', do = 'ask', to = 'consent' }, { id = 'work', do = 'work' }]
    [input]\nserial = 'text'";

/// A Service whose first step is `first`, and whose second starts a clock for `owner`.
fn docketing(first: &str, owner: &str) -> String {
    format!(
        "name = 'Docketing'\nprice = 10\nsubject = {{ kind = 'trademark', key = 'serial' }}
         steps = [{first}, {{ id = 'reply', do = 'clock', label = 'Reply <now>', due = '90d', \
             remind = ['30d', '7d'], choices = ['respond', 'abandon'], owner = '{owner}' }}]
         [input]\nserial = 'text'"
    )
}

fn setup() -> Setup {
    let work = "{ id = 'work', do = 'work' }";
    let stamped = format!("{work}, {{ id = 'sign', do = 'task', to = 'sign' }}");
    (Setup::new().service("plain", PLAIN).service("monthly", MONTHLY).service("asking", ASKING))
        .service("buyers", &docketing(work, "buyer"))
        .service("members", &docketing(&stamped, "member"))
}

fn order_of(service: &str, fields: Value) -> Value {
    with(json!({"service": service, "serial": "97123456", "max_usd": 100}), fields)
}

/// The day on its test clock of each event of a type.
fn days_of<'e>(events: &'e [Value], kind: &str) -> Vec<&'e str> {
    let of_kind = events.iter().filter(|event| event["type"] == kind);
    of_kind.map(|event| &text(&event["data"]["clock_time"])[..10]).collect()
}

impl Client {
    /// A test clock at noon on the last day of a January that is long past.
    async fn test_clock(&self) -> String {
        let made = self.post("/test_clocks", json!({"frozen_at": "2021-01-31T12:00:00Z"})).await;
        text(&made.expect(201)["id"]).to_owned()
    }

    async fn order_on(&self, clock: &str, service: &str) -> String {
        self.order(order_of(service, json!({"test_clock": clock}))).await
    }

    async fn try_advance(&self, clock: &str, body: Value) -> Answer {
        self.post(&format!("/test_clocks/{clock}/advance"), body).await
    }

    async fn advance(&self, clock: &str, by: &str) -> Value {
        self.try_advance(clock, json!({"by": by})).await.expect(200)
    }
}
