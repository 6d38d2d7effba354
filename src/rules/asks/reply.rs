//! Whether what a party sent is what their ask wants.

use jobledger_schema::{
    Act,
    brand::{Fields, Kind, Request},
    text::nearest,
};
use serde_json::{Map, Value, json};

use crate::rules::{Error, Result, files::Mentions};

/// What a party sent.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub answers: Option<Map<String, Value>>,
    pub name: Option<String>,
    pub agree: Option<bool>,
    pub choice: Option<String>,
    pub person: Option<Map<String, Value>>,
    /// Whether they decline, and why if they said.
    pub decline: Option<Option<String>>,
    /// The hash of what they say that they were shown.
    pub shown_sha256: Option<String>,
}

/// A reply that fits its ask.
pub enum Deed {
    /// `answers` is the step's result.
    Act {
        answers: Map<String, Value>,
        choice: Option<String>,
    },
    Decline {
        reason: Option<String>,
    },
}

impl Reply {
    pub fn files(&self) -> Mentions {
        self.answers.as_ref().map(Mentions::among).unwrap_or_default()
    }

    pub fn deed(&self, request: &Request) -> Result<Deed> {
        self.require_only_fields_for(request.to)?;
        if let Some(reason) = self.decline.clone() {
            return Ok(Deed::Decline { reason });
        }
        if self.agree == Some(false) {
            return Err(Error::invalid("agree", "To say no, send decline instead."));
        }
        let to = request.to;
        let answers = match to {
            Act::Answer | Act::Upload => items(request, needed(&self.answers, "answers", to)?)?,
            Act::Sign => only("name", json!(needed(&self.name, "name", to)?)),
            Act::Consent => only("agree", json!(needed(&self.agree, "agree", to)?)),
            Act::Grant => {
                let scope = request.permission.as_ref().map(|it| &it.scope);
                let mut answers = only("agree", json!(needed(&self.agree, "agree", to)?));
                answers.insert("scope".into(), json!(scope));
                answers
            }
            Act::Decide => {
                let choice = Kind::Enum { values: request.choices.clone() };
                checked("choice", choice, json!(needed(&self.choice, "choice", to)?))?
            }
            Act::Direct => {
                checked("person", Kind::Person, json!(needed(&self.person, "person", to)?))?
            }
        };
        Ok(Deed::Act { answers, choice: self.choice.clone() })
    }

    /// A field that would be ignored is refused: its sender meant something by it.
    fn require_only_fields_for(&self, to: Act) -> Result {
        let fields = [
            ("answers", self.answers.is_some(), to.fills_items()),
            ("agree", self.agree == Some(true), to.is_revocable() || to == Act::Sign),
            ("choice", self.choice.is_some(), to == Act::Decide),
            ("person", self.person.is_some(), to == Act::Direct),
        ];
        for (name, _, belongs) in fields.into_iter().filter(|(_, is_given, _)| *is_given) {
            if self.decline.is_some() {
                return Err(Error::invalid(name, format!("Send {name} or decline, not both.")));
            }
            if !belongs {
                return Err(Error::invalid(name, format!("An ask to {to} takes no {name}.")));
            }
        }
        Ok(())
    }
}

fn needed<'a, T>(value: &'a Option<T>, name: &str, to: Act) -> Result<&'a T> {
    value
        .as_ref()
        .ok_or_else(|| Error::invalid(name, format!("An ask to {to} needs {name}.")).fillable())
}

/// `{name: value}`, if the value is of that kind.
fn checked(name: &str, kind: Kind, value: Value) -> Result<Map<String, Value>> {
    let object = only(name, value);
    Fields::of_one(name, kind).check(&object, &[])?;
    Ok(object)
}

fn only(name: &str, value: Value) -> Map<String, Value> {
    Map::from_iter([(name.into(), value)])
}

/// An answer is any value that is not blank, and an upload is a file.
fn items(request: &Request, answers: &Map<String, Value>) -> Result<Map<String, Value>> {
    let ids = || request.items.iter().map(|item| item.id.as_str());
    if let Some(unknown) = answers.keys().find(|name| ids().all(|id| id != *name)) {
        let hint = match nearest(unknown, ids()) {
            Some(id) => format!("The nearest is {id}."),
            None => format!("The items are: {}.", ids().collect::<Vec<_>>().join(", ")),
        };
        let param = format!("answers.{unknown:.100}");
        return Err(Error::invalid(&param, format!("{param} is not an item. {hint}")).fillable());
    }
    let is_blank = |it: &Value| it.is_null() || it.as_str().is_some_and(|it| it.trim().is_empty());
    for item in &request.items {
        let param = format!("answers.{}", item.id);
        match answers.get(&item.id).filter(|answer| !is_blank(answer)) {
            None if item.required => {
                let reason = format!("{param} is required: {}", item.label);
                return Err(Error::invalid(param, reason).fillable());
            }
            Some(file) if request.to == Act::Upload => {
                drop(checked(&param, Kind::File, file.clone())?)
            }
            _ => {}
        }
    }
    Ok(answers.clone())
}
