//! Confirming an act, and then doing it: fill in, review, confirm.
//!
//! The review carries each value on in hidden fields, and confirming sends the operation just those. So
//! what was shown is what is done, or else the operation refuses. One idempotency key goes through all
//! three steps, and is in the first one's address, so a second tap, a reload or the back button does
//! nothing more.

pub mod buyers;
pub mod jobs;
pub mod payments;

use askama::Template;
use jobledger_schema::{Cents, Dollars, Seq};
use serde_json::Value;

use super::{
    ROOT,
    frame::{Console, Frame},
    notice::{self, Deed},
    text::Money,
    typed,
};
use crate::{
    operations::AnyOperation,
    rules::{Code, Error},
    surfaces::pages::{
        form::Form,
        visit::{Outcome, Problem, Result},
    },
};

/// What a form is given when it opens, and carries through every step.
const KEYING: [&str; 2] = ["once", "seen"];

#[derive(Clone, Copy)]
enum Kind {
    Amount,
    Line,
    Text,
    Date,
    /// Each value, and what it is called.
    Choice(&'static [(&'static str, &'static str)]),
}

/// An argument of the operation, for a person to fill in.
struct Field {
    name: &'static str,
    label: &'static str,
    hint: &'static str,
    kind: Kind,
    is_required: bool,
}

impl Field {
    const fn new(name: &'static str, label: &'static str, kind: Kind) -> Self {
        Self { name, label, hint: "", kind, is_required: true }
    }

    const fn optional(self) -> Self {
        Self { is_required: false, ..self }
    }

    const fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    /// Leaves an amount as the operation reads it.
    fn check(&self, form: &mut Form) -> Result<()> {
        match (form.value(self.name), self.kind) {
            ("", _) if self.is_required => Err(Error::invalid(self.name, "This is needed.").into()),
            ("", _) => Ok(()),
            (text, Kind::Amount) => {
                let amount = typed::amount(self.name, text)?;
                form.set(self.name, &amount.decimal());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// What the review shows of it.
    fn shown(&self, form: &Form) -> String {
        let text = form.value(self.name);
        match self.kind {
            Kind::Amount if !text.is_empty() => amount_in(form, self.name).usd(),
            Kind::Choice(all) => all.iter().find(|it| it.0 == text).map_or(text, |it| it.1).into(),
            _ => text.into(),
        }
    }
}

fn amount_in(form: &Form, name: &str) -> Cents {
    form.value(name).parse::<Dollars>().unwrap_or_default().0
}

struct Act {
    operation: &'static AnyOperation,
    /// Those that nobody fills in, such as `id`.
    arguments: Value,
    title: &'static str,
    /// The page that it starts from and ends at, below the console's root.
    back: String,
    deed: Deed,
    /// What it is about, as that is now.
    facts: Vec<(&'static str, String)>,
    /// With none, it starts at the review.
    fields: &'static [Field],
    /// What fields hold at first.
    suggested: Vec<(&'static str, String)>,
    /// An amount that the review shows and nobody types, and the argument that holds the operation to it.
    pinned: Option<(&'static str, Cents)>,
    /// Why there is nothing to do.
    obstacle: Option<String>,
    /// The log's end. The form keeps it as `seen` from when it gets its key, to tell what is older.
    head_seq: Option<Seq>,
}

/// What a person agrees to.
struct Summary {
    /// The amount at stake, and what to call it.
    amount: Option<(&'static str, Cents)>,
    effect: String,
    button: String,
}

#[derive(Template)]
#[template(path = "console/act.html")]
struct ActPage<'a> {
    frame: &'a Frame,
    act: &'a Act,
    form: &'a Form,
    /// None while the fields are being filled in.
    summary: Option<Summary>,
}

impl ActPage<'_> {
    /// Each field that has a value, by its label.
    fn filled(&self) -> Vec<(&'static str, String)> {
        let all = self.act.fields.iter().map(|field| (field.label, field.shown(self.form)));
        all.filter(|(_, value)| !value.is_empty()).collect()
    }

    /// What was typed for an act that can no longer be done.
    fn unsent(&self) -> Vec<(&'static str, String)> {
        if self.form.value("do").is_empty() { Vec::new() } else { self.filled() }
    }
}

impl Act {
    fn new(
        (operation, arguments): (&'static AnyOperation, Value),
        title: &'static str,
        (back, deed): (String, Deed),
    ) -> Self {
        let (facts, fields, suggested, pinned, obstacle, head_seq) = Default::default();
        Self {
            operation,
            arguments,
            title,
            back,
            deed,
            facts,
            fields,
            suggested,
            pinned,
            obstacle,
            head_seq,
        }
    }

    async fn run(
        &self,
        console: &mut Console<'_>,
        summarize: &dyn Fn(&Form) -> Result<Summary>,
    ) -> Outcome {
        self.run_and(console, summarize, &|_, _| (self.back.clone(), self.deed)).await
    }

    /// From the operation's answer, `lead_on` gives the page to go to afterwards, and what to say there.
    async fn run_and(
        &self,
        console: &mut Console<'_>,
        summarize: &dyn Fn(&Form) -> Result<Summary>,
        lead_on: &dyn Fn(&Value, &Form) -> (String, Deed),
    ) -> Outcome {
        if !console.frame.may(self.operation) {
            let reason = "A read-only operator can see everything, and change nothing.";
            return Err(Error::refused(Code::NotAllowed, reason).into());
        }
        let mut form = console.visit.form().await?;
        if !console.visit.is_post() {
            KEYING.iter().for_each(|name| form.set(name, console.frame.typed(name)));
            if form.value("once").is_empty() && self.obstacle.is_none() {
                self.give_a_key(&mut form);
                let query = Vec::from_iter(form.fields().map(|(name, it)| format!("{name}={it}")));
                let path = console.visit.http.path();
                return Ok(console.visit.go_to(&format!("{path}?{}", query.join("&"))));
            }
            self.suggested.iter().for_each(|(name, value)| form.set(name, value));
        }
        let mut is_reviewing = self.fields.is_empty() || form.value("do") == "review";
        if form.value("do") == "confirm" && !form.value("once").is_empty() {
            match self.perform(console, &mut form).await {
                Ok(answer) => {
                    let (path, deed) = lead_on(&answer, &form);
                    return Ok(notice::go_to(console, &format!("{ROOT}{path}"), deed));
                }
                Err(problem) => {
                    // Nothing is wrong with what was typed, and the same key makes it safe to try again.
                    is_reviewing |= problem.status >= 500 || problem.code == Code::RateLimited;
                    self.note(problem, &mut form);
                }
            }
        }
        if form.value("once").is_empty() {
            self.give_a_key(&mut form);
        }
        let mut summary = None;
        if is_reviewing && self.obstacle.is_none() {
            let checked = self.fields.iter().try_for_each(|field| field.check(&mut form));
            self.arguments_in(&mut form);
            summary = match checked.and_then(|()| summarize(&form)) {
                Ok(summary) => Some(summary),
                Err(problem) => form.note(Err(problem)),
            };
        }
        let page = ActPage { frame: &console.frame, act: self, form: &form, summary };
        console.visit.show(form.status(), &page)
    }

    fn give_a_key(&self, form: &mut Form) {
        form.set("once", &form.once());
        form.set("seen", &self.head_seq.map(|it| it.to_string()).unwrap_or_default());
    }

    fn arguments_in(&self, form: &mut Form) -> Value {
        let names = self.fields.iter().map(|it| it.name).chain(self.pinned.map(|it| it.0));
        form.arguments(self.arguments.clone(), &Vec::from_iter(names))
    }

    /// It looks at nothing that may have changed since the review, since a first tap would have changed it.
    async fn perform(&self, console: &Console<'_>, form: &mut Form) -> Result<Value> {
        let arguments = self.arguments_in(form);
        // Left out, an amount would mean all that there is.
        let required = self.fields.iter().filter(|it| it.is_required).map(|it| it.name);
        let mut required = required.chain(self.pinned.map(|it| it.0));
        if let Some(name) = required.find(|name| form.value(name).is_empty()) {
            return Err(Error::invalid(name, "This is needed.").into());
        }
        let key = Some(form.value("once").into());
        let response = console.visit.respond(self.operation, arguments, key).await?;
        Ok(serde_json::from_str(&response.body.into_json())?)
    }

    fn note(&self, mut problem: Problem, form: &mut Form) {
        // A conflict uses the key up, and so did whatever this form did before.
        if matches!(problem.code, Code::WrongStatus | Code::KeyReused) || problem.status == 409 {
            form.set("once", "");
        }
        if self.fields.iter().any(|it| problem.param.as_deref() == Some(it.name)) {
            problem.code = Code::InputInvalid;
        }
        form.problem = Some(problem);
    }
}
