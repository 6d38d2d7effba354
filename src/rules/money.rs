//! Ending holds, refunds, and recording money that moved outside the ledger.

use jobledger_projections::{Contradiction, Need, payments::RecordedPayment};
use jobledger_schema::{
    Account, BuyerId, Cents, JobId, PaymentStatus, Timestamp,
    event::{Content, EventType, Fact, facts::*},
    words,
};

use super::{Code, Decision, Draft, Error, Result, Rule, access, jobs};

/// Ten years.
const VALUE_DAYS_BACK_MAX: u32 = 3653;

/// A buyer, with its own two accounts.
pub(super) fn books_of(id: BuyerId) -> [Need; 3] {
    [Need::Buyer(id), Need::Balance(Account::Buyer(id)), Need::Balance(Account::Held(id))]
}

pub(super) fn charge_if_held(decision: &mut Decision, id: JobId) -> Result {
    let job = decision.job(id)?;
    if job.payment.status == PaymentStatus::Held {
        let (from, to) = (Account::Held(job.buyer), Account::Revenue(job.service.clone()));
        let charged = Draft::new(PaymentCharged {}).for_job(id);
        decision.emit(charged.moving_held(job.payment.amount, from, to))?;
    }
    Ok(())
}

/// Leaves the buyer paying nothing for a job, by release or by refund.
pub(super) fn give_back(decision: &mut Decision, id: JobId) -> Result {
    let job = decision.job(id)?;
    match job.payment.status {
        PaymentStatus::Held => {
            let (from, to) = (Account::Held(job.buyer), Account::Buyer(job.buyer));
            let released = Draft::new(PaymentReleased {}).for_job(id);
            decision.emit(released.moving_held(job.payment.amount, from, to)).map(drop)
        }
        PaymentStatus::Charged => emit_refund(decision, id, job.payment.refundable(), None),
        PaymentStatus::Released | PaymentStatus::Refunded => Ok(()),
    }
}

/// Refunds `amount`, or else all that is left of the charge.
pub fn refund(id: JobId, amount: Option<Cents>, reason: Option<String>) -> Rule {
    Rule::new([Need::Job(id)], move |decision| {
        if let Some(amount) = amount {
            require_positive(amount)?;
        }
        let payment = jobs::reach(decision, id)?.payment;
        let left = payment.refundable();
        if left.is_zero() || amount.is_some_and(|amount| amount > left) {
            let reason =
                format!("{id} has {left} left to refund: its price is {}.", payment.status);
            return Err(Error::refused(Code::RefundTooLarge, reason).param("amount_usd"));
        }
        emit_refund(decision, id, amount.unwrap_or(left), reason.as_deref())
    })
}

fn emit_refund(decision: &mut Decision, id: JobId, amount: Cents, reason: Option<&str>) -> Result {
    let job = decision.job(id)?;
    let (from, to) = (Account::Revenue(job.service.clone()), Account::Buyer(job.buyer));
    let refunded = Draft::new(PaymentRefunded {}).for_job(id).moving_held(amount, from, to);
    decision
        .emit(refunded.with(Content::default().and_some(PaymentRefunded::REASON, reason)))
        .map(drop)
}

fn require_positive(amount: Cents) -> Result {
    let zero = || Error::invalid("amount_usd", "amount_usd must be more than 0.");
    if amount > Cents::ZERO { Ok(()) } else { Err(zero()) }
}

words! {
    #[derive(Default)]
    pub enum PaymentKind {
        #[default]
        Received = "received",
        Returned = "returned",
        Credited = "credited",
    }
}

impl PaymentKind {
    pub fn of(kind: EventType) -> Self {
        match kind {
            EventType::PaymentReturned => Self::Returned,
            EventType::PaymentCredited => Self::Credited,
            _ => Self::Received,
        }
    }
}

/// What a payment processor did, or a write-off.
#[derive(Debug, Clone)]
pub struct Payment {
    pub buyer: BuyerId,
    pub kind: PaymentKind,
    pub amount: Cents,
    /// Today in UTC, if absent.
    pub value_date: Option<String>,
    pub reference: Option<String>,
}

/// Records a payment, or finds the one that its reference already recorded. A return may leave the
/// buyer past its credit limit: the cash has moved, and the books must say so.
pub fn record(payment: Payment) -> Rule<RecordedPayment> {
    let mut needs = Vec::from(books_of(payment.buyer));
    needs.extend([Account::Cash, Account::Credits].map(Need::Balance));
    let slots = payment.reference.iter().flat_map(|it| RecordedPayment::slots(payment.buyer, it));
    needs.extend(slots.map(Need::RecordedPayment));
    Rule::new(needs, move |decision| {
        require_positive(payment.amount)?;
        access::buyer(decision, payment.buyer)?;
        let reference = payment.reference.as_deref().map(str::trim);
        if let Some(reference) = reference
            && let Some(first) = decision.state().payments.first_with(payment.buyer, reference)?
        {
            return repeat(first, &payment);
        }
        let value_date = payment.value_date.clone().unwrap_or_else(|| decision.now().date());
        require_plausible(&value_date, decision.now())?;
        let fields = OutsidePayment { reference: reference.map(String::from), value_date };
        let buyer = Account::Buyer(payment.buyer);
        let (fact, from, to): (Fact, _, _) = match payment.kind {
            PaymentKind::Received => (PaymentReceived(fields).into(), Account::Cash, buyer),
            PaymentKind::Returned => (PaymentReturned(fields).into(), buyer, Account::Cash),
            PaymentKind::Credited => (PaymentCredited(fields).into(), Account::Credits, buyer),
        };
        decision.emit(Draft::new(fact).for_buyer(payment.buyer).moving(
            payment.amount,
            from,
            to,
        ))?;
        Ok(Contradiction::require(decision.last_event().and_then(RecordedPayment::of), "payment")?)
    })
}

/// A payment cannot be edited, so a mistyped year would stay for good. In UTC, it is already
/// tomorrow in some of the world.
fn require_plausible(value_date: &str, now: Timestamp) -> Result {
    let earliest = (now - Timestamp::DAY * VALUE_DAYS_BACK_MAX).date();
    let latest = (now + Timestamp::DAY).date();
    let fault = match value_date {
        date if date > &*latest => format!("later than tomorrow, {latest}"),
        date if date < &*earliest => format!("implausibly old: the earliest is {earliest}"),
        _ => return Ok(()),
    };
    Err(Error::invalid("value_date", format!("value_date {value_date} is {fault}.")))
}

fn repeat(first: &RecordedPayment, again: &Payment) -> Result<RecordedPayment> {
    let RecordedPayment { event, buyer, amount, value_date, .. } = first;
    let kind = PaymentKind::of(first.kind);
    let same_date = again.value_date.as_ref().is_none_or(|again| again == value_date);
    if (*buyer, kind, *amount) == (again.buyer, again.kind, again.amount) && same_date {
        return Ok(first.clone());
    }
    let reason = format!(
        "This reference already records {event}: {amount} {kind} for {buyer} on {value_date}. \
         A different payment needs its own."
    );
    Err(Error::refused(Code::KeyReused, reason).param("reference"))
}
