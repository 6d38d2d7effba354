//! What a person typed, and what was wrong with it.
//!
//! A field is named as its row's argument is, with dots for nesting, so a refusal's `param` says which
//! field to mark.

use std::collections::HashMap;

use jobledger_schema::Dollars;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::visit::{Problem, Result};
use crate::rules::Code;

/// A member of `value`, which becomes an object if a form said that it was text too.
fn member<'v>(value: &'v mut Value, name: &str) -> &'v mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[name]
}

#[derive(Default)]
pub struct Form {
    typed: HashMap<String, String>,
    /// The fields that were sent to a row.
    sent: Vec<String>,
    pub problem: Option<Problem>,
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

    pub fn value(&self, name: &str) -> &str {
        self.typed.get(name).map_or("", String::as_str)
    }

    /// `arguments`, and those of `fields` that are not blank.
    pub fn arguments(&mut self, mut arguments: Value, fields: &[impl AsRef<str>]) -> Value {
        for name in fields.iter().map(AsRef::as_ref) {
            self.sent.push(name.into());
            let value = match (name, self.value(name)) {
                (_, "") => continue,
                ("agree", _) => json!(true),
                (_, text) if name.ends_with("_usd") => {
                    text.parse().map_or(json!(text), |amount: Dollars| json!(amount))
                }
                (_, text) => json!(text),
            };
            *name.split('.').fold(&mut arguments, member) = value;
        }
        arguments
    }

    /// A row's answer, unless it refused: then the form shows why.
    pub fn note<T>(&mut self, answer: Result<T>) -> Option<T> {
        answer.map_err(|problem| self.problem = Some(problem)).ok()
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
        Some(match reason.strip_prefix(field) {
            _ if self.value(field).is_empty() => "This is needed.".into(),
            Some(predicate) => format!("This{predicate}"),
            None => reason.clone(),
        })
    }

    /// What to say above the page: a problem that is with no one field.
    pub fn alert(&self) -> Option<&str> {
        Some(&self.problem.as_ref().filter(|_| self.marked().is_none())?.reason)
    }

    /// Whether to show the field for a mailed code. Call it once the row has answered.
    pub fn wants_code(&mut self) -> bool {
        let lacked_only_that = self.marked() == Some("code") && self.value("code").is_empty();
        if lacked_only_that && !self.typed.contains_key("code") {
            // The row has mailed one, and nobody made a mistake.
            self.problem = None;
        }
        lacked_only_that || self.typed.contains_key("code")
    }
}
