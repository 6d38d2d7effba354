//! A Service's steps, and the paths that a party's choices take through them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Due, Obligation, Service, Span};
use crate::{
    Act, Duty, Mode, Supplier, Verify,
    event::{
        Field, Json,
        facts::{AskCompleted, JobSignaled, WorkCompleted},
    },
};

/// A choice for each of some `decide` steps, by the step's id.
pub type Choices = BTreeMap<String, String>;

/// One stage of a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    #[serde(flatten)]
    pub action: Action,
    /// It is passed over unless all of these were chosen.
    #[serde(default, skip_serializing_if = "Choices::is_empty")]
    pub when: Choices,
}

/// What has to happen for a step to complete.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Action {
    /// A worker claims it and completes it, in at most `attempts` claims.
    Work { attempts: u32 },
    /// As work, but it acts on the outside world and ends with a receipt.
    Submit { attempts: u32 },
    /// The buyer sends the signal `name` before the wait `expires`.
    Signal { name: String, expires: Span },
    /// A party acts through their link.
    Ask(Request),
    /// A member acts in their own session.
    Task { to: Duty, credential: Option<String>, shows: Vec<Shown> },
    /// A clock starts on the job's subject, and the job goes straight on.
    Clock(Obligation),
}

/// What an ask step wants, and from whom.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub to: Act,
    pub party: Party,
    pub expires: Span,
    pub verify: Verify,
    /// Takes the place of `verify` in live mode. An act that belongs to a person has it, unless its
    /// step names a `verify`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_verify: Option<Verify>,
    pub shows: Vec<Shown>,
    /// What to answer or upload. For any other act, the statements that it is about.
    pub items: Vec<Item>,
    /// For `decide`.
    pub choices: Vec<String>,
    /// For `grant`.
    pub permission: Option<Permission>,
}

/// Who is asked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Buyer,
    /// The person in this field of the input.
    Input(String),
    /// The person that this `direct` step named.
    Directed(String),
}

/// One question, one file to upload, or one statement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub label: String,
    pub required: bool,
}

/// What a grant allows, and for how long after it is given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    pub scope: String,
    pub lasts: Span,
}

/// The input or an earlier step's result, or one field of either.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shown {
    pub source: String,
    pub field: Option<String>,
}

impl Shown {
    /// The source that is the order's input. No step has this id.
    pub const INPUT: &str = "input";

    /// As a brand's file has it: `draft.document`.
    pub fn name(&self) -> String {
        self.field.iter().fold(self.source.clone(), |source, field| format!("{source}.{field}"))
    }
}

impl Party {
    /// As a brand's file has it.
    pub fn name(&self) -> &str {
        match self {
            Self::Buyer => "buyer",
            Self::Input(name) | Self::Directed(name) => name,
        }
    }

    /// As a sentence has it: `the client`.
    pub fn in_words(&self) -> String {
        match self {
            Self::Directed(step) => format!("whoever {step} names"),
            _ => format!("the {}", self.name().replace('_', " ")),
        }
    }
}

impl Request {
    /// As a ledger in `mode` asks it.
    pub fn in_mode(&self, mode: Mode) -> Self {
        let verify = self.live_verify.filter(|_| mode == Mode::Live).unwrap_or(self.verify);
        Self { verify, ..self.clone() }
    }

    /// Whether it leaves a person's own act to whoever holds the link, even in live mode.
    pub fn trusts_the_link(&self) -> bool {
        !self.to.fills_items() && self.live_verify.unwrap_or(self.verify) == Verify::Link
    }

    /// Who supplies the address that a code for this ask goes to.
    pub fn address_supplier(&self) -> Supplier {
        match (&self.party, self.verify) {
            (Party::Buyer, _) | (_, Verify::KnownEmail) => Supplier::Seller,
            (Party::Input(_), _) => Supplier::Buyer,
            (Party::Directed(_), _) => Supplier::Party,
        }
    }
}

impl Service {
    /// These steps, with a code wherever `today`'s same step takes one by default. Or an agent could
    /// sign by pinning a version that asks for none.
    pub(super) fn steps_verified_as(&self, today: &Self) -> Vec<Step> {
        let mut steps = self.steps.clone();
        for step in &mut steps {
            if let Action::Ask(request) = &mut step.action
                && request.trusts_the_link()
            {
                request.live_verify =
                    today.step(&step.id).and_then(|it| it.action.request()?.live_verify);
            }
        }
        steps
    }
}

impl Action {
    pub fn is_work(&self) -> bool {
        matches!(self, Self::Work { .. })
    }

    pub fn is_submit(&self) -> bool {
        matches!(self, Self::Submit { .. })
    }

    pub fn is_a_workers(&self) -> bool {
        self.is_work() || self.is_submit()
    }

    pub fn is_clock(&self) -> bool {
        matches!(self, Self::Clock(_))
    }

    /// For a clock that is due on a date: the field that has it.
    pub fn date(&self) -> Option<&Shown> {
        if let Self::Clock(Obligation { due: Due::On(date), .. }) = self {
            Some(date)
        } else {
            None
        }
    }

    pub fn request(&self) -> Option<&Request> {
        if let Self::Ask(request) = self { Some(request) } else { None }
    }

    pub fn shows(&self) -> &[Shown] {
        match self {
            Self::Ask(Request { shows, .. }) | Self::Task { shows, .. } => shows,
            _ => &[],
        }
    }

    /// The field of an event's content that has this step's result.
    pub fn result_field(&self) -> Field<Json> {
        match self {
            Self::Work { .. } | Self::Submit { .. } | Self::Task { .. } | Self::Clock(_) => {
                WorkCompleted::OUTPUT.untyped()
            }
            Self::Signal { .. } => JobSignaled::DATA,
            Self::Ask(_) => AskCompleted::ANSWERS.untyped(),
        }
    }
}

impl Step {
    pub fn applies(&self, chosen: &Choices) -> bool {
        self.when.iter().all(|(step, choice)| chosen.get(step) == Some(choice))
    }

    /// Its choices, if one of `later` depends on which is made.
    pub(super) fn branches(&self, later: &[Self]) -> Option<&[String]> {
        let matters = later.iter().any(|step| step.when.contains_key(&self.id));
        self.action.request().filter(|_| matters).map(|request| request.choices.as_slice())
    }

    /// Whether a job that runs `steps` meets a `wanted` one, whatever is chosen on the way.
    pub fn surely_among(steps: &[Self], chosen: &Choices, wanted: fn(&Action) -> bool) -> bool {
        for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.applies(chosen)) {
            let later = &steps[index + 1..];
            if wanted(&step.action) {
                return true;
            }
            if let Some(choices) = step.branches(later) {
                return choices.iter().all(|choice| {
                    let mut chosen = chosen.clone();
                    chosen.insert(step.id.clone(), choice.clone());
                    Self::surely_among(later, &chosen, wanted)
                });
            }
        }
        false
    }
}
