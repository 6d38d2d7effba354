//! The words for what people do: a party at an ask, and a member at a task.

use crate::words;

words! {
    /// What a party is asked to do.
    pub enum Act {
        Answer = "answer",
        Upload = "upload",
        Sign = "sign",
        Consent = "consent",
        Decide = "decide",
        Direct = "direct",
        Grant = "grant",
    }
}

impl Act {
    /// Whether it fills in items. These are the only acts that a party may leave to an agent.
    pub fn fills_items(self) -> bool {
        matches!(self, Self::Answer | Self::Upload)
    }

    pub fn is_revocable(self) -> bool {
        matches!(self, Self::Consent | Self::Grant)
    }
}

words! {
    pub enum AskStatus {
        Open = "open",
        Completed = "completed",
        Declined = "declined",
        Revoked = "revoked",
        Expired = "expired",
        /// Its job closed first, or the work that it was about is being redone.
        Voided = "voided",
    }
}

words! {
    /// How a party shows who they are. Each level proves more than the one before.
    pub enum Verify {
        /// They hold the link.
        Link = "link",
        /// They also have a code that was mailed to the party's address, whoever supplied it.
        Email = "email",
        /// They also have a code that was mailed to the address that the seller has for the buyer.
        KnownEmail = "known_email",
    }
}

words! {
    /// Who supplied a party's address.
    pub enum Supplier {
        /// In its record of the buyer.
        Seller = "seller",
        /// Or its agent, in the order.
        Buyer = "buyer",
        /// At an earlier `direct` step.
        Party = "party",
    }
}

words! {
    /// What a member is asked to do.
    pub enum Duty {
        Attest = "attest",
        Sign = "sign",
        Work = "work",
        /// Approve a job before it is delivered.
        Review = "review",
        /// Find out whether a submit step went through.
        Resolve = "resolve",
    }
}

words! {
    pub enum TaskStatus {
        Open = "open",
        Completed = "completed",
        /// The member sent the work back to the worker.
        Returned = "returned",
        /// It needs nobody any more.
        Closed = "closed",
    }
}

words! {
    /// What a person makes of a submit step whose outcome was unknown.
    pub enum Resolution {
        /// It went through, and here is the receipt.
        Receipt = "receipt",
        /// It did not, and a worker may try again.
        Retry = "retry",
        End = "end",
    }
}
