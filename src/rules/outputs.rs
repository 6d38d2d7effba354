//! Whether a worker's or a member's output will do for its step.

use jobledger_projections::{Contradiction, jobs::Job};
use jobledger_schema::brand::{Action, Fields, Service, Step};
use serde_json::{Map, Value};

use super::{Error, Result, steps};

/// Checks the output of a job's current step, and answers whether it is the one to deliver.
///
/// The last work is checked before any submit step after it, so that nothing unfit is filed. That
/// step may then give an output of its own in its place.
pub fn check(service: &Service, job: &Job, output: &Map<String, Value>) -> Result<bool> {
    let (step, later) = Contradiction::require(steps::left(service, job).split_first(), "step")?;
    let is_followed_by = |wanted| Step::surely_among(later, &job.people.choices, wanted);
    let is_delivery = match step.action {
        Action::Submit { .. } => {
            !is_followed_by(Action::is_a_workers) && (!output.is_empty() || job.draft_seq.is_none())
        }
        _ => !is_followed_by(Action::is_work),
    };
    if let Some(fields) = service.output.as_ref().filter(|_| is_delivery) {
        fields.check(output, &[]).map_err(|misfit| {
            let reason = format!("The output does not fit {}: {}", service.id, misfit.reason);
            Error::invalid(format!("output.{}", misfit.param), reason).fillable()
        })?;
    }
    if step.action.is_work() {
        let declared = || service.output.iter().flat_map(Fields::iter);
        let is_optional = |name: &str| declared().any(|it| it.name == name && !it.required);
        require_all(service.fields_shown_of(&step.id).filter(|name| !is_optional(name)), output)?;
    }
    Ok(is_delivery)
}

/// Otherwise a person would be asked to sign a blank.
pub(super) fn require_all<'n>(
    mut shown_later: impl Iterator<Item = &'n str>,
    output: &Map<String, Value>,
) -> Result {
    shown_later.find(|name| output.get(*name).is_none_or(Value::is_null)).map_or(Ok(()), |name| {
        let reason = format!("The output needs {name}, which a later step shows to a person.");
        Err(Error::invalid(format!("output.{name}"), reason).fillable())
    })
}
