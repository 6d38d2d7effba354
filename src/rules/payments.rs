//! Recording money that moved outside the ledger, and undoing what was recorded by mistake.

use jobledger_projections::{Contradiction, Need, Search, payments::RecordedPayment};
use jobledger_schema::{
    Account, BuyerId, Cents, EventId, PaymentKind, Timestamp,
    event::{Content, Fact, facts::*},
};

use super::{Code, Decision, Draft, Error, Result, Rule, access, money};

/// Ten years.
const VALUE_DAYS_BACK_MAX: u32 = 3653;
const SELLERS_ACCOUNTS: [Account; 4] =
    [Account::Cash, Account::Credits, Account::Fees, Account::Bank];

/// What a payment processor did, or a write-off.
#[derive(Debug, Clone)]
pub struct Payment {
    /// `None` for a fee or a payout.
    pub buyer: Option<BuyerId>,
    pub kind: PaymentKind,
    pub amount: Cents,
    /// Today in UTC, if absent.
    pub value_date: Option<String>,
    pub reference: Option<String>,
    pub note: Option<String>,
    /// Taken along with it.
    pub fee: Cents,
    pub reverses: Option<EventId>,
    pub is_dispute: bool,
}

impl Payment {
    pub fn plain(buyer: Option<BuyerId>, kind: PaymentKind, amount: Cents) -> Self {
        let (value_date, reference, note, fee, reverses, is_dispute) = Default::default();
        Self { buyer, kind, amount, value_date, reference, note, fee, reverses, is_dispute }
    }

    fn needs(&self) -> impl Iterator<Item = Need> + use<> {
        let namesakes = self.reference.clone().map(Search::PaymentsWith).map(Need::Search);
        let books = self
            .buyer
            .into_iter()
            .flat_map(money::books_of)
            .chain(SELLERS_ACCOUNTS.map(Need::Balance));
        books.chain(namesakes).chain(self.reverses.map(Need::RecordedPayment))
    }

    /// Books it, as the fee of another if `fee_of` says so.
    fn emit(&self, decision: &mut Decision, fee_of: Option<EventId>) -> Result<EventId> {
        let &Self { kind, reverses, is_dispute: dispute, .. } = self;
        let reference = self.reference.as_deref().map(|it| it.trim().into());
        let value_date = self.value_date.clone().unwrap_or_else(|| decision.now().date());
        let of_a_buyer = || OutsidePayment {
            reference: reference.clone(),
            value_date: value_date.clone(),
            reverses,
            dispute,
        };
        let fact: Fact = match kind {
            PaymentKind::Received => PaymentReceived(of_a_buyer()).into(),
            PaymentKind::Returned => PaymentReturned(of_a_buyer()).into(),
            PaymentKind::Credited => PaymentCredited(of_a_buyer()).into(),
            PaymentKind::Debited => PaymentDebited(of_a_buyer()).into(),
            _ => EntryRecorded { kind, reference, value_date, payment: fee_of, reverses }.into(),
        };
        let (from, to) = Contradiction::require(kind.accounts(self.buyer), "buyer")?;
        let draft = Draft::new(fact).for_buyer(self.buyer).moving(self.amount, from, to);
        let seq = decision.emit(draft.with(note(&self.note)))?;
        Ok(decision.event_at(seq)?.id)
    }
}

fn note(text: &Option<String>) -> Content {
    Content::default().and_some(PaymentReceived::NOTE, text.as_ref())
}

/// Oldest first.
fn with_reference<'d>(decision: &'d Decision, reference: &str) -> Vec<&'d RecordedPayment> {
    let mut found =
        Vec::from_iter(decision.state().payments.rows().filter(|it| it.has_reference(reference)));
    found.sort_by_key(|it| it.id.seq());
    found
}

/// Records a payment, or finds the one that its reference already recorded. A return may leave the
/// buyer past its credit limit: the cash has moved, and the books must say so.
pub fn record(payment: Payment) -> Rule<EventId> {
    Rule::new(payment.needs(), move |decision| {
        money::require_positive(payment.amount)?;
        payment.buyer.map(|id| access::buyer(decision, id)).transpose()?;
        if let Some(first) = repeated_by(decision, &payment)? {
            return Ok(first);
        }
        payment.value_date.iter().try_for_each(|date| require_plausible(date, decision.now()))?;
        require_consistent(decision, &payment)?;
        let id = payment.emit(decision, None)?;
        if !payment.fee.is_zero() {
            let fee = Payment::plain(None, PaymentKind::Fee, payment.fee);
            Payment { value_date: payment.value_date.clone(), ..fee }.emit(decision, Some(id))?;
        }
        Ok(id)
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

fn require_consistent(decision: &Decision, payment: &Payment) -> Result {
    let moves_cash = matches!(payment.kind, PaymentKind::Received | PaymentKind::Returned);
    for (param, is_given) in [("fee_usd", !payment.fee.is_zero()), ("dispute", payment.is_dispute)]
    {
        if is_given && !moves_cash {
            return Err(Error::invalid(
                param,
                format!("Only cash that is received or returned takes {param}."),
            ));
        }
    }
    if payment.kind == PaymentKind::Received && payment.fee > payment.amount && !payment.is_dispute
    {
        return Err(Error::invalid("fee_usd", "fee_usd is more than the payment. Is it in cents?"));
    }
    let (Some(id), payments) = (payment.reverses, &decision.state().payments) else {
        return Ok(());
    };
    let first = payments.find(&id)?.ok_or_else(|| Error::not_found(id).param("reverses"))?;
    let earliest =
        first.reverses.map(|it| payments.get(&it)).transpose()?.and_then(|it| it.reverses);
    // A bank may take back the whole of a payment that was partly refunded.
    let left = first.amount - if payment.is_dispute { first.disputed } else { first.reversed };
    let kind = payment.kind.opposite();
    let fault = match first {
        it if (it.buyer, it.kind) != (payment.buyer, kind) => {
            format!("is no payment {kind} of the same buyer")
        }
        it if it.voided_by.is_some() => "is void".into(),
        _ if let Some(earliest) = earliest => {
            format!("only gave {earliest} back. Reverse that one")
        }
        _ if payment.amount > left => {
            let reason = format!("{id} has {} left to reverse.", left.max(Cents::ZERO));
            return Err(Error::refused(Code::RefundTooLarge, reason).param("amount_usd"));
        }
        _ => return Ok(()),
    };
    Err(Error::invalid("reverses", format!("{id} {fault}.")))
}

/// A repeat of a void payment still finds it, so a late notification cannot bring one back. Only a
/// different payment can take over its reference.
fn repeated_by(decision: &Decision, again: &Payment) -> Result<Option<EventId>> {
    let earlier =
        again.reference.as_ref().map(|it| with_reference(decision, it)).unwrap_or_default();
    let is_same = |it: &&&RecordedPayment| {
        (it.buyer, it.kind, it.amount, it.reverses, it.is_dispute)
            == (again.buyer, again.kind, again.amount, again.reverses, again.is_dispute)
            && again.value_date.as_ref().is_none_or(|date| *date == it.value_date)
            && match it.voided_by {
                Some(_) => again.fee == it.first_fee,
                None => [Cents::ZERO, it.first_fee, it.fee].contains(&again.fee),
            }
    };
    if let Some(same) = earlier.iter().filter(is_same).min_by_key(|it| it.voided_by.is_some()) {
        return Ok(Some(same.id));
    }
    let Some(first) = earlier.iter().find(|it| it.voided_by.is_none()) else { return Ok(None) };
    let RecordedPayment { id, kind, amount, value_date, .. } = first;
    let whose = first.buyer.map(|buyer| format!(" for {buyer}")).unwrap_or_default();
    let reason = format!(
        "This reference already records {id}: {amount} {kind}{whose} on {value_date}. \
         A different payment needs its own."
    );
    Err(Error::refused(Code::KeyReused, reason).param("reference"))
}

/// One movement in a processor's own records, which name each other by reference.
#[derive(Debug, Clone)]
pub struct Reported {
    pub payment: Payment,
    pub reverses: Option<String>,
    pub fee_of: Option<String>,
}

/// Records, in order, each of `all` whose reference the books lack. It is the processor's word, so
/// nothing about it is refused. Answers how many were new.
pub fn record_reported(all: Vec<Reported>) -> Rule<usize> {
    Rule::new(Vec::from_iter(all.iter().flat_map(|it| it.payment.needs())), move |decision| {
        all.iter()
            .filter_map(|it| it.payment.buyer)
            .try_for_each(|id| access::buyer(decision, id).map(drop))?;
        let mut count = 0;
        for Reported { payment, reverses, fee_of } in &all {
            let find = |reference: &Option<String>| {
                reference.as_ref().map_or(Vec::new(), |it| with_reference(decision, it))
            };
            let standing = |it| find(it).into_iter().find(|it| it.voided_by.is_none());
            // The seller has voided this fee's payment, or has recorded that with its fee.
            let is_dealt_with = match standing(fee_of) {
                Some(paid) => {
                    payment.kind == PaymentKind::Fee
                        && !paid.first_fee.is_zero()
                        && !paid.fees.is_empty()
                }
                None => !find(fee_of).is_empty(),
            };
            if find(&payment.reference).is_empty() && !is_dealt_with {
                let [reverses, fee_of] = [reverses, fee_of].map(|it| standing(it).map(|it| it.id));
                Payment { reverses, ..payment.clone() }.emit(decision, fee_of)?;
                count += 1;
            }
        }
        Ok(count)
    })
}

/// Books the opposite of a payment and of its fees, unless those are not `expected_fee`.
pub fn void(id: EventId, why: Option<String>, expected_fee: Option<Cents>) -> Rule {
    let needs = SELLERS_ACCOUNTS.map(Need::Balance).into_iter().chain([Need::RecordedPayment(id)]);
    Rule::new(needs, move |decision| {
        let payment = decision.state().payments.find(&id)?.ok_or_else(|| Error::not_found(id))?;
        if payment.voided_by.is_some() {
            return Ok(());
        }
        if payment.reversals > 0 {
            let reason = format!("{id} was reversed. Void what reversed it first.");
            return Err(Error::refused(Code::WrongStatus, reason).param("id"));
        }
        let fee = payment.fee.max(Cents::ZERO);
        if let Some(expected) = expected_fee.filter(|it| *it != fee) {
            let reason =
                format!("Its fees now come to {fee}, not {expected}, so nothing was voided.");
            return Err(Error::refused(Code::WrongStatus, reason).param("fee_usd"));
        }
        let fees = payment.fees.clone();
        emit_void(decision, id, note(&why))?;
        // The note may be personal, and a fee's content is no buyer's to erase.
        fees.into_iter().try_for_each(|fee| emit_void(decision, fee, Content::default()))
    })
}

fn emit_void(decision: &mut Decision, id: EventId, note: Content) -> Result {
    let RecordedPayment { kind, buyer, amount, reference, value_date, .. } =
        decision.state().payments.get(&id)?.clone();
    let voided = Voided { payment: id, reference, value_date, cash_moved: false };
    let fact: Fact =
        if buyer.is_some() { PaymentVoided(voided).into() } else { EntryVoided(voided).into() };
    let (from, to) = Contradiction::require(kind.opposite().accounts(buyer), "buyer")?;
    decision.emit(Draft::new(fact).for_buyer(buyer).moving(amount, from, to).with(note)).map(drop)
}
