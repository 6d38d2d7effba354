//! The story's members, buyers and their cash.

use super::{jobs::*, *};
use crate::account::sign_in_buyer;

impl Story {
    pub(super) async fn a_member_who_leaves(&self) {
        let owner = self.kept.client("owner", &self.node.url);
        let clerk = call(&owner, "/owner/members", json!({"name": "Example Clerk"})).await;
        let clerk = format!("/owner/members/{}", text(&clerk["id"]));
        call(&owner, &clerk, json!({"email": "clerk@example.com"})).await;
        call(&owner, &format!("{clerk}/remove"), json!({})).await;
    }

    /// Gives the agent and its first tokens.
    pub(super) async fn an_agent_that_connects(&mut self) -> (Connector, Value) {
        let email = "person@example.com";
        self.node.new_buyer(json!({"name": "Example Person", "email": email})).await;
        let (_, person) = sign_in_buyer(&self.node, &mut self.mailbox, email).await;
        let connector = Connector::register(&self.node.anonymous, json!({})).await;
        let tokens = connector.connect(&person, 20).await;
        (connector, tokens)
    }

    pub(super) async fn a_subscription_that_falls_behind(&self) {
        let fields = json!({"name": "Example Subscriber", "credit_limit_usd": 29});
        let (id, buyer) = self.node.new_buyer(fields).await;
        let test_clock = new_test_clock(&buyer).await;
        buyer.order(with(docket_watch(), json!({"test_clock": test_clock}))).await;
        self.work(summary()).await;
        advance(&buyer, &test_clock, "29d").await;
        for (kind, usd) in [("received", 100), ("returned", 10), ("credited", 1)] {
            let payment =
                json!({"kind": kind, "amount_usd": usd, "reference": format!("ex-{kind}")});
            call(&self.node.operator, &format!("/owner/buyers/{id}/payments"), payment).await;
        }
        advance(&buyer, &test_clock, "1d").await;
        let renewal = buyer.list("/jobs").await.remove(0);
        buyer.act(text(&renewal["id"]), "cancel", json!({})).await.expect(200);
    }
}
