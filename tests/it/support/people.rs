//! Signing in, as a person does.

use serde_json::{Value, json};

use super::{Client, Node, text, with};

/// Uses a sign-in link at `node`, and gives a client with the session.
pub async fn sign_in(node: &Node, link: &str) -> Client {
    let path = &link.trim()[link.find("/login/").unwrap()..];
    let session = node.anonymous.post(path, json!({})).await.expect(200);
    node.anonymous.with_key(text(&session["token"]))
}

impl Node {
    /// A new owner's session, from `jobledger login`.
    pub async fn sign_in_owner(&self) -> Client {
        sign_in(self, &self.setup.run(&["login"]).await.succeeded()).await
    }

    /// Makes a member with these fields, and gives their id and a client with their session.
    pub async fn new_member(&self, fields: Value) -> (String, Client) {
        let owner = self.sign_in_owner().await;
        let member = owner.post("/owner/members", with(json!({"name": "A member"}), fields)).await;
        let id = text(&member.expect(201)["id"]).to_owned();
        let link = owner.post(&format!("/owner/members/{id}/login"), json!({})).await.expect(201);
        (id, sign_in(self, text(&link["url"])).await)
    }
}
