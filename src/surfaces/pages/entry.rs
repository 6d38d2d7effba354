//! The page that a buyer reaches without a link. It shows nothing of the ask until the code is right.

use askama::Template;
use serde_json::json;

use super::{
    form::Form,
    visit::{Outcome, Problem, Visit},
};
use crate::{
    handlers::ask_entry,
    operations::Site,
    rules::{Code, codes},
};

#[derive(Template)]
#[template(path = "ask/entry.html")]
struct EntryPage {
    site: Site,
    form: Form,
    is_mailed: bool,
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    visit.by_link();
    let (mut form, mut entry) = (visit.form().await?, None);
    if !form.value("resend").is_empty() {
        let sent = visit.mail_code(&ask_entry::OPEN, json!({ "id": id }), &mut form).await;
        form.note(sent);
    } else if visit.is_post() {
        let answer =
            visit.submit(&ask_entry::OPEN, form.arguments(json!({ "id": id }), &["code"])).await;
        entry = form.note(answer);
    }
    let is_final = |it: &mut Problem| {
        matches!(it.code, Code::NotAllowed | Code::LinkExpired) || it.reason == codes::LOCKED
    };
    if let Some(problem) = form.problem.take_if(is_final) {
        return Err(problem);
    }
    let link = entry.as_ref().and_then(|entry| entry.url.as_deref());
    if let Some(path) = link.and_then(|link| link.strip_prefix(&visit.node.public_url)) {
        return Ok(visit.go_to(path));
    }
    let is_mailed = form.has_new_code || entry.is_some();
    visit.show(form.status(), &EntryPage { site: visit.node.site(), form, is_mailed })
}
