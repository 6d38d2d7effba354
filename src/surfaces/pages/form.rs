//! What a person typed, and what was wrong with it.
//!
//! A field is named as its operation's argument is, with dots for nesting, so a refusal's `param` says which
//! field to mark.

use std::collections::BTreeMap;

use jobledger_schema::Dollars;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{
    visit::{Problem, Result},
    words,
};
use crate::rules::{Code, Error};

/// The fields that a page fills in itself, or that hold a secret.
const NOT_WRITTEN: [&str; 10] =
    ["act", "agree", "code", "cost", "do", "key", "once", "resend", "seen", "shown_sha256"];

/// A member of `value`, which becomes an object if a form said that it was text too.
fn member<'v>(value: &'v mut Value, name: &str) -> &'v mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[name]
}

/// A number that is no amount stays a number, so that its refusal says what is wrong with it.
fn amount(text: &str) -> Value {
    let as_a_number = |_| text.parse().map(Value::Number);
    text.parse().map(|amount: Dollars| json!(amount)).or_else(as_a_number).unwrap_or(json!(text))
}

/// A reason that starts with its argument's name, and perhaps its value, as it reads beside the field.
fn without_name(reason: &str, name: &str) -> Option<String> {
    let rest = reason.strip_prefix(name)?;
    if let Some(aside) = rest.strip_prefix(", ") {
        return Some(format!("This {}", aside.split_once(", ")?.1));
    }
    let rest = rest.strip_prefix(' ')?;
    Some(if rest.starts_with(char::is_lowercase) { format!("This {rest}") } else { rest.into() })
}

#[derive(Default)]
pub struct Form {
    typed: BTreeMap<String, String>,
    /// The fields that were sent to an operation.
    sent: Vec<String>,
    pub problem: Option<Problem>,
    /// Whether this post had a new code mailed.
    pub has_new_code: bool,
}

impl Form {
    pub fn parse(body: &[u8]) -> Self {
        let mut form = Self::default();
        form_urlencoded::parse(body).for_each(|(name, value)| form.set(&name, &value));
        form
    }

    pub fn set(&mut self, name: &str, value: &str) {
        // A browser sends each line break of a text area as CRLF.
        self.typed.insert(name.into(), value.replace("\r\n", "\n").trim().into());
    }

    /// A secret that tells this showing of the form from any other.
    pub fn once(&self) -> String {
        hex::encode(rand::random::<[u8; 16]>())
    }

    pub fn value(&self, name: &str) -> &str {
        self.typed.get(name).map_or("", String::as_str)
    }

    pub fn forget(&mut self, names: &[&str]) {
        self.typed.retain(|name, _| !names.contains(&name.as_str()));
    }

    pub fn fields(&self) -> impl Iterator<Item = (&String, &String)> {
        self.typed.iter().filter(|(_, value)| !value.is_empty())
    }

    /// What the person wrote or chose, by label, for a page that has no form left to keep it in.
    pub fn written(&self) -> Vec<(String, String)> {
        let is_theirs = |name: &str| !NOT_WRITTEN.contains(&name) && name.matches('.').count() < 2;
        let label = |name: &str| words::label(name.rsplit('.').next().unwrap_or(name));
        let written = self.fields().filter(|(name, _)| is_theirs(name));
        written.map(|(name, value)| (label(name), value.clone())).collect()
    }

    /// `arguments`, and those of `fields` that are not blank.
    pub fn arguments(&mut self, mut arguments: Value, fields: &[impl AsRef<str>]) -> Value {
        for name in fields.iter().map(AsRef::as_ref) {
            self.sent.push(name.into());
            let value = match (name, self.value(name)) {
                (_, "") => continue,
                ("agree", _) => json!(true),
                (
                    "amount_usd" | "cap_usd" | "fee_usd" | "returns_usd" | "receipt.fee_usd",
                    text,
                ) => amount(text),
                ("rate" | "overlap_seconds", text) => {
                    text.parse().map_or(json!(text), |number: i64| json!(number))
                }
                (_, text) => json!(text),
            };
            *name.split('.').fold(&mut arguments, member) = value;
        }
        arguments
    }

    /// An operation's answer, unless it refused: then the form shows why.
    pub fn note<T>(&mut self, answer: Result<T>) -> Option<T> {
        answer.map_err(|problem| self.problem = Some(problem)).ok()
    }

    /// Refuses a post whose button has no use for one of `fields`, rather than drop what is in it.
    pub fn require_blank(&mut self, fields: &[impl AsRef<str>], reason: &str) -> Result<()> {
        let mut names = fields.iter().map(AsRef::as_ref);
        let Some(name) = names.find(|it| !self.value(it).is_empty()) else { return Ok(()) };
        self.sent.push(name.into());
        Err(Error::invalid(name, reason).into())
    }

    pub fn status(&self) -> u16 {
        self.problem.as_ref().map_or(200, |problem| problem.status)
    }

    /// The field that the problem is with.
    fn marked(&self) -> Option<&str> {
        let problem = self.problem.as_ref().filter(|it| it.code == Code::InputInvalid)?;
        let param = problem.param.as_deref()?;
        let is_within = |field: &str| field.split_once('.').is_some_and(|(it, _)| it == param);
        self.sent.iter().map(String::as_str).find(|field| *field == param || is_within(field))
    }

    /// What to say beside a field.
    pub fn error(&self, field: &str) -> Option<String> {
        let reason = &self.problem.as_ref().filter(|_| self.marked() == Some(field))?.reason;
        let is_blank =
            self.value(field).is_empty() && self.value(&format!("{field}.url")).is_empty();
        Some(match is_blank {
            true => "This is needed.".into(),
            false => without_name(reason, field).unwrap_or_else(|| reason.clone()),
        })
    }

    /// What to say above the page: a problem that is with no one field.
    pub fn alert(&self) -> Option<String> {
        self.problem.as_ref().filter(|_| self.marked().is_none()).map(Problem::in_words)
    }

    /// Whether to show the field for a mailed code. Call it once the operation has answered.
    pub fn wants_code(&mut self) -> bool {
        let lacked_only_that = self.marked() == Some("code") && self.value("code").is_empty();
        if lacked_only_that && !self.typed.contains_key("code") {
            // The operation has mailed one, and nobody made a mistake.
            self.problem = None;
        }
        lacked_only_that || self.typed.contains_key("code")
    }
}

#[cfg(test)]
mod tests {
    use super::without_name;

    #[test]
    fn a_reason_reads_as_a_sentence_beside_its_field() {
        for (reason, said) in [
            ("day must be a date.", Some("This must be a date.")),
            ("day 2028-12-31 is too late.", Some("2028-12-31 is too late.")),
            ("day, 2020-01-01T23:59:59.999Z, has passed.", Some("This has passed.")),
            ("days are counted in UTC.", None),
        ] {
            assert_eq!(without_name(reason, "day").as_deref(), said);
        }
    }
}
