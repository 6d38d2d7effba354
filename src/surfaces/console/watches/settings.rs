//! The form that adds a watch, or changes one.

use askama::Template;
use indexmap::IndexMap;
use jobledger_schema::{BuyerId, WatchId, event::EventType};
use serde_json::{Map, Value, json};

use super::{back_to, read, secret, show_form};
use crate::{
    handlers::{
        views::watch::WatchView,
        watches::{self, settings::sendable_to},
    },
    rules::Error,
    surfaces::{
        console::{
            frame::{Console, Frame},
            notice::Deed,
        },
        pages::{
            form::Form,
            visit::{Outcome, Result},
            words::label,
        },
    },
};

/// Each type or family has a box, whose name is this and its pattern.
const TYPE_BOX: &str = "type:";

#[derive(Template)]
#[template(path = "console/watch/settings.html")]
struct SettingsPage<'a> {
    frame: &'a Frame,
    /// `None` until it is added.
    watch: Option<WatchView>,
    owner: Option<BuyerId>,
    form: &'a Form,
}

impl SettingsPage<'_> {
    /// The types that the watch could be sent, by family.
    fn families(&self) -> IndexMap<&'static str, Vec<EventType>> {
        let mut families = IndexMap::<_, Vec<_>>::new();
        for kind in sendable_to(self.owner).iter() {
            let family = kind.as_str().split('.').next().unwrap_or_default();
            families.entry(family).or_default().push(kind);
        }
        families
    }

    fn is_ticked(&self, pattern: &str) -> bool {
        ticked(self.form).any(|it| it == pattern)
    }

    fn has_a_tick(&self, family: &str) -> bool {
        ticked(self.form).any(|it| it.split('.').next() == Some(family))
    }

    fn has_advanced_settings(&self) -> bool {
        let has_headers = self.watch.as_ref().is_some_and(|it| !it.header_names.is_empty());
        let is_filled = ["rate", "headers"].iter().any(|it| !self.form.value(it).is_empty());
        has_headers || is_filled || self.form.value("ordering") != "job"
    }
}

fn ticked(form: &Form) -> impl Iterator<Item = &str> {
    form.fields().filter_map(|(name, _)| name.strip_prefix(TYPE_BOX))
}

/// `Name: value` on each line.
fn headers_in(text: &str) -> Result<Map<String, Value>> {
    let mut headers = Map::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let refuse = |fault| Error::invalid("headers", format!("Line {number} {fault}."));
        let (name, value) =
            line.split_once(':').ok_or_else(|| refuse("needs a name, a colon and a value"))?;
        if headers.insert(name.trim().into(), value.trim().into()).is_some() {
            return Err(refuse("repeats a name").into());
        }
    }
    Ok(headers)
}

/// `unless_typed`, with what the form has.
fn arguments(form: &mut Form, unless_typed: Value) -> Result<Value> {
    let fields = ["url", "description", "ordering", "rate", "headers"];
    let mut arguments = form.arguments(unless_typed, &fields);
    let types = Vec::from_iter(ticked(form));
    arguments["types"] = if types.is_empty() { json!(["*"]) } else { json!(types) };
    if !form.value("headers").is_empty() {
        arguments["headers"] = headers_in(form.value("headers"))?.into();
    }
    Ok(arguments)
}

pub async fn create(console: &Console<'_>, mut form: Form) -> Outcome {
    let Console { visit, frame } = console;
    if visit.is_post() {
        let mut unless_typed = json!({ "url": "" });
        if !form.value("history").is_empty() {
            unless_typed["after"] = 0.into();
        }
        let creating = async {
            let arguments = arguments(&mut form, unless_typed)?;
            visit.submit_once(&watches::CREATE, arguments, &form).await
        };
        let created = creating.await;
        if let Some(created) = form.note(created) {
            return secret::show(console, "The watch is added", created);
        }
    } else {
        form.set("ordering", "job");
    }
    let page = SettingsPage { frame, watch: None, owner: frame.buyer(), form: &form };
    show_form(console, form.status(), &page)
}

pub async fn edit(console: &Console<'_>, id: WatchId, mut form: Form) -> Outcome {
    let (Console { visit, frame }, watch) = (console, read(console, id).await?);
    if visit.is_post() {
        let mut unless_typed = json!({ "id": id, "url": "", "description": null, "rate": null });
        if !form.value("drop_headers").is_empty() {
            unless_typed["headers"] = Value::Null;
        }
        let saving = async {
            let mut arguments = arguments(&mut form, unless_typed)?;
            // Sending a URL, even the same one, makes it the sender's and hurries the retries.
            if watch.url.text().as_deref() == Some(form.value("url")) {
                arguments["url"] = Value::Null;
            }
            visit.submit(&watches::UPDATE, arguments).await
        };
        let saved = saving.await;
        if form.note(saved).is_some() {
            return Ok(back_to(console, id, Deed::Saved));
        }
    } else {
        fill(&mut form, &watch);
    }
    let page = SettingsPage { frame, owner: watch.buyer, watch: Some(watch), form: &form };
    show_form(console, form.status(), &page)
}

fn fill(form: &mut Form, watch: &WatchView) {
    form.set("url", &watch.url.text().unwrap_or_default());
    form.set("description", &watch.description.text().unwrap_or_default());
    form.set("ordering", watch.ordering.as_str());
    form.set("rate", &watch.rate.map(|rate| rate.to_string()).unwrap_or_default());
    for pattern in watch.types.iter().filter(|_| !watch.has_every_type()) {
        form.set(&format!("{TYPE_BOX}{pattern}"), "on");
    }
}
