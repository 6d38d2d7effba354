//! The page where a buyer raises a key's cap.

use askama::Template;
use jobledger_schema::{Dollars, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::{
    form::Form,
    visit::{Outcome, Visit},
    words,
};
use crate::operations::Site;

#[derive(Deserialize)]
struct Cap {
    cap_usd: Option<Dollars>,
    max_cap_usd: Option<Dollars>,
    spent_usd: Dollars,
    needed_usd: Option<Dollars>,
    needs_code: bool,
    #[serde(default)]
    can_raise: bool,
    code_goes_to: Option<String>,
    expires_at: Option<Timestamp>,
}

#[derive(Template)]
#[template(path = "cap.html")]
struct CapPage {
    site: Site,
    cap: Cap,
    form: Form,
    wants_code: bool,
    is_raised: bool,
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    visit.by_link();
    let (on_key, mut form, mut raised) = (json!({ "key": id }), visit.form().await?, None);
    if !form.value("resend").is_empty() {
        let sent = visit.mail_code("key.code", on_key.clone(), &mut form).await;
        form.note(sent);
    } else if visit.is_post() {
        let arguments = form.arguments(on_key.clone(), &["cap_usd", "code"]);
        raised = form.note(visit.call("key.raise", arguments).await);
    }
    let (site, wants_code, is_raised) = (visit.node.site(), form.wants_code(), raised.is_some());
    let cap: Cap = match raised {
        Some(cap) => cap,
        None => visit.call("key.cap", on_key).await?,
    };
    if let Some(needed) = cap.needed_usd.filter(|_| !visit.is_post()) {
        form.set("cap_usd", &json!(needed).to_string());
    }
    visit.show(form.status(), &CapPage { site, cap, form, wants_code, is_raised })
}
