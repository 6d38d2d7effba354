//! Reads the keys by which a step names what came before it: `when`, `party` and `shows`.

use super::{document::Node, names};
use crate::{
    Act,
    brand::{Choices, Fields, Kind, Party, Request, Shown, Step},
};

/// What a step may name.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    /// `None` when it has mistakes of its own.
    pub input: Option<&'a Fields>,
    pub steps: &'a [Step],
    /// False if an earlier step could not be read.
    pub is_whole: bool,
}

impl<'a> Earlier<'a> {
    fn step(self, id: &str) -> Option<&'a Step> {
        self.steps.iter().find(|step| step.id == id)
    }

    fn ask(self, id: &str, to: Act) -> Option<(&'a Step, &'a Request)> {
        let step = self.step(id)?;
        Some((step, step.action.request().filter(|request| request.to == to)?))
    }

    /// A name may be unknown only because what it names has a mistake, which is already noted.
    fn unknown<T>(self, node: Node<'_>, fix: &str) -> Option<T> {
        if self.is_whole && self.input.is_some() { node.refuse(fix) } else { None }
    }

    pub fn when(self, node: Node<'_>) -> Option<Choices> {
        let condition = |entry: Node<'_>| {
            let Some((_, decide)) = self.ask(entry.key, Act::Decide) else {
                return self.unknown(entry, "Each key of `when` is an earlier step that decides.");
            };
            let choice = entry.text()?;
            if decide.choices.iter().all(|known| known != choice) {
                return entry.refuse(format!("Its choices are: {}.", decide.choices.join(", ")));
            }
            Some((entry.key.to_owned(), choice.to_owned()))
        };
        let conditions: Vec<_> = node.entries()?.into_iter().map(condition).collect();
        conditions.into_iter().collect()
    }

    /// `when` is that of the step that asks.
    pub fn party(self, node: Node<'_>, when: Option<&Choices>) -> Option<Party> {
        let name = node.text()?;
        let is_buyer = name.eq_ignore_ascii_case("buyer");
        let mut inputs = self.input.into_iter().flat_map(Fields::iter);
        let person = inputs.find(|field| field.name == name && field.kind == Kind::Person);
        match (is_buyer, person, self.ask(name, Act::Direct)) {
            (true, None, None) => Some(Party::Buyer),
            (false, Some(field), None) if field.required => Some(Party::Input(name.into())),
            (false, Some(_), None) => node.refuse("An order may leave it out. Make it required."),
            (false, None, Some((step, _))) if step.applies(when?) => {
                Some(Party::Directed(name.into()))
            }
            (false, None, Some(_)) => {
                node.refuse("That step may be passed over. Give this one the same `when`.")
            }
            (false, None, None) => self.unknown(
                node,
                "Write \"buyer\", an input of type person, or an earlier step that directs.",
            ),
            _ => node.refuse("That names two parties. Rename the input or the step."),
        }
    }

    pub fn shows(self, node: Node<'_>) -> Vec<Shown> {
        let listed = node.items("List what is shown, such as [\"draft.document\"].");
        listed.into_iter().flatten().filter_map(|item| self.shown(item)).collect()
    }

    pub fn shown(self, node: Node<'_>) -> Option<Shown> {
        let name = node.text()?;
        let (source, field) = name.split_once('.').map_or((name, None), |(a, b)| (a, Some(b)));
        // Only an input's and an ask's fields are declared. A worker names its own.
        let declared: Option<Vec<&str>> = match self.step(source) {
            Some(step) => (step.action.request().filter(|request| request.to.fills_items()))
                .map(|request| request.items.iter().map(|item| item.id.as_str()).collect()),
            None if source == Shown::INPUT => {
                Some(self.input?.iter().map(|field| field.name.as_str()).collect())
            }
            None => {
                let fix = "Name the input or an earlier step, then a field: \"draft.document\".";
                return self.unknown(node, fix);
            }
        };
        match (field, declared) {
            (Some(field), Some(known)) if !known.contains(&field) => {
                node.refuse(format!("The fields of {source} are: {}.", known.join(", ")))
            }
            (Some(field), _) if !names::is_snake_case(field) => {
                node.refuse(names::snake_case_fix())
            }
            _ => Some(Shown { source: source.into(), field: field.map(String::from) }),
        }
    }
}
