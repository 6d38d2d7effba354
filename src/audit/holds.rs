//! Each hold's arithmetic, from transfers alone.
//!
//! This shares no code with the projections' fold, so a mistake there cannot excuse itself here. It
//! keeps about 80 bytes for each job.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jobledger_schema::{Account, BuyerId, Cents, JobId, Transfer, event::Record};

use super::{Finding, report::require};

#[derive(Default)]
pub struct Holds {
    by_job: BTreeMap<JobId, Hold>,
    buyers: IndexMap<BuyerId, Held>,
}

struct Hold {
    /// Its place in `buyers`.
    buyer: u32,
    has_ended: bool,
    ordered: Cents,
    /// What was charged and not refunded.
    kept: Cents,
}

/// Wide enough that no log can overflow them.
#[derive(Default)]
struct Held {
    account: i128,
    open_holds: i128,
}

impl Holds {
    pub fn count(&self) -> usize {
        self.by_job.len()
    }

    pub fn follow(&mut self, record: &Record) -> Result<(), Finding> {
        let check = |holds: &mut Self| {
            record
                .transfers
                .iter()
                .try_for_each(|transfer| holds.transfer(transfer, record.job))?;
            holds.check_after(record)
        };
        check(self).map_err(|finding| Finding { seq: Some(record.seq), ..finding })
    }

    fn transfer(&mut self, transfer: &Transfer, job: Option<JobId>) -> Result<(), Finding> {
        let &Transfer { ref from, ref to, cents, hold } = transfer;
        let in_range = (Cents::ZERO..=Cents::AMOUNT_MAX).contains(&cents);
        require!(in_range, "it moves {} cents, which is out of range", cents.0);
        require!(hold.is_none() || hold == job, "it moves the hold of another job");
        match (hold, from, to) {
            (Some(job), Account::Buyer(payer), Account::Held(buyer)) if payer == buyer => {
                self.open(job, *buyer, cents)?;
            }
            (Some(job), Account::Held(buyer), Account::Revenue(_)) => {
                self.end(job, *buyer, cents)?.kept = cents;
            }
            (Some(job), Account::Held(buyer), Account::Buyer(payee)) if payee == buyer => {
                self.end(job, *buyer, cents)?;
            }
            (Some(job), Account::Revenue(_), Account::Buyer(buyer)) => {
                let hold = self.find(job, *buyer)?;
                let left = hold.kept;
                require!(cents <= left, "it refunds {cents} of {job}, which has {left} charged");
                hold.kept = left - cents;
            }
            (Some(_), ..) | (None, Account::Revenue(_), Account::Buyer(_)) => {
                return Err(Finding::new(format!("no hold explains a move from {from} to {to}")));
            }
            (None, ..) => {}
        }
        for (account, change) in [(from, -cents), (to, cents)] {
            let Account::Held(buyer) = account else { continue };
            let held = self.buyers.entry(*buyer).or_default();
            held.account += i128::from(change.0);
            let Held { account: has, open_holds } = *held;
            require!(
                has == open_holds,
                "{account} has {has} cents, and open holds of {open_holds}"
            );
        }
        Ok(())
    }

    fn open(&mut self, job: JobId, buyer: BuyerId, ordered: Cents) -> Result<(), Finding> {
        let entry = self.buyers.entry(buyer);
        let buyer = entry.index() as u32;
        entry.or_default().open_holds += i128::from(ordered.0);
        let hold = Hold { buyer, has_ended: false, ordered, kept: Cents::ZERO };
        require!(self.by_job.insert(job, hold).is_none(), "it holds the price of {job} again");
        Ok(())
    }

    fn find(&mut self, job: JobId, buyer: BuyerId) -> Result<&mut Hold, Finding> {
        let place = self.buyers.get_index_of(&buyer);
        let hold = self.by_job.get_mut(&job).filter(|hold| Some(hold.buyer as usize) == place);
        hold.ok_or_else(|| Finding::new(format!("{buyer} has no hold for {job}")))
    }

    /// Ordered equals charged plus released plus open, because a hold ends once and whole.
    fn end(&mut self, job: JobId, buyer: BuyerId, cents: Cents) -> Result<&mut Hold, Finding> {
        self.buyers.entry(buyer).or_default().open_holds -= i128::from(cents.0);
        let hold = self.find(job, buyer)?;
        require!(!hold.has_ended, "it ends the hold of {job} a second time");
        require!(cents == hold.ordered, "it ends a hold of {} with {cents}", hold.ordered);
        hold.has_ended = true;
        Ok(hold)
    }

    /// What the feed says of a job's payment must be what the transfers did.
    fn check_after(&self, record: &Record) -> Result<(), Finding> {
        let Some((job, after)) = record.job.zip(record.after) else { return Ok(()) };
        let said = after.payment;
        let agrees = self.by_job.get(&job).is_some_and(|hold| {
            let open = if hold.has_ended { Cents::ZERO } else { hold.ordered };
            (said.amount, said.held()) == (hold.ordered, open)
                && hold.kept.checked_add(said.refunded) == Some(said.charged())
        });
        require!(agrees, "the payment in its `after` is not what the transfers of {job} add up to");
        Ok(())
    }
}
