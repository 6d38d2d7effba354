//! From what a caller sent to a row's typed input, or to a refusal that names the field.

use jobledger_schema::text::nearest;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Row, field_names::PlainNames};
use crate::rules::{Code, Refusal, Result};

pub const BODY_BYTES_MAX: usize = 1 << 20;
const NESTING_MAX: usize = 32;
/// A reason quotes no more than this of what the caller sent.
const QUOTED_CHARACTERS_MAX: usize = 200;

/// Reads a body as a JSON object. An empty body is `{}`.
pub fn parse_body(body: &[u8]) -> Result<Map<String, Value>> {
    let refuse = |reason: String| Refusal::new(Code::BodyInvalid, reason);
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    if nesting(body) > NESTING_MAX {
        return Err(refuse(format!("The body is nested more than {NESTING_MAX} levels deep.")));
    }
    match serde_json::from_slice(body).and_then(|PlainNames| serde_json::from_slice(body)) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(_) => Err(refuse("The body must be a JSON object, in braces.".into())),
        Err(error) => Err(refuse(format!("The body is not valid JSON: {error}."))),
    }
}

/// Counted before parsing, so that the limit is this one and not the parser's own.
fn nesting(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Roughly the memory that a parsed value holds, which for many small items is far more than its text.
pub(super) fn bytes_held(members: &Map<String, Value>) -> usize {
    fn of(value: &Value) -> usize {
        size_of::<Value>()
            + match value {
                Value::String(text) => text.len(),
                Value::Number(number) => number.as_str().len(),
                Value::Array(items) => items.iter().map(of).sum(),
                Value::Object(members) => bytes_held(members),
                Value::Null | Value::Bool(_) => 0,
            }
    }
    members.iter().map(|(name, value)| name.len() + of(value)).sum()
}

/// A caller's text, cut to a length that suits a sentence.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARACTERS_MAX) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// " Did you mean …?", if anything is known.
pub(super) fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map(|name| format!(" Did you mean {name}?")).unwrap_or_default()
}

impl Row {
    fn properties(&self) -> Option<&Map<String, Value>> {
        self.input.get("properties")?.as_object()
    }

    /// Adds an argument that came as text, in a path or a query, as the type that this row gives it.
    pub fn add_text(&self, arguments: &mut Map<String, Value>, name: &str, text: &str) -> Result {
        let kind = self.properties().and_then(|known| known.get(name)?.get("type"));
        let is_text =
            |kind: &Value| kind == "string" || kind.as_array().is_some_and(|it| it[0] == "string");
        let parsed = kind.filter(|kind| !is_text(kind)).and_then(|_| text.parse::<Value>().ok());
        let value =
            parsed.filter(|it| it.is_number() || it.is_boolean()).unwrap_or_else(|| text.into());
        match arguments.insert(name.into(), value.clone()) {
            Some(other) if other != value => {
                let name = excerpt(name);
                Err(Refusal::invalid(
                    &name,
                    format!("{name} is given twice, with different values."),
                ))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn decode<T: DeserializeOwned>(row: &Row, arguments: &Map<String, Value>) -> Result<T> {
    let known = || row.properties().into_iter().flat_map(Map::keys).map(String::as_str);
    let unknown = |name: &&String| !known().any(|it| it == *name);
    if let Some(name) = arguments.keys().filter(|_| !row.takes_service_fields).find(unknown) {
        let advice = suggestion(name, known().filter(|it| !row.has_in_path(it)));
        let name = excerpt(name);
        return Err(Refusal::invalid(&name, format!("{} has no field {name}.{advice}", row.name)));
    }

    let required = row.input.get("required").and_then(Value::as_array).into_iter().flatten();
    let is_absent = |name: &&str| arguments.get(*name).is_none_or(Value::is_null);
    let missing: Box<[String]> =
        required.filter_map(Value::as_str).filter(is_absent).map(String::from).collect();
    if let Some(first) = missing.first() {
        let refusal =
            Refusal::invalid(first, format!("{} needs {}.", row.name, missing.join(" and ")));
        return Err(Refusal { missing, ..refusal });
    }

    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let name = error.path().to_string();
        match arguments.get(&name).and_then(Value::as_str).filter(|_| row.has_in_path(&name)) {
            Some(text) => {
                let reason = format!("Nothing is called {}: {}.", excerpt(text), error.inner());
                Refusal::new(Code::NotFound, reason).param(name)
            }
            None => {
                let cause = excerpt(&error.inner().to_string());
                Refusal::invalid(&name, format!("{name} is not valid: {cause}."))
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(levels: usize) -> String {
        format!("{{\"a\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1))
    }

    #[test]
    fn nesting_is_refused_just_past_its_limit() {
        assert!(parse_body(nested(NESTING_MAX).as_bytes()).is_ok());
        let refusal = parse_body(nested(NESTING_MAX + 1).as_bytes()).unwrap_err();
        assert!(refusal.reason.contains("nested"), "{refusal}");
    }

    #[test]
    fn a_name_that_would_be_misread_is_refused_at_any_depth() {
        for (body, cause) in [
            (r#"{"a":[{"b":1,"\u0062":2}]}"#, "b is given twice"),
            (r#"{"a":{"$serde_json::private::RawValue":"[[]]"}}"#, "reserved"),
        ] {
            let refusal = parse_body(body.as_bytes()).unwrap_err();
            assert!(refusal.reason.contains(cause), "{refusal}");
        }
        assert!(parse_body(br#"{"a":{"a":-1},"b":[1,0.5,1e400,-0,true,null,"a"]}"#).is_ok());
    }

    #[test]
    fn an_object_that_the_parser_would_take_for_a_number_is_refused() {
        let refusal =
            parse_body(br#"{"x":{"\u0024serde_json::private::Number":"12"}}"#).unwrap_err();
        assert!(refusal.reason.contains("reserved"), "{refusal}");
        assert_eq!(parse_body(br#"{"x":1.50}"#).unwrap()["x"].to_string(), "1.50");
    }

    #[test]
    fn brackets_in_text_are_not_nesting() {
        let body = format!(r#"{{"a":"\"{}\\","b":[]}}"#, "[".repeat(100));
        assert_eq!(nesting(body.as_bytes()), 2);
    }

    #[test]
    fn a_body_as_an_editor_saves_it_reads_as_a_clean_one() {
        assert_eq!(parse_body(b"\xef\xbb\xbf{\r\n\"a\": 1}\r\n"), parse_body(b"{\"a\":1}"));
        assert_eq!(parse_body(b" \n"), Ok(Map::new()));
    }
}
