//! Reads a Service's `subject`, and the steps that start a clock on it.

use super::{
    document::{Node, Table},
    fields, names,
    references::Earlier,
};
use crate::{
    Act, ClockOwner,
    brand::{Action, Choices, Due, Fields, Kind, Obligation, Shown, Span, Step, SubjectKey},
};

const REMINDERS_MAX: usize = 20;
const EXAMPLE: &str = "{ kind = \"trademark\", key = \"serial\" }";

/// `input` and `steps` are `None` when they have mistakes of their own.
pub fn read(
    table: &mut Table<'_>,
    input: Option<&Fields>,
    steps: Option<&[Step]>,
) -> Option<SubjectKey> {
    let Some(node) = table.get("subject") else {
        steps?.iter().find(|step| step.action.is_clock())?;
        let fix = format!("A clock runs on one. Add it, as in: subject = {EXAMPLE}");
        return table.missing("subject", fix);
    };
    node.table(|table| {
        let kind = table.require("kind", "\"trademark\"").and_then(names::step_id);
        let key = table.require("key", "\"serial\"").and_then(|node| key(node, input?));
        Some(SubjectKey { kind: kind?, key: key? })
    })
}

fn key(node: Node<'_>, input: &Fields) -> Option<String> {
    let name = node.text()?;
    let field = input.iter().find(|field| field.name == name && field.required);
    match field.map(|field| &field.kind) {
        Some(Kind::Text | Kind::Integer | Kind::Email | Kind::Url) => Some(name.into()),
        _ => node.refuse("Name a required field of [input]: text, an integer, an email or a url."),
    }
}

/// `when` is that of the step itself.
pub fn clock(
    table: &mut Table<'_>,
    earlier: Earlier<'_>,
    when: Option<&Choices>,
) -> Option<Action> {
    let label = table.require("label", "\"Respond to the office\"").and_then(names::title);
    let due = table.require("due", "\"90d\"").and_then(|node| due(node, earlier, when));
    let remind = table.get("remind").and_then(|node| reminders(node, due.as_ref()));
    let choices = table.get("choices").and_then(|node| node.items("List some, or remove it."));
    let owner = table.get("owner").and_then(|node| node.one_of(ClockOwner::ALL));
    Some(Action::Clock(Obligation {
        label: label?,
        due: due?,
        remind: remind.unwrap_or_default(),
        choices: choices.map(fields::distinct).unwrap_or_default(),
        owner: owner.unwrap_or(ClockOwner::Buyer),
    }))
}

fn due(node: Node<'_>, earlier: Earlier<'_>, when: Option<&Choices>) -> Option<Due> {
    let text = node.value.as_str().unwrap_or_default().trim();
    if !text.starts_with(char::is_alphabetic) {
        return node.parsed().map(Due::After);
    }
    let date = earlier.shown(node)?;
    let Some(field) = date.field.as_deref() else {
        return node.refuse(format!("Name the field with the date: \"{}.due_date\".", date.source));
    };
    let is_sure = match earlier.steps.iter().find(|step| step.id == date.source) {
        Some(step) if !step.applies(when?) => {
            return node.refuse("That step may be passed over. Give this one the same `when`.");
        }
        Some(step) => can_give_date(step, field),
        None => (earlier.input?.iter())
            .any(|it| it.name == field && it.required && it.kind == Kind::Date),
    };
    if !is_sure {
        let sources = "work, a task, a signal or a required answer";
        return node.refuse(format!(
            "Name a required date of the {}, or a field of {sources}.",
            Shown::INPUT
        ));
    }
    Some(Due::On(date))
}

/// A submit step cannot: a person may settle it with a receipt and no output.
fn can_give_date(step: &Step, field: &str) -> bool {
    match &step.action {
        Action::Work { .. } | Action::Task { .. } | Action::Signal { .. } => true,
        Action::Ask(request) => {
            request.to == Act::Answer
                && request.items.iter().any(|it| it.id == field && it.required)
        }
        Action::Submit { .. } | Action::Clock(_) => false,
    }
}

fn reminders(node: Node<'_>, due: Option<&Due>) -> Option<Vec<Span>> {
    let items =
        node.items("List how long before it is due to remind, such as [\"30d\", \"7d\"].")?;
    if items.len() > REMINDERS_MAX {
        return node.refuse(format!("List at most {REMINDERS_MAX}."));
    }
    let mut spans: Vec<Span> = Vec::new();
    for item in items {
        let span: Span = item.parsed()?;
        if matches!(due, Some(Due::After(after)) if after.duration() <= span.duration()) {
            return item.refuse("That is not after the clock starts. Write less than `due`.");
        }
        if spans.iter().any(|earlier| earlier.duration() == span.duration()) {
            return item.refuse("An earlier reminder comes at the same time. Remove one.");
        }
        spans.push(span);
    }
    Some(spans)
}
