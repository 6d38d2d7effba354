//! Who gets at an ask. A token was checked when its call came in, and is checked again here, because
//! a reissue may have been ahead of it in the queue.

use jobledger_projections::{Need, asks::Ask};
use jobledger_schema::{
    AskId, AskStatus, Derivation, Timestamp, Verify, brand::Request, event::facts::AskCodeRefused,
};

use crate::rules::{
    Code, Decision, Draft, Error, Result,
    codes::{self, Typed},
    timers,
};

/// What a party, or a party's agent, has shown.
#[derive(Debug, Clone, PartialEq)]
pub enum Pass {
    Link {
        ask: AskId,
        derivation: Derivation,
    },
    /// A delegated key, and the ask at which it was made.
    Delegated {
        ask: AskId,
        derivation: Derivation,
    },
    /// Under `dev`, stands in for any party's delegated key.
    Sandbox,
}

impl Pass {
    pub fn ask(&self) -> Option<AskId> {
        match self {
            Self::Link { ask, .. } | Self::Delegated { ask, .. } => Some(*ask),
            Self::Sandbox => None,
        }
    }

    /// What [`reach`] reads.
    pub(super) fn needs(&self, reached: AskId) -> Vec<Need> {
        self.ask().into_iter().chain([reached]).map(Need::Ask).collect()
    }
}

fn gone(reason: impl Into<String>) -> Error {
    Error::refused(Code::LinkExpired, reason)
}

/// Refuses a link that opens nothing any more, and says what to do. One that was used still shows
/// what was done, so that it can be revoked.
pub fn require_readable(ask: &Ask, link: &Derivation, now: Timestamp) -> Result {
    match ask.status_at(now) {
        _ if *link != ask.link => {
            Err(gone("This link was replaced. Ask whoever sent it for the new one."))
        }
        AskStatus::Expired => Err(gone(format!(
            "This link expired on {}. Ask whoever sent it to order again.",
            ask.expires_at.date()
        ))),
        AskStatus::Voided => Err(gone(
            "This request was withdrawn. If you are needed again, you will be sent a new link.",
        )),
        _ => Ok(()),
    }
}

/// The ask that a pass is for, once its job's overdue timers have fired.
pub(super) fn reach(decision: &mut Decision, id: AskId, pass: &Pass) -> Result<Ask> {
    let asks = &decision.state().asks;
    let job = asks.find(&id)?.ok_or_else(|| Error::not_found(id))?.job;
    let is_within_reach = match pass {
        Pass::Link { ask, .. } => *ask == id,
        Pass::Delegated { ask, .. } => asks.get(ask)?.job == job,
        Pass::Sandbox => true,
    };
    if !is_within_reach {
        return Err(Error::not_found(id));
    }
    timers::fire_overdue(decision, job)?;
    let ask = decision.state().asks.get(&id)?;
    let link = if let Pass::Link { derivation, .. } = pass { derivation } else { &ask.link };
    require_readable(ask, link, decision.now_for(job)?)?;
    Ok(ask.clone())
}

fn request_of(decision: &Decision, ask: &Ask) -> Result<Request> {
    super::request(&decision.state().catalog, decision.job(ask.job)?, ask)
}

/// An ask that the holder of a pass may act on now, and what it wants.
pub(super) fn reach_open(
    decision: &mut Decision,
    id: AskId,
    pass: &Pass,
) -> Result<(Ask, Request)> {
    let ask = reach(decision, id, pass)?;
    let request = request_of(decision, &ask)?;
    if ask.status != AskStatus::Open {
        return Err(gone("This link was already used. There is nothing more to do."));
    }
    if !matches!(pass, Pass::Link { .. }) && !is_delegated(decision, pass, (&ask, &request))? {
        let (step, party, to) = (&ask.step, request.party.in_words(), ask.to);
        let reason =
            format!("{step} waits on {party} to {to}. Only they can, through their own link.");
        return Err(Error::refused(Code::NeedsTheParty, reason).param(id.to_string()));
    }
    Ok((ask, request))
}

/// A delegated key fills in items for the party who made it, and proves no more than they did then.
/// Reissuing a later ask shuts it out, as it does whoever had that ask's link.
fn is_delegated(
    decision: &Decision,
    pass: &Pass,
    (target, request): (&Ask, &Request),
) -> Result<bool> {
    let Pass::Delegated { ask, derivation } = pass else { return Ok(request.to.fills_items()) };
    let made_at = decision.state().asks.get(ask)?;
    let delegate = made_at.delegate.as_ref().filter(|it| it.derivation == *derivation);
    let replaced = || Error::refused(Code::KeyInvalid, "This delegated key was replaced.");
    let verified = delegate.ok_or_else(replaced)?.verified;
    Ok(request.to.fills_items()
        && made_at.status != AskStatus::Voided
        && (made_at.id == target.id || target.replaced_links.is_empty())
        && request_of(decision, made_at)?.party == request.party
        && (request.verify == Verify::Link || request.verify == verified))
}

/// Checks the mailed code, where the ask needs one, and answers what has been shown of the party.
pub(super) fn verify(
    decision: &mut Decision,
    (ask, request): (&Ask, &Request),
    pass: &Pass,
    code: &Typed,
) -> Result<Verify> {
    match pass {
        Pass::Sandbox => return Ok(Verify::Link),
        Pass::Link { .. } if request.verify != Verify::Link => {
            let wrong = Draft::new(AskCodeRefused { ask: ask.id }).for_job(ask.job);
            codes::check(decision, &ask.codes, code, wrong)?;
        }
        Pass::Link { .. } | Pass::Delegated { .. } => {}
    }
    Ok(request.verify)
}
