//! What a buyer reads before ordering. It is generated, so it cannot drift from the definition.

use super::{Action, Charged, Service, Span};

impl Service {
    /// The price in one line: `$49 per job, within 48 hours, charged on delivery.`
    pub fn sentence(&self) -> String {
        let (price, per, within) = (self.price, self.per.word(), self.within.in_words());
        let waits = if self.signals().next().is_some() { " plus any wait for you" } else { "" };
        format!("{price} per {per}, within {within}{waits}, charged {}.", self.charged)
    }

    /// What the buyer can do after ordering, and what each choice costs.
    pub fn terms(&self) -> String {
        let mut terms = vec![format!("Charged {}. Cancel at $0 until it ships.", self.charged)];
        terms.extend(self.signals().map(|(name, expires)| {
            format!("It waits up to {} for your {name} signal, or ends.", expires.in_words())
        }));
        terms.push(self.send_back_term());
        terms.push(self.final_term());
        terms.join(" ")
    }

    fn signals(&self) -> impl Iterator<Item = (&str, &Span)> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Signal { name, expires } => Some((name.as_str(), expires)),
            Action::Work { .. } => None,
        })
    }

    fn send_back_term(&self) -> String {
        let limit = match self.revisions {
            None => String::new(),
            Some(0) => return "It cannot be sent back.".into(),
            Some(1) => " once".into(),
            Some(times) => format!(" up to {times} times"),
        };
        format!("Send it back{limit} with a note and the AI redoes it, or you pay $0.")
    }

    fn final_term(&self) -> String {
        let after = self.final_after.in_words();
        match self.charged {
            Charged::OnDelivery => format!("Final {after} after delivery."),
            // Silence counts as acceptance, and a buyer should not learn that from a bill.
            Charged::OnAcceptance => format!("Accepted for you and final {after} after delivery."),
        }
    }
}
