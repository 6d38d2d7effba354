//! What a job keeps of its asks and tasks: enough to choose its next step and to show its link.

use std::collections::BTreeMap;

use jobledger_schema::{
    AskId, Derivation, Duty, Seq, TaskId, Timestamp,
    brand::Choices,
    event::{Fact, Record, facts::*},
};
use serde::{Deserialize, Serialize};

use super::Job;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct People {
    /// The ask that it waits on.
    pub ask: Option<OpenAsk>,
    /// The task that it waits on.
    pub task: Option<TaskId>,
    /// The completed asks that still stand, by step.
    pub acts: BTreeMap<String, AskId>,
    pub choices: Choices,
    /// Until when each grant holds, by step.
    pub grants: BTreeMap<String, Timestamp>,
    /// A party took back a consent or a grant that it needs.
    pub is_withdrawn: bool,
    /// The output that a member returned to the worker, until the next delivery.
    pub returned_seq: Option<Seq>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenAsk {
    pub id: AskId,
    pub link: Derivation,
}

impl People {
    pub(crate) fn ask_ids(&self) -> impl Iterator<Item = AskId> {
        self.acts.values().copied().chain(self.ask.as_ref().map(|ask| ask.id))
    }

    fn forget(&mut self, step: &str) {
        self.acts.remove(step);
        self.choices.remove(step);
        self.grants.remove(step);
    }
}

pub(super) fn fold_ask(job: &mut Job, record: &Record) {
    let people = &mut job.people;
    match &record.data {
        Fact::AskOpened(AskOpened { ask, derivation, .. })
        | Fact::AskReissued(AskReissued { ask, derivation }) => {
            people.ask = Some(OpenAsk { id: *ask, link: derivation.clone() });
        }
        Fact::AskCompleted(AskCompleted { ask, step, choice, granted_until, .. }) => {
            people.ask = None;
            people.acts.insert(step.clone(), *ask);
            people.choices.extend(choice.clone().map(|choice| (step.clone(), choice)));
            people.grants.extend(granted_until.map(|until| (step.clone(), until)));
            job.results.insert(step.clone(), record.seq);
        }
        Fact::AskRevoked(revoked) => {
            people.forget(&revoked.step);
            people.is_withdrawn |= revoked.stops_job;
            if !revoked.stops_job {
                // So that a redo asks for it again.
                job.results.remove(&revoked.step);
            }
        }
        Fact::AskDeclined(AskDeclined(closed))
        | Fact::AskExpired(AskExpired(closed))
        | Fact::AskVoided(AskVoided(closed)) => {
            people.ask.take_if(|open| open.id == closed.ask);
            people.forget(&closed.step);
        }
        _ => {}
    }
}

pub(super) fn fold_task(job: &mut Job, record: &Record) {
    match &record.data {
        Fact::TaskOpened(opened) => job.people.task = Some(opened.task),
        Fact::TaskCompleted(completed) => {
            job.people.task = None;
            let step = completed.step.clone().filter(|_| completed.to != Duty::Resolve);
            job.results.extend(step.map(|step| (step, record.seq)));
        }
        Fact::TaskReturned(returned) => {
            let redone = returned.voids.first().and_then(|step| job.results.get(step));
            (job.people.task, job.people.returned_seq) = (None, redone.copied());
            job.redo(&returned.voids, record.seq);
        }
        Fact::TaskClosed(_) => job.people.task = None,
        Fact::JobDelivered(_) => job.people.returned_seq = None,
        _ => {}
    }
}
