//! Saying no, and failing.
//!
//! An error holds only what the caller may be told. The cause of a fault is logged where it becomes
//! one, and never travels with it.

use std::fmt;

use jobledger_projections::{Contradiction, sql};
use jobledger_schema::{Id, brand::Misfit, words};

use super::NextCall;

macro_rules! codes {
    ($($name:ident = $word:literal, $meaning:literal, $remedy:literal;)*) => {
        words! {
            /// Why a call was refused.
            pub enum Code {
                $(#[doc = $meaning] $name = $word,)*
            }
        }

        impl Code {
            pub const fn meaning(self) -> &'static str {
                match self { $(Self::$name => $meaning,)* }
            }

            pub const fn remedy(self) -> &'static str {
                match self { $(Self::$name => $remedy,)* }
            }
        }
    };
}

codes! {
    InputInvalid = "input_invalid",
        "A field is missing, unknown, or has a value that does not fit.",
        "Correct the field that param names and send the call again. If there is a next, supply what next.fill names and send that.";
    PolicyInvalid = "policy_invalid",
        "The policy has an unknown setting, or one that this Service does not offer.",
        "Set accept to manual or auto. Set review only where the Service leaves it to the buyer.";
    BodyInvalid = "body_invalid",
        "The body is not a JSON object, is nested more than 32 deep, or is over 1 MiB (413).",
        "Send one JSON object in UTF-8. The reason says where reading it stopped.";
    VersionUnknown = "version_unknown",
        "The request or key is pinned to a version that this brand does not serve.",
        "Use a version that the reason lists, or send no Services-Version header for the newest.";
    KeyMissing = "key_missing",
        "The call carried no credential.",
        "Send the header Authorization: Bearer, followed by your key.";
    KeyInvalid = "key_invalid",
        "The credential is mistyped, revoked, or belongs to another ledger.",
        "Check that the whole key was copied and that it is for this mode, or ask the seller for a new one.";
    NotAllowed = "not_allowed",
        "The credential is valid, but not of a kind that may make this call, or its buyer is suspended.",
        "Use a credential of a kind that the reason lists, or ask the seller.";
    NotLive = "not_live",
        "This is available in test mode only.",
        "Try it against a sandbox, with a test key.";
    NeedsTheParty = "needs_the_party",
        "The job waits on an act that only a person can do.",
        "Hand the link in next to the person that it asks.";
    NeedsTheOwner = "needs_the_owner",
        "Only the owner of this object can act on it.",
        "Hand the link in next to its owner.";
    CapReached = "cap_reached",
        "The order would take the key's held and charged money past its cap.",
        "Hand the link in next to the buyer, or have the seller raise the cap. Then send the same order again.";
    FundsShort = "funds_short",
        "The order would have the buyer owe more than its credit limit.",
        "Pay the seller, through the link in next if there is one, or ask for a higher limit. Then send the same order again.";
    QuotaReached = "quota_reached",
        "The buyer has stored as much as it may, or has as many watches. What is stored stays.",
        "Ask the seller to raise the limit that the reason names, then send the call again.";
    NotFound = "not_found",
        "There is no such route or object, or it belongs to another buyer.",
        "Check the path and the id, and that the key is the one whose buyer made the object.";
    LinkExpired = "link_expired",
        "The link has expired, was used, or was replaced.",
        "Ask whoever sent it for a new one.";
    KeyReused = "key_reused",
        "The idempotency key, payment reference or external_id was first used for a different call.",
        "To retry, send exactly the first call. For a different call, choose a fresh key.";
    WrongStatus = "wrong_status",
        "The object is not in a status that allows this call.",
        "Make the call in next, which does apply.";
    RevisionsUsed = "revisions_used",
        "The job was already sent back as often as its Service allows.",
        "Accept the delivery, or write to the seller in the job's thread.";
    LeaseLost = "lease_lost",
        "The claim is over: its lease ran out, it was already settled, or its job closed.",
        "Stop work on it and claim again. Send heartbeats to keep a long step's lease.";
    RefundTooLarge = "refund_too_large",
        "The refund is more than what is left of the job's charge, or of the payment that it reverses.",
        "Refund at most the amount that the reason gives. To release a hold, end the job.";
    LogDiverged = "log_diverged",
        "The reader's cursor is past the end of the log, or from events that a restore or a failover has lost.",
        "Drop what you took from events after next's `after`, and read on with next.";
    RateLimited = "rate_limited",
        "The key made too many calls, or its buyer has its share of this node in use.",
        "Close what the reason says is left open, wait as long as Retry-After says, and send the call again.";
    ApiError = "api_error",
        "The server failed (500), or is overloaded or without its database or object store (503). A write may or may not have happened.",
        "Send the call again with the same idempotency key: it then happens exactly once.";
}

#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    /// The call is wrong, or is not allowed as things stand. It changed nothing.
    Refused(Refusal),
    /// The same call may work in a moment.
    Unavailable(String),
    /// The server is wrong.
    Fault,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub code: Code,
    pub flaw: Option<Flaw>,
    pub reason: String,
    pub param: Option<String>,
    /// The arguments that `next` asks for: those left out, and one that needs another value.
    pub missing: Box<[String]>,
    pub next: Option<Box<NextCall>>,
}

/// What is wrong with how a call was sent, where a protocol says more of that than the code does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    WrongMethod,
    TooLarge,
    WrongMediaType,
    /// It asks for bytes past the end of a file that has so many.
    OutOfRange {
        size: u64,
    },
}

impl Error {
    pub fn refused(code: Code, reason: impl Into<String>) -> Self {
        let (flaw, param, missing, next) = Default::default();
        Self::Refused(Refusal { code, flaw, reason: reason.into(), param, missing, next })
    }

    pub fn invalid(param: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::refused(Code::InputInvalid, reason).param(param)
    }

    /// Also for another buyer's object, so that nobody learns whether an id exists.
    pub fn not_found<I: Id>(id: I) -> Self {
        Self::refused(Code::NotFound, format!("There is no {} {id}.", I::NOUN)).param("id")
    }

    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self::Unavailable(reason.into())
    }

    /// Its cause goes to the server's log and not to the caller.
    pub fn fault(cause: impl fmt::Display) -> Self {
        tracing::error!("{cause}");
        Self::Fault
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        if let Self::Refused(refusal) = self { Some(refusal) } else { None }
    }

    pub fn code(&self) -> Code {
        self.refusal().map_or(Code::ApiError, |refusal| refusal.code)
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Refused(refusal) => &refusal.reason,
            Self::Unavailable(reason) => reason,
            Self::Fault => "The server failed to handle this call.",
        }
    }

    /// Changes a refusal. The other errors are no argument's doing, and have no advice to give.
    pub fn amend(mut self, change: impl FnOnce(&mut Refusal)) -> Self {
        if let Self::Refused(refusal) = &mut self {
            change(refusal);
        }
        self
    }

    pub fn param(self, param: impl Into<String>) -> Self {
        self.amend(|it| it.param = Some(param.into()))
    }

    pub fn flaw(self, flaw: Flaw) -> Self {
        self.amend(|it| it.flaw = Some(flaw))
    }

    pub fn missing(self, arguments: impl Into<Box<[String]>>) -> Self {
        self.amend(|it| it.missing = arguments.into())
    }

    /// Says that another value for `param` would do, so that `next` is the same call with that
    /// argument to fill in. A refusal that no value can cure leaves this out, and has no `next`.
    pub fn fillable(self) -> Self {
        self.amend(|Refusal { param, missing, .. }| {
            let argument = param.as_deref().and_then(|param| param.split(['.', '[']).next());
            let argument = argument.map(String::from).filter(|it| !missing.contains(it));
            *missing = argument.into_iter().chain(std::mem::take(missing)).collect();
        })
    }

    pub fn next(self, next: NextCall) -> Self {
        self.amend(|it| it.next = Some(Box::new(next)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code(), self.reason())
    }
}

impl std::error::Error for Error {}

impl From<Misfit> for Error {
    fn from(misfit: Misfit) -> Self {
        Self::invalid(misfit.param, misfit.reason).missing(misfit.missing).fillable()
    }
}

impl From<Contradiction> for Error {
    fn from(contradiction: Contradiction) -> Self {
        Self::fault(contradiction)
    }
}

impl From<sql::Error> for Error {
    fn from(error: sql::Error) -> Self {
        if !error.is_passing() {
            return Self::fault(error);
        }
        tracing::warn!("{error}");
        Self::unavailable(
            "The database is away or busy. Send the call again, with the same idempotency key.",
        )
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        sql::Error::from(error).into()
    }
}
