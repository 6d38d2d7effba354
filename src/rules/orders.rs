//! Placing an order.

use jobledger_projections::{Contradiction, catalog::Definition};
use jobledger_schema::{
    Account, Cents, JobId, Policy, SandboxBranch,
    event::{Content, facts::JobOrdered},
};

use super::{Code, Decision, Draft, NextCall, Refusal, Result, files::Mentions, flow};

/// An order whose input fits its definition and whose price the buyer has agreed to.
#[derive(Debug, Clone)]
pub struct Order {
    pub definition: Definition,
    pub amount: Cents,
    pub key: Option<String>,
    pub policy: Policy,
    pub sandbox: Option<SandboxBranch>,
    pub has_metadata: bool,
    /// The files that its input names.
    pub files: Mentions,
    /// `input` and `metadata`.
    pub content: Content,
}

/// Opens a job for the command's buyer and holds its price.
pub fn place(decision: &mut Decision, order: Order) -> Result<JobId> {
    let buyer = Contradiction::require(decision.origin().buyer, "buyer")?;
    let api_key = Contradiction::require(decision.origin().key, "key")?;
    let files = order.files.check(decision, None, "")?;
    let state = decision.state();

    let key = state.keys.get(&api_key)?;
    if let Some(cap) = key.cap.filter(|&cap| key.spent + order.amount > cap) {
        let (amount, spent) = (order.amount, key.spent);
        let reason =
            format!("This order is {amount}, and the key has used {spent} of its {cap} cap.");
        return Err(Refusal::new(Code::CapReached, reason));
    }
    let balance = state.balances.of(&Account::Buyer(buyer))?;
    let credit_limit = state.buyers.get(&buyer)?.credit_limit;
    if let Some(limit) = credit_limit.filter(|&limit| order.amount - balance > limit) {
        let amount = order.amount;
        let reason = format!(
            "This order is {amount}, and the buyer has a balance of {balance} and a credit limit of {limit}."
        );
        return Err(Refusal::new(Code::FundsShort, reason).next(NextCall::new("balance.get")));
    }

    let service = &order.definition.service;
    let ordered = JobOrdered {
        definition_seq: order.definition.seq,
        api_key,
        key: order.key,
        policy: order.policy,
        due_at: decision.now() + state.catalog.latest(service).within.duration(),
        next_step: Contradiction::require(service.steps.first(), "step")?.id.clone(),
        has_metadata: order.has_metadata,
        sandbox: order.sandbox,
    };
    let id = decision.new_id();
    let draft = Draft::new(ordered).for_job(id).for_buyer(buyer).for_service(&service.id);
    let draft = draft.moving_held(order.amount, Account::Buyer(buyer), Account::Held(buyer));
    decision.emit(draft.with(order.content).naming(files))?;
    flow::start_step(decision, id)?;
    Ok(id)
}
