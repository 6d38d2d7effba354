//! A buyer's API keys, among them those that it has granted to hosted agents.

use std::time::Duration;

use askama::Template;
use jiff::civil::Date;
use jobledger_schema::{Dollars, KeyId};
use serde::Deserialize;
use serde_json::json;

use super::ROOT;
use crate::{
    handlers::{account_keys, views::key::KeyView},
    operations::{List, input::ById},
    surfaces::{
        console::{
            frame::{Console, Frame},
            listed::Listed,
            names::Names,
            notice::{self, Deed},
            text::{Moment, Money, Short},
        },
        pages::{form::Form, visit::Outcome, words::label},
    },
};

/// What the form offers, so that a key has no cap only by choice.
const CAP_OFFERED_USD: &str = "100";
const CAP_SHOWN: &str = "cap_shown";

#[derive(Template)]
#[template(path = "account/keys.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    keys: List<KeyView>,
    names: Names,
    form: &'a Form,
}

#[derive(Deserialize)]
struct Made {
    secret: String,
    read_only: bool,
    cap_usd: Option<Dollars>,
}

#[derive(Template)]
#[template(path = "account/new_key.html")]
struct MadePage<'a> {
    frame: &'a Frame,
    public_url: &'a str,
    name: &'a str,
    key: Made,
}

/// The post answers with the secret. A second tap or a reload repeats that post, and so gets the same key.
pub async fn list(account: &mut Console<'_>) -> Outcome {
    let mut form = account.visit.form().await?;
    let Console { visit, frame } = &*account;
    if visit.is_post() {
        let read_only = !form.value("read_only").is_empty();
        let fields = ["name", "expires_at", "cap_usd"];
        let fields = if read_only { &fields[..2] } else { &fields };
        let mut arguments = form.arguments(json!({ "read_only": read_only }), fields);
        if let Ok(next_day) = form.value("expires_at").parse().and_then(Date::tomorrow) {
            arguments["expires_at"] =
                json!(frame.zone()?.start_of(next_day) - Duration::from_millis(1));
        }
        let made = visit.submit_once(&account_keys::CREATE, arguments, &form).await;
        if let Some(made) = form.note(made) {
            let (public_url, name) = (&visit.node.public_url, form.value("name"));
            return account.show(&MadePage { frame, public_url, name, key: made.read_as()? });
        }
    } else {
        form.set("cap_usd", CAP_OFFERED_USD);
    }
    let keys = visit.call(&account_keys::LIST, frame.paging()?).await?;
    visit.show(form.status(), &ListPage { frame, keys, names: Names::default(), form: &form })
}

#[derive(Template)]
#[template(path = "account/key.html")]
struct KeyPage<'a> {
    frame: &'a Frame,
    key: KeyView,
    form: &'a Form,
}

pub async fn page(account: &mut Console<'_>, id: KeyId) -> Outcome {
    let mut form = account.visit.form().await?;
    let Console { visit, frame } = &*account;
    let key = visit.call(&account_keys::GET, ById { id }).await?;
    if visit.is_post() {
        // A cap that was left alone may have been changed elsewhere since the form was shown.
        let arguments = match form.value("cap_usd") == form.value(CAP_SHOWN) {
            true => form.arguments(json!({ "id": id }), &["name"]),
            false => form.arguments(json!({ "id": id, "cap_usd": null }), &["name", "cap_usd"]),
        };
        if form.note(visit.submit(&account_keys::UPDATE, arguments).await).is_some() {
            return Ok(notice::go_to(account, &format!("{ROOT}/keys/{id}"), Deed::Saved));
        }
    } else {
        form.set("name", &key.name.text().unwrap_or_default());
        let cap = key.cap_usd.map(|cap| json!(cap).to_string()).unwrap_or_default();
        ["cap_usd", CAP_SHOWN].iter().for_each(|field| form.set(field, &cap));
    }
    visit.show(form.status(), &KeyPage { frame, key, form: &form })
}

#[derive(Template)]
#[template(path = "account/revoke.html")]
struct RevokePage<'a> {
    frame: &'a Frame,
    key: KeyView,
}

pub async fn revoke(account: &Console<'_>, id: KeyId) -> Outcome {
    let Console { visit, frame } = account;
    if visit.is_post() {
        visit.call(&account_keys::REVOKE, ById { id }).await?;
        return Ok(notice::go_to(account, &format!("{ROOT}/keys"), Deed::KeyRevoked));
    }
    account.show(&RevokePage { frame, key: visit.call(&account_keys::GET, ById { id }).await? })
}
