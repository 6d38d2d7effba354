//! The secret that signs a watch's requests: showing it, and replacing it.

use askama::Template;
use jobledger_schema::WatchId;
use serde::Deserialize;
use serde_json::json;

use super::{read, show_form};
use crate::{
    handlers::{views::watch::WatchView, watches},
    operations::Reply,
    surfaces::{
        console::frame::{Console, Frame},
        pages::{form::Form, visit::Outcome},
    },
};

/// How long the secret that is replaced can go on signing, in seconds. The first is offered.
const OVERLAPS: [(&str, &str); 3] = [
    ("86400", "For 24 hours, while I deploy the new one"),
    ("604800", "For 7 days"),
    ("0", "Stop it now: it has leaked"),
];

#[derive(Deserialize)]
struct Revealed {
    id: WatchId,
    secret: String,
}

#[derive(Template)]
#[template(path = "console/watch/secret.html")]
struct SecretPage<'a> {
    frame: &'a Frame,
    heading: &'a str,
    watch: Revealed,
}

/// Answers the post that made a secret. A second tap or a reload repeats that post, and so gets the same one.
pub fn show(console: &Console<'_>, heading: &str, made: Reply<WatchView>) -> Outcome {
    console.show(&SecretPage { frame: &console.frame, heading, watch: made.read_as()? })
}

#[derive(Template)]
#[template(path = "console/watch/rotate.html")]
struct RotatePage<'a> {
    frame: &'a Frame,
    watch: WatchView,
    form: &'a Form,
}

pub async fn rotate(console: &Console<'_>, id: WatchId, mut form: Form) -> Outcome {
    let Console { visit, frame } = console;
    if visit.is_post() {
        let arguments = form.arguments(json!({ "id": id }), &["overlap_seconds"]);
        let rotated = visit.submit_once(&watches::ROTATE, arguments, &form).await;
        if let Some(rotated) = form.note(rotated) {
            return show(console, "The new secret", rotated);
        }
    } else {
        form.set("overlap_seconds", OVERLAPS[0].0);
    }
    let page = RotatePage { frame, watch: read(console, id).await?, form: &form };
    show_form(console, form.status(), &page)
}
