//! Clocks: a job starts one on its subject, and from then on only its owner or time can close it.

use jobledger_projections::{Contradiction, Need, clocks::Clock, timers::Holder};
use jobledger_schema::{
    BuyerId, ClockId, ClockOwner, ClockStatus, JobId, MemberId, Timestamp,
    brand::{Due, Obligation, Service},
    event::{Content, Fact, facts::*},
};
use serde_json::Value;

use super::{Code, Decision, Draft, Error, NextCall, Origin, Result, Rule, flow, steps, timers};

/// The dates that clock steps will take from the input or a step's result, which the call has as
/// `param`. They go in the record, since no rule reads the content again.
pub fn dates_in<'v>(
    service: &Service,
    (source, param): (&str, &str),
    field: impl Fn(&str) -> Option<&'v Value>,
) -> Result<Dates> {
    let date = |(step, name): (&str, &str)| {
        let text = field(name).and_then(Value::as_str).map(str::trim);
        let due_at = text.and_then(|it| Timestamp::end_of_day(it).or_else(|| it.parse().ok()));
        due_at.map(|due_at| (step.to_owned(), due_at)).ok_or_else(|| {
            let param = format!("{param}{name}");
            let reason = format!("{param} must be a date such as 2027-03-31: it sets a clock.");
            Error::invalid(param, reason).fillable()
        })
    };
    service.dates_taken_from(source).map(date).collect()
}

/// The same, from a person. A date of theirs that is already behind is a slip of the hand, and its clock
/// would lapse at once, for good.
pub fn dates_typed<'v>(
    service: &Service,
    (source, param): (&str, &str),
    now: Timestamp,
    field: impl Fn(&str) -> Option<&'v Value>,
) -> Result<Dates> {
    let dates = dates_in(service, (source, param), field)?;
    let is_past = |(step, _): &(&str, &str)| dates.get(*step).is_some_and(|due| *due <= now);
    let Some((_, name)) = service.dates_taken_from(source).find(is_past) else { return Ok(dates) };
    let reason = format!("{param}{name} is in the past. It sets a clock, so it must be ahead.");
    Err(Error::invalid(format!("{param}{name}"), reason).fillable())
}

fn about(clock: &Clock, fact: impl Into<Fact>) -> Draft {
    let draft = Draft::new(fact).for_buyer(clock.buyer).for_service(&clock.service);
    draft.for_subject(clock.subject).on(clock.test_clock)
}

/// The reminders that are still ahead, soonest first.
fn reminders(wanted: &Obligation, due_at: Timestamp, now: Timestamp) -> Vec<Timestamp> {
    let times = wanted.remind.iter().map(|before| due_at - before.duration());
    let mut ahead: Vec<_> = times.filter(|at| *at > now).collect();
    ahead.sort_unstable();
    ahead
}

/// Does a job's clock step, and goes on to the next.
pub(super) fn start(decision: &mut Decision, id: JobId, step: &str, wanted: &Obligation) -> Result {
    let (clock, service, now) =
        (decision.new_id(), decision.service_of(id)?, decision.now_for(id)?);
    let job = decision.job(id)?;
    let date = job.ties.dates.get(step).copied();
    if let Some(&running) = job.ties.clocks.get(step) {
        reschedule(decision, running, wanted, date)?;
        return flow::resume(decision, id);
    }
    let due_at = match wanted.due {
        Due::After(span) => now + span.duration(),
        Due::On(_) => Contradiction::require(date, "date")?,
    };
    let subject = Contradiction::require(job.ties.subject, "subject")?;
    let of_record = decision.state().subjects.get(&subject)?.of_record.as_ref();
    let of_record = of_record.filter(|_| wanted.owner == ClockOwner::Member);
    let member = of_record.map(|it| decision.state().members.get(&it.member)).transpose()?;
    let started = ClockStarted {
        clock,
        step: step.into(),
        next_step: steps::following(&service, job),
        label: wanted.label.clone(),
        due_at,
        remind_at: reminders(wanted, due_at, now),
        choices: wanted.choices.clone(),
        owner: wanted.owner,
        member: member.filter(|it| it.removed_at.is_none()).map(|it| it.id),
    };
    decision.emit(Draft::new(started).for_job(id).for_subject(subject))?;
    lapse_if_past(decision, clock)?;
    flow::start_step(decision, id)
}

/// Work that is redone starts no second clock, but may correct the date of an open one.
fn reschedule(
    decision: &mut Decision,
    id: ClockId,
    wanted: &Obligation,
    date: Option<Timestamp>,
) -> Result {
    let on = decision.state().clocks.get(&id)?.test_clock;
    timers::catch_up(decision, Holder::Clock(id), on)?;
    let clock = decision.state().clocks.get(&id)?;
    let Some(due_at) = date.filter(|date| *date != clock.due_at && clock.status.is_open()) else {
        return Ok(());
    };
    let remind_at = reminders(wanted, due_at, decision.now_on(on)?);
    decision.emit(about(clock, ClockRescheduled { clock: id, due_at, remind_at }))?;
    lapse_if_past(decision, id)
}

/// A date that is already behind leaves no reminder, and lapses now rather than back then.
fn lapse_if_past(decision: &mut Decision, id: ClockId) -> Result {
    let clock = decision.state().clocks.get(&id)?;
    let is_past = clock.due_at <= decision.now_on(clock.test_clock)?;
    if is_past { remind_or_lapse(decision, id) } else { Ok(()) }
}

pub(super) fn remind_or_lapse(decision: &mut Decision, id: ClockId) -> Result {
    let it = decision.state().clocks.get(&id)?;
    let (label, &Clock { due_at, owner, member, .. }) = (it.label.clone(), it);
    let draft = match it.remind_at.is_empty() {
        true => about(it, ClockLapsed { clock: id, label, due_at }),
        false => about(it, ClockReminded { clock: id, label, due_at, owner, member }),
    };
    decision.emit(draft).map(drop)
}

/// Whether a clock exists, as far as a caller confined to `buyer` may know.
pub fn is_visible(clock: &Clock, buyer: Option<BuyerId>) -> bool {
    buyer.is_none_or(|buyer| buyer == clock.buyer)
}

/// The seller's keys and an owner's session own no clock: they can only give it to someone.
pub fn is_owned_by(clock: &Clock, caller: &Origin) -> bool {
    match clock.owner {
        ClockOwner::Buyer => caller.buyer == Some(clock.buyer),
        ClockOwner::Member => {
            caller.member.is_some_and(|it| clock.member.is_none_or(|own| own == it))
        }
    }
}

/// The clock that a command names, once its overdue timers have fired.
fn reach(decision: &mut Decision, id: ClockId) -> Result<Clock> {
    let found = decision.state().clocks.find(&id)?;
    let found = found.filter(|clock| is_visible(clock, decision.origin().buyer));
    let on = found.ok_or_else(|| Error::not_found(id))?.test_clock;
    timers::catch_up(decision, Holder::Clock(id), on)?;
    Ok(decision.state().clocks.get(&id)?.clone())
}

fn require_open(clock: &Clock) -> Result {
    if clock.status.is_open() {
        return Ok(());
    }
    let reason = format!("{} is {}, and a closed clock does not change.", clock.id, clock.status);
    let next = NextCall::GetClock(clock.id);
    Err(Error::refused(Code::WrongStatus, reason).param("id").next(next))
}

/// What an owner can do to a clock.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Act {
    Acknowledge,
    Satisfy,
    Choose(String),
}

impl Act {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Acknowledge => "acknowledge",
            Self::Satisfy => "satisfy",
            Self::Choose(_) => "choose",
        }
    }
}

/// Repeating the act that left a clock as it is appends nothing.
pub fn act(id: ClockId, act: Act, note: Option<String>) -> Rule {
    Rule::new([Need::Clock(id)], move |decision| {
        let clock = reach(decision, id)?;
        if !is_owned_by(&clock, decision.origin()) {
            let owner = match clock.owner {
                ClockOwner::Buyer => "the buyer's. Only they can act on it, with their own key",
                ClockOwner::Member => "a member's. Only they can act on it, in their own session",
            };
            let reason = format!("{id} is {owner}. Hand them the link in next.");
            return Err(Error::refused(Code::NeedsTheOwner, reason).param(id.to_string()));
        }
        let fact: Fact = match (&act, clock.status) {
            (Act::Acknowledge, ClockStatus::Acknowledged)
            | (Act::Satisfy, ClockStatus::Satisfied) => {
                return Ok(());
            }
            (Act::Choose(choice), _) if clock.choice.as_ref() == Some(choice) => return Ok(()),
            (Act::Choose(choice), _) if !clock.choices.contains(choice) => {
                let reason = match clock.choices.join(", ") {
                    none if none.is_empty() => format!("{id} has no choices. Satisfy it instead."),
                    choices => format!("choice must be one of: {choices}."),
                };
                return Err(Error::invalid("choice", reason));
            }
            (Act::Acknowledge, _) => ClockAcknowledged { clock: id }.into(),
            (Act::Satisfy, _) => ClockSatisfied { clock: id }.into(),
            (Act::Choose(choice), _) => ClockChosen { clock: id, choice: choice.clone() }.into(),
        };
        require_open(&clock)?;
        let content = Content::default().and_some(ClockSatisfied::NOTE, note.as_deref());
        decision.emit(about(&clock, fact).with(content)).map(drop)
    })
}

/// Gives a clock to its buyer, to one member, or to any member.
pub fn assign(id: ClockId, (owner, member): (ClockOwner, Option<MemberId>)) -> Rule {
    let needs = member.map(Need::Member).into_iter().chain([Need::Clock(id)]);
    Rule::new(needs, move |decision| {
        let clock = reach(decision, id)?;
        if let Some(member) = member {
            let found =
                decision.state().members.find(&member)?.filter(|it| it.removed_at.is_none());
            found.ok_or_else(|| Error::not_found(member).param("owner"))?;
        }
        if (clock.owner, clock.member) == (owner, member) {
            return Ok(());
        }
        require_open(&clock)?;
        decision.emit(about(&clock, ClockAssigned { clock: id, owner, member })).map(drop)
    })
}
