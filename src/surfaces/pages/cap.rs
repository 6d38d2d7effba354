//! The page where a buyer raises a key's cap.

use askama::Template;
use jobledger_schema::{Dollars, Timestamp};
use serde::{Deserialize, de::IgnoredAny};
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
    let on_key = json!({ "key": id });
    let cap: Cap = visit.call("key.cap", on_key.clone()).await?;
    let (mut form, mut raised) = (visit.form().await?, None);
    if !form.value("resend").is_empty() {
        form.set("code", "");
        form.note(visit.call::<IgnoredAny>("key.code", on_key).await);
    } else if visit.is_post() {
        let answer = visit.call("key.raise", form.arguments(on_key, &["cap_usd", "code"])).await;
        raised = form.note(answer);
    }
    let (site, wants_code, is_raised) = (visit.node.site(), form.wants_code(), raised.is_some());
    visit.show(
        form.status(),
        &CapPage { site, cap: raised.unwrap_or(cap), form, wants_code, is_raised },
    )
}
