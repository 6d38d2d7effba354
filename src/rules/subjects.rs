//! Finding the subject that an order is about.
//!
//! Its value may be personal, and is often short enough to guess from a plain hash. So the record
//! has only a digest under the server's secret, and the value itself is content.

use jobledger_projections::Contradiction;
use jobledger_schema::{
    Seq, SubjectId, ValueDigest,
    brand::SubjectKey,
    event::{Content, facts::*},
};

use super::{Decision, Draft, Error, Result};

/// A subject, as an order names it.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    pub key: SubjectKey,
    pub value: String,
    /// Of the buyer, the kind and the value: one under each of the server's secrets, newest first.
    pub digests: Vec<ValueDigest>,
    /// The buyer's latest erasure when they were made.
    pub erased_seq: Option<Seq>,
}

pub(super) fn find_or_create(decision: &mut Decision, named: Named) -> Result<SubjectId> {
    let buyer = Contradiction::require(decision.origin().buyer, "buyer")?;
    if decision.state().buyers.get(&buyer)?.erased_seq != named.erased_seq {
        return Err(Error::unavailable("The buyer has just been erased. Send the order again."));
    }
    let value_digest = *Contradiction::require(named.digests.first(), "secret")?;
    let mut known = None;
    for digest in &named.digests {
        known = known.or(decision.state().subject_digests.find(digest)?.cloned());
    }
    let (id, draft) = match known {
        Some(known) if known.digest == value_digest => return Ok(known.subject),
        // From now on it can be found without the secret that was replaced.
        Some(known) => (known.subject, Draft::new(SubjectRekeyed { value_digest })),
        None => {
            let SubjectKey { kind, key } = named.key;
            let created = Draft::new(SubjectCreated { kind, key, value_digest });
            (decision.new_id(), created.with(Content::of(SubjectCreated::VALUE, &named.value)))
        }
    };
    decision.emit(draft.for_buyer(buyer).for_subject(id)).map(|_| id)
}
