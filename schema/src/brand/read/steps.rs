//! Reads a Service's `[[steps]]`. A kind of step is one arm of `action`.

use super::{
    document::{Node, Table, UNSUPPORTED},
    names,
};
use crate::brand::{Action, Span, Step};

const STEPS_MAX: usize = 100;
const ATTEMPTS_DEFAULT: u32 = 3;
const ATTEMPTS_MAX: u32 = 100;
const SIGNAL_EXPIRES_DEFAULT: Span = Span::days(30);

/// The steps of a Service that lists none.
pub fn default() -> Vec<Step> {
    vec![Step { id: "work".into(), action: Action::Work { attempts: ATTEMPTS_DEFAULT } }]
}

pub fn read(node: Node<'_>) -> Option<Vec<Step>> {
    let items = node.items("Start each step with a [[steps]] line, in double brackets.")?;
    if items.len() > STEPS_MAX {
        node.note(format!("There are over {STEPS_MAX} steps. Remove some."));
        return None;
    }
    let mut steps = Vec::new();
    for item in &items {
        let Some(step) = item.table(step) else { continue };
        if let Some(advice) = steps.iter().find_map(|earlier| clash(earlier, &step)) {
            item.note(advice);
        }
        steps.push(step);
    }
    if steps.len() == items.len() && !steps.iter().any(|step| step.action.is_work()) {
        node.note(
            "No step does any work, so nothing is delivered. Add one with do = \"work\".".into(),
        );
    }
    Some(steps)
}

fn step(table: &mut Table<'_>) -> Option<Step> {
    let id = table.require("id", "\"translate\"").and_then(names::step_id);
    let action = action(table, id.as_deref().unwrap_or_default()).or_else(|| table.abandon());
    table.refuse_unsupported(&["shows", "when"]);
    Some(Step { id: id?, action: action? })
}

fn action(table: &mut Table<'_>, step_id: &str) -> Option<Action> {
    const FIX: &str = "Write \"work\" or \"signal\".";
    let kind = table.require("do", "\"work\"")?;
    match kind.phrase()?.as_str() {
        "work" => {
            let attempts = table.get("attempts").and_then(|node| node.count(1..=ATTEMPTS_MAX));
            Some(Action::Work { attempts: attempts.unwrap_or(ATTEMPTS_DEFAULT) })
        }
        "signal" => Some(Action::Signal {
            name: table.get("name").and_then(names::signal_name).unwrap_or_else(|| step_id.into()),
            expires: table.get("expires").and_then(Node::parsed).unwrap_or(SIGNAL_EXPIRES_DEFAULT),
        }),
        "ask" | "clock" | "submit" | "task" => kind.refuse(format!("{UNSUPPORTED} {FIX}")),
        _ => kind.refuse(FIX),
    }
}

fn clash(earlier: &Step, step: &Step) -> Option<String> {
    match (&earlier.action, &step.action) {
        _ if earlier.id == step.id => {
            Some(format!("An earlier step also has the id \"{}\". Rename one.", step.id))
        }
        (Action::Signal { name: taken, .. }, Action::Signal { name, .. }) if taken == name => {
            Some(format!("An earlier step also waits for the signal \"{name}\". Rename one."))
        }
        _ => None,
    }
}
