//! An answer for a terminal.
//!
//! A job, an offer, a refusal and an event have words of their own. An agent gets the JSON beside
//! those words and a person does not, so any other object is shown whole, a field to a line.

use serde_json::{Map, Value};

use crate::{handlers, surfaces::words::Wording};

/// `flags` go at the end of each command that it suggests.
pub fn in_words(json: &str, flags: &str) -> String {
    let Ok(Value::Object(answer)) = serde_json::from_str(json) else { return json.into() };
    let is = |field: &str, words: &[&str]| {
        answer.get(field).and_then(Value::as_str).is_some_and(|it| words.contains(&it))
    };
    let items = answer.get("data").and_then(Value::as_array).filter(|_| is("object", &["list"]));
    let command =
        |action: &str, http: &str, arguments: &str| Some(command(action, http, arguments)? + flags);
    let wording = Wording { noun: "job", names_service: false, command: Some(&command) };
    let words = match items.and_then(|items| items.first()) {
        _ if is("type", &["BLOCKED", "OFFER"]) || is("object", &["job"]) => wording.of(json),
        None if items.is_some() => wording.of(json),
        Some(item) if item["object"] == "job" || item["object"] == "event" => wording.of(json),
        Some(_) => {
            let each = items.into_iter().flatten().flat_map(Value::as_object).map(fields);
            let has_more = answer.get("has_more").is_some_and(|it| it == true);
            let more = has_more.then(|| "There are more: use --starting-after.".into());
            each.chain(more).collect::<Vec<_>>().join("\n\n")
        }
        None => fields(&answer),
    };
    // What a buyer or a worker wrote must not steer the terminal.
    let escaped = |it: char| match it.is_control() && it != '\n' {
        true => format!("\\u{:04x}", it as u32),
        false => it.into(),
    };
    words.chars().map(escaped).collect()
}

fn fields(object: &Map<String, Value>) -> String {
    let says_something = |(name, value): &(&String, &Value)| {
        !value.is_null() && *name != "object" && (*name != "type" || *value != "OK")
    };
    let shown: Vec<_> = object.iter().filter(says_something).collect();
    let width = shown.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let line = |(name, value): &(&String, &Value)| match value.as_str() {
        Some(text) if !text.contains(char::is_control) => format!("{name:width$}  {text}"),
        _ => format!("{name:width$}  {value}"),
    };
    shown.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A `next` as a command to paste. What the caller must fill in is left in capitals.
fn command(action: &str, http: &str, arguments: &str) -> Option<String> {
    let mut arguments: Map<String, Value> = serde_json::from_str(arguments).ok()?;
    arguments.extend(http.split_once("?service=").map(|(_, id)| ("service".into(), id.into())));
    let operation = match action {
        "order" if arguments.contains_key("service") => &**handlers::orders::ORDER,
        "order" => &handlers::jobs::AGAIN,
        name => handlers::named(name)?,
    };
    let typed = |name: &str, value: &Value| match value {
        Value::Null => Some(name.to_uppercase()),
        Value::String(text) => shlex::try_quote(text).ok().map(String::from),
        other => shlex::try_quote(&other.to_string()).ok().map(String::from),
    };
    let bare = super::positionals(operation);
    let mut words = vec![format!("jobledger {}", operation.command())];
    for name in &bare {
        words.push(typed(name, arguments.get(*name).unwrap_or(&Value::Null))?);
    }
    for (name, value) in arguments.iter().filter(|(name, _)| !bare.contains(&name.as_str())) {
        let (flag, value) = (super::long(name, |_| false), typed(name, value)?);
        let joiner = if value.trim_start_matches(['\'', '"']).starts_with('-') { '=' } else { ' ' };
        words.push(format!("{}{joiner}{value}", shlex::try_quote(&format!("--{flag}")).ok()?));
    }
    Some(words.join(" ")).filter(|line| !line.contains(char::is_control))
}
