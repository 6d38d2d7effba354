//! The call that each piece of advice stands for.

use serde_json::{Map, Value};

use super::{asks, clocks, events, jobs, money, orders, subscriptions, test_clocks, watches, work};
use crate::{operations::next::Plan, rules::NextCall};

const WAIT_SECONDS: u32 = 50;

/// `asked` has the arguments of the call that is being answered.
pub fn plan(next: NextCall, asked: &Map<String, Value>) -> Plan {
    match next {
        NextCall::AcceptJob(id) => Plan::on(&jobs::ACCEPT, id),
        NextCall::AdvanceTestClock(id, to) => {
            Plan::on(&test_clocks::ADVANCE, id).with("to", to.to_string())
        }
        NextCall::AwaitJob(id) => Plan::on(&jobs::GET, id).with("wait", WAIT_SECONDS),
        NextCall::CancelSubscription(id) => Plan::on(&subscriptions::CANCEL, id),
        NextCall::ClaimWork => Plan::new(&work::CLAIM),
        NextCall::EndJob(id) => Plan::on(&jobs::END, id),
        NextCall::GetBalance => Plan::new(&money::BALANCE),
        NextCall::GetClock(id) => Plan::on(&clocks::GET, id),
        NextCall::GetJob(id) => Plan::on(&jobs::GET, id),
        NextCall::GetWatch(id) => Plan::on(&watches::GET, id),
        NextCall::HandToPerson(handover) => Plan::Person(handover),
        NextCall::ListWatches => Plan::new(&watches::LIST),
        NextCall::OrderAgain(id) => Plan::on(&jobs::AGAIN, id),
        NextCall::OrderAnew { service, fields } => {
            Plan::new(&orders::ORDER).with("service", service).filling(fields)
        }
        NextCall::ReadEventsAfter(seq) => {
            let filters =
                asked.iter().filter(|(name, _)| ["types", "job", "limit"].contains(&&***name));
            let read = Plan::new(&events::LIST).with("after", seq);
            filters.fold(read, |read, (name, value)| read.with(name, value.clone()))
        }
        NextCall::ReissueAsk(id) => Plan::on(&asks::REISSUE, id),
        NextCall::ResumeWatch(id) => Plan::on(&watches::RESUME, id),
        NextCall::SignalJob { job, name, needs_data } => Plan::on(&jobs::SIGNAL, job)
            .with("name", name)
            .filling(needs_data.then(|| "data".into())),
    }
}
