//! The page where a buyer raises a key's cap.

use askama::Template;
use serde_json::json;

use super::{
    form::Form,
    visit::{Outcome, Visit},
    words,
};
use crate::{
    handlers::caps::{self, ByKey, CapPage, CapView},
    operations::Site,
    surfaces::pages::visit::id_in,
};

#[derive(Template)]
#[template(path = "cap.html")]
struct Page<'a> {
    site: Site,
    cap: &'a CapView,
    /// `None` once the cap is raised, which uses up the link.
    link: Option<&'a CapPage>,
    form: Form,
    wants_code: bool,
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    visit.by_link();
    let (site, key, mut form) = (visit.node.site(), id_in(id)?, visit.form().await?);
    if !form.value("resend").is_empty() {
        let sent = visit.mail_code(&caps::SEND_CODE, json!({ "key": key }), &mut form).await;
        form.note(sent);
    } else if visit.is_post() {
        let arguments = form.arguments(json!({ "key": key }), &["cap_usd", "code"]);
        if let Some(cap) = &form.note(visit.submit(&caps::RAISE, arguments).await) {
            return visit.show(200, &Page { site, cap, link: None, form, wants_code: false });
        }
    }
    let (wants_code, link) = (form.wants_code(), visit.call(&caps::GET, ByKey { key }).await?);
    if !visit.is_post() {
        form.set("cap_usd", &json!(link.needed_usd).to_string());
    }
    visit.show(form.status(), &Page { site, cap: &link.cap, link: Some(&link), form, wants_code })
}
