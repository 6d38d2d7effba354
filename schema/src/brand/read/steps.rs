//! Reads a Service's `[[steps]]`. A kind of step is one arm of `action`.

use super::{
    document::{Node, Table},
    names, people,
    references::Earlier,
    subject,
};
use crate::brand::{Action, Choices, Fields, Kind, Shown, Span, Step};

const STEPS_MAX: usize = 100;
/// Finding whether a step's output may be the delivery walks each path.
const PATHS_MAX: usize = 256;
const ATTEMPTS_DEFAULT: u32 = 3;
const ATTEMPTS_MAX: u32 = 100;
const SIGNAL_EXPIRES_DEFAULT: Span = Span::days(30);

/// The steps of a Service that lists none.
pub fn default() -> Vec<Step> {
    let action = Action::Work { attempts: ATTEMPTS_DEFAULT };
    vec![Step { id: "work".into(), action, when: Choices::new() }]
}

/// `input` is `None` when it has mistakes of its own.
pub fn read(node: Node<'_>, input: Option<&Fields>, output: Option<&Fields>) -> Option<Vec<Step>> {
    let items = node.items("Start each step with a [[steps]] line, in double brackets.")?;
    if items.len() > STEPS_MAX {
        node.note(format!("There are over {STEPS_MAX} steps. Remove some."));
        return None;
    }
    let mut steps = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let earlier = Earlier { input, steps: &steps, is_whole: steps.len() == index };
        let Some(step) = item.table(|table| step(table, earlier)) else { continue };
        if let Some(advice) = steps.iter().find_map(|earlier| clash(earlier, &step)) {
            item.note(advice);
        }
        steps.push(step);
    }
    if steps.len() < items.len() {
        return None;
    }
    if paths(&steps) > PATHS_MAX {
        node.note(format!(
            "The choices make over {PATHS_MAX} paths through the steps. Remove some."
        ));
        return None;
    }
    if !Step::surely_among(&steps, &Choices::new(), Action::is_a_workers) {
        let cause = match steps.iter().any(|step| step.action.is_a_workers()) {
            true => "Some choices pass over all the work",
            false => "No step does any work",
        };
        node.note(format!("{cause}, so nothing is delivered. Add a step with do = \"work\"."));
    }
    for (step, item) in steps.iter().zip(items) {
        let used = step.action.shows().iter().chain(step.action.date());
        let unfit = used.filter_map(|it| outside(output?, it, &steps));
        let no_date = step.action.date().and_then(|it| holds_no_date(output?, it, &steps));
        unfit.chain(no_date).for_each(|advice| item.note(advice));
    }
    Some(steps)
}

fn paths(steps: &[Step]) -> usize {
    let forks = steps.iter().filter_map(|step| step.branches(steps));
    forks.fold(1, |paths, choices| paths.saturating_mul(choices.len()))
}

/// The field that `shown` names, if it is of a step whose output may be the delivery.
fn delivered_field<'s>(shown: &'s Shown, steps: &[Step]) -> Option<&'s String> {
    let index = steps.iter().position(|it| it.id == shown.source && it.action.is_work())?;
    let is_draft = Step::surely_among(&steps[index + 1..], &steps[index].when, Action::is_work);
    shown.field.as_ref().filter(|_| !is_draft)
}

/// Such a step can return no field but those of `output`.
fn outside(output: &Fields, shown: &Shown, steps: &[Step]) -> Option<String> {
    let field = delivered_field(shown, steps)?;
    output.iter().all(|it| it.name != *field).then(|| {
        format!("This step needs {}, but [output] has no `{field}`. Add it there.", shown.name())
    })
}

fn holds_no_date(output: &Fields, date: &Shown, steps: &[Step]) -> Option<String> {
    let field = delivered_field(date, steps)?;
    let kind = &output.iter().find(|it| it.name == *field)?.kind;
    (!matches!(kind, Kind::Date | Kind::Text)).then(|| {
        format!("This clock is due at {}. In [output], write {field} = \"date\".", date.name())
    })
}

fn step(table: &mut Table<'_>, earlier: Earlier<'_>) -> Option<Step> {
    let id = table.require("id", "\"translate\"").and_then(id);
    let when = table.get("when").map_or(Some(Choices::new()), |node| earlier.when(node));
    let action = action(table, id.as_deref().unwrap_or_default(), earlier, when.as_ref());
    let action = action.or_else(|| table.abandon());
    Some(Step { id: id?, action: action?, when: when? })
}

fn id(node: Node<'_>) -> Option<String> {
    Some(names::step_id(node)?)
        .filter(|id| id != Shown::INPUT)
        .or_else(|| node.refuse("That is the name of the order's input. Choose another."))
}

fn action(
    table: &mut Table<'_>,
    step_id: &str,
    earlier: Earlier<'_>,
    when: Option<&Choices>,
) -> Option<Action> {
    const FIX: &str = "Write \"work\", \"submit\", \"signal\", \"ask\", \"task\" or \"clock\".";
    let kind = table.require("do", "\"work\"")?;
    match kind.phrase()?.as_str() {
        "work" => Some(Action::Work { attempts: attempts(table) }),
        "submit" => Some(Action::Submit { attempts: attempts(table) }),
        "signal" => Some(Action::Signal {
            name: table.get("name").and_then(names::signal_name).unwrap_or_else(|| step_id.into()),
            expires: table.get("expires").and_then(Node::parsed).unwrap_or(SIGNAL_EXPIRES_DEFAULT),
        }),
        "ask" => people::ask(table, earlier, when).map(Action::Ask),
        "task" => people::task(table, earlier),
        "clock" => subject::clock(table, earlier, when),
        _ => kind.refuse(FIX),
    }
}

fn attempts(table: &mut Table<'_>) -> u32 {
    table.get("attempts").and_then(|node| node.count(1..=ATTEMPTS_MAX)).unwrap_or(ATTEMPTS_DEFAULT)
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
