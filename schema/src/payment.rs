//! The kinds of money that move outside the ledger, and how each is booked.

use crate::{Account, BuyerId, words};

words! {
    pub enum PaymentKind {
        /// Cash from a buyer.
        Received = "received",
        /// Cash back to a buyer.
        Returned = "returned",
        /// A write-off, or goodwill.
        Credited = "credited",
        /// The opposite of that.
        Debited = "debited",
        /// What the processor kept.
        Fee = "fee",
        FeeReturned = "fee_returned",
        /// From the processor to the seller's bank.
        Payout = "payout",
        PayoutReturned = "payout_returned",
    }
}

impl PaymentKind {
    /// The accounts that it leaves and reaches. `None` if it needs a buyer and has none.
    ///
    /// `cash` is minus what the processor holds, so whatever leaves the processor comes into `cash`.
    pub fn accounts(self, buyer: Option<BuyerId>) -> Option<(Account, Account)> {
        let buyer = buyer.map(Account::Buyer);
        Some(match self {
            Self::Received => (Account::Cash, buyer?),
            Self::Returned => (buyer?, Account::Cash),
            Self::Credited => (Account::Credits, buyer?),
            Self::Debited => (buyer?, Account::Credits),
            Self::Fee => (Account::Fees, Account::Cash),
            Self::FeeReturned => (Account::Cash, Account::Fees),
            Self::Payout => (Account::Bank, Account::Cash),
            Self::PayoutReturned => (Account::Cash, Account::Bank),
        })
    }

    /// Whether it adds to the buyer's balance or, with no buyer, to the seller's at the processor.
    pub fn is_incoming(self) -> bool {
        matches!(self, Self::Received | Self::Credited | Self::FeeReturned | Self::PayoutReturned)
    }

    /// The kind of payment that one of this kind may reverse.
    pub fn opposite(self) -> Self {
        match self {
            Self::Received => Self::Returned,
            Self::Returned => Self::Received,
            Self::Credited => Self::Debited,
            Self::Debited => Self::Credited,
            Self::Fee => Self::FeeReturned,
            Self::FeeReturned => Self::Fee,
            Self::Payout => Self::PayoutReturned,
            Self::PayoutReturned => Self::Payout,
        }
    }
}
