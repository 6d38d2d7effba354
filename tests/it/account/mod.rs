//! Buyers who sign in, and their pages.

mod pages;
mod session;
mod sign_up;

use serde_json::{Value, json};

use crate::support::*;

/// A brand with one Service, `note`, at $49, and these lines in its `brand.toml`.
pub fn brand_with(settings: &str, mailbox: &Mailbox) -> Setup {
    let setup = Setup::new().service("note", "name = 'Note'\nprice = 49\n[input]\ntext = 'text'");
    setup
        .write_brand_file("brand.toml", format!("name = 'acme'\nversion = 2026-10-25\n{settings}"));
    setup.env("JOBLEDGER_SMTP_URL", &mailbox.url)
}

pub fn note() -> Value {
    json!({"service": "note", "text": "Hello", "max_usd": 49})
}

/// Asks for a buyer's sign-in link, and gives its path.
pub async fn mailed_link(node: &Node, mailbox: &mut Mailbox, email: &str) -> String {
    node.anonymous.post("/account/sign-in", json!({"email": email})).await.expect(202);
    let letter = mailbox.next().await;
    assert_eq!(letter.to, [email]);
    letter.link()[letter.link().find("/account/").unwrap()..].into()
}

/// Signs in, or up, with this address. Gives the buyer's id, and a client whose key is the session's token.
pub async fn sign_in_buyer(node: &Node, mailbox: &mut Mailbox, email: &str) -> (String, Client) {
    let link = mailed_link(node, mailbox, email).await;
    let session = node.anonymous.post(&link, json!({})).await.expect(200);
    (text(&session["buyer"]).into(), node.anonymous.with_key(text(&session["token"])))
}
