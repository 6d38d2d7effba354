//! A brand: what a seller offers, as written in a folder of TOML files.
//!
//! The files are read leniently, and every mistake in them is reported at once. What comes out is
//! strict, with each default filled in: the JSON of [`Settings`] and [`Service`] goes into the log
//! for good, so a later change of a default cannot change a job that was already ordered.

mod check;
mod diff;
mod fields;
mod mistakes;
mod percent;
mod read;
mod service;
mod span;
mod steps;
mod subject;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::{BTreeMap, BTreeSet};

pub use check::{Misfit, is_date, is_email};
pub use diff::{Change, diff};
pub use fields::{Field, Fields, Kind};
pub use mistakes::Mistakes;
pub use percent::Percent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use service::{Charged, Per, Review, Service};
pub use span::Span;
pub use steps::{Action, Choices, Item, Party, Permission, Request, Shown, Step};
pub use subject::{Due, Obligation, SubjectKey};

/// An order's own fields. They sit beside the Service's input, so no input may share a name.
pub const ORDER_FIELDS: &[&str] =
    &["service", "max_usd", "key", "metadata", "policy", "test_clock"];

/// A seller's settings and its Services, by id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Brand {
    pub settings: Settings,
    pub services: BTreeMap<String, Service>,
}

impl Brand {
    /// What is allowed but probably not meant, one line each.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (id, service) in &self.services {
            let unverified = service.requests().filter(|(_, it)| it.trusts_the_link());
            warnings.extend(unverified.map(|(step, Request { to, .. })| {
                format!(
                    "services/{id}.toml: At the step {step}, whoever holds the link can {to}, even \
                     the agent that hands it on. Remove verify = \"link\" to have a code mailed."
                )
            }));
            if service.per == Per::Month && !self.settings.tools.contains(&ToolGroup::Subscriptions)
            {
                warnings.push(format!(
                    "services/{id}.toml: An agent can start this subscription but not cancel it. \
                     Add tools = [\"subscriptions\"] to brand.toml."
                ));
            }
        }
        warnings
    }
}

/// What `brand.toml` says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub name: String,
    /// A date, as `YYYY-MM-DD`, so that versions sort as text.
    pub version: String,
    /// What the brand calls a job.
    pub noun: String,
    /// Earlier versions that are no longer served.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<String>,
    /// The server that `check --against live` compares with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_url: Option<String>,
    /// Whether agents get one order tool even though a tool for each Service would fit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_order_tool: bool,
    /// The sandbox's tools that every buyer gets.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tools: BTreeSet<ToolGroup>,
    /// Whether `ai_wording` is off, so that no generated text says that an AI does the work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omits_ai: bool,
    /// Where a buyer that is short of funds is sent, on a server that takes no payments itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topup_url: Option<String>,
    /// Whether anyone who proves an email address may become a buyer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_signup: bool,
}

crate::words! {
    /// The tools for one kind of object, named by its plural.
    pub enum ToolGroup {
        Clocks = "clocks",
        Subscriptions = "subscriptions",
        Events = "events",
    }
}
