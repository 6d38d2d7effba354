//! What must always hold of asks, tasks and submit steps, worked out from a job's events alone.

use std::collections::{BTreeMap, BTreeSet};

use jobledger_schema::{
    Duty, Resolution,
    brand::{Action, Choices, Service},
    event::{Record, facts::*},
};

/// A step is claimed again only once a worker or a person has said that it did not go through, and
/// nothing stops the job while that is unknown.
pub fn nothing_is_submitted_twice(events: &[&Record]) {
    let (mut in_doubt, mut submitted) = (None, BTreeSet::new());
    for event in events {
        match &event.data {
            Fact::WorkClaimed(claim) => {
                assert!(in_doubt.is_none() && !submitted.contains(&claim.step), "claimed again");
                in_doubt = claim.submits.then_some(&claim.step);
            }
            Fact::WorkFailed(WorkFailed(lost)) if lost.not_submitted => in_doubt = None,
            Fact::TaskCompleted(TaskCompleted { outcome: Some(outcome), .. }) => {
                in_doubt.take_if(|_| *outcome != Resolution::Receipt);
            }
            Fact::ReceiptRecorded(receipt) => {
                in_doubt.take_if(|step| **step == receipt.step);
                submitted.insert(&receipt.step);
            }
            Fact::JobSentBack(_) => assert!(submitted.is_empty(), "sent back with a receipt"),
            Fact::JobCanceled(_) | Fact::JobEnded(_) | Fact::JobDelivered(_) => {
                assert_eq!(in_doubt, None, "{} with the outcome unknown", event.kind);
            }
            _ => {}
        }
    }
}

/// At each delivery, every step that applies was done, in order, and any review came last. So no
/// signature is older than the work that it follows.
pub fn no_delivery_skips_a_person(service: &Service, is_reviewed: bool, events: &[&Record]) {
    let (mut done, mut choices, mut approved) = (BTreeMap::new(), Choices::new(), 0);
    for event in events {
        match &event.data {
            Fact::TaskCompleted(task) if task.to == Duty::Review => approved = event.seq,
            Fact::WorkCompleted(WorkCompleted { step, .. })
            | Fact::ClockStarted(ClockStarted { step, .. })
            | Fact::TaskCompleted(TaskCompleted { step: Some(step), outcome: None, .. }) => {
                done.insert(step, event.seq);
            }
            Fact::ReceiptRecorded(receipt) => drop(done.entry(&receipt.step).or_insert(event.seq)),
            Fact::AskCompleted(ask) => {
                done.insert(&ask.step, event.seq);
                choices.extend(ask.choice.clone().map(|choice| (ask.step.clone(), choice)));
            }
            Fact::JobDelivered(_) => {
                let owed = service.steps.iter().filter(|step| step.applies(&choices));
                let mut last_work = 0;
                for step in owed.filter(|step| !matches!(step.action, Action::Signal { .. })) {
                    let seq =
                        *done.get(&step.id).unwrap_or_else(|| panic!("{} was skipped", step.id));
                    // Work that is redone starts no second clock.
                    let may_be_older = step.action.is_work() || step.action.is_clock();
                    assert!(seq > last_work || may_be_older, "{} is stale", step.id);
                    last_work = if step.action.is_work() { seq } else { last_work };
                }
                assert!(!is_reviewed || approved > last_work, "delivered with no review");
            }
            _ => {}
        }
    }
}
