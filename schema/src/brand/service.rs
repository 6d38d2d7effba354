//! A Service: one thing that can be ordered, with its price, its deadlines and its steps.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Fields, Misfit, Percent, Span, check::integer};
use crate::{Cents, words};

/// A Service's whole definition. A job keeps the one that it was ordered under.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub id: String,
    pub name: String,
    #[serde(rename = "price_cents")]
    pub price: Cents,
    #[serde(flatten)]
    pub per: Per,
    /// How long the seller has to deliver, and again after each send-back.
    pub within: Span,
    pub charged: Charged,
    /// How long after delivery the job is accepted by itself.
    pub final_after: Span,
    /// The share of a job's amount that workers may spend.
    pub ai_cap: Option<Percent>,
    /// How often a job may be sent back; `None` is without limit.
    pub revisions: Option<u32>,
    /// Whether it can be ordered in live mode.
    pub live: bool,
    pub input: Fields,
    /// `None` takes any output.
    pub output: Option<Fields>,
    /// Run in order. At least one is work.
    pub steps: Vec<Step>,
}

/// What the price is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "per", rename_all = "snake_case")]
pub enum Per {
    Job,
    /// Each `unit`, such as a page, counted by the integer input that `quantity` names.
    Unit {
        unit: String,
        quantity: String,
    },
}

impl Per {
    /// The word after "per" in a price.
    pub fn word(&self) -> &str {
        match self {
            Self::Job => "job",
            Self::Unit { unit, .. } => unit,
        }
    }
}

words! {
    /// When the held price becomes the seller's.
    pub enum Charged {
        OnDelivery = "on delivery",
        OnAcceptance = "on acceptance",
    }
}

/// One stage of a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    #[serde(flatten)]
    pub action: Action,
}

/// What has to happen for a step to complete.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Action {
    /// A worker claims it and completes it, in at most `attempts` claims.
    Work { attempts: u32 },
    /// The buyer sends the signal `name` before the wait `expires`.
    Signal { name: String, expires: Span },
}

impl Action {
    pub(super) fn is_work(&self) -> bool {
        matches!(self, Self::Work { .. })
    }
}

impl Service {
    /// What an order costs: the price times the quantity in its `input`.
    pub fn amount(&self, input: &Map<String, Value>) -> Result<Cents, Misfit> {
        let Per::Unit { unit, quantity } = &self.per else { return Ok(self.price) };
        let count = input.get(quantity).and_then(integer).filter(|count| *count >= 1);
        let count =
            count.ok_or_else(|| Misfit::new(quantity, "must be a whole number, 1 or more"))?;
        let amount = self.price.0.checked_mul(count).map(Cents);
        amount.filter(|amount| *amount <= Cents::AMOUNT_MAX).ok_or_else(|| {
            let (price, most) = (self.price, Cents::AMOUNT_MAX);
            let cause = format!("is too large: at {price} per {unit}, the order would pass {most}");
            Misfit::new(quantity, cause)
        })
    }

    /// The index of the step whose output is delivered, and where a send-back starts again.
    pub fn last_work_step(&self) -> usize {
        self.steps.iter().rposition(|step| step.action.is_work()).unwrap_or(0)
    }
}
