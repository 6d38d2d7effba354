//! One-time codes, which show that a person reads the mail of an address.
//!
//! Wrong codes are counted for good rather than for a while: whoever holds the link gets
//! [`WRONG_MAX`] guesses in a million, however patient they are.

use std::time::Duration;

use jobledger_projections::codes::Codes;
use jobledger_schema::{
    Derivation, Timestamp,
    event::{
        Content,
        facts::{AskCodeSent, MailedCode},
    },
};

use super::{Code, Decision, Draft, Error, Result};

pub const DIGITS: usize = 6;
pub const LASTS: Duration = Duration::from_secs(15 * 60);
pub const WRONG_MAX: u32 = 5;
pub const SENT_MAX: u32 = 10;
pub const LOCKED: &str = "A wrong code was sent 5 times, so no code works now. Ask the seller.";

/// Whether the code that a caller typed is the one that comes from a derivation. A rule has no secret
/// to tell by. `None` if they typed none.
pub type Typed = Option<Box<dyn Fn(&Derivation) -> bool + Send>>;

fn require_unlocked(codes: &Codes) -> Result {
    if codes.wrong < WRONG_MAX {
        return Ok(());
    }
    Err(Error::refused(Code::NotAllowed, LOCKED).param("code"))
}

/// Whether no code works now, and none ever will.
pub fn are_used_up(codes: &Codes, now: Timestamp) -> bool {
    codes.wrong >= WRONG_MAX || (codes.sent >= SENT_MAX && codes.live(now).is_none())
}

/// A code that a mail server has taken.
#[derive(Clone)]
pub struct Sent {
    pub email: String,
    pub derivation: Derivation,
}

/// Records a new code, which takes the place of any earlier one. With none, only checks the limits.
/// Answers until when the newest code works, if it does.
pub(super) fn issue(
    decision: &mut Decision,
    codes: &Codes,
    sent: Option<Sent>,
    event: impl FnOnce(MailedCode) -> Draft,
) -> Result<Option<Timestamp>> {
    require_unlocked(codes)?;
    if codes.sent >= SENT_MAX {
        let reason = format!("{SENT_MAX} codes were mailed, and no more will be. Ask the seller.");
        return Err(Error::refused(Code::NotAllowed, reason).param("code"));
    }
    let Some(Sent { email, derivation }) = sent else {
        return Ok(codes.live(decision.now()).map(|code| code.expires_at));
    };
    let expires_at = decision.now() + LASTS;
    let mailed = event(MailedCode { derivation, expires_at });
    // A key's code keeps its address under the same name.
    decision.emit(mailed.with(Content::of(AskCodeSent::EMAIL, &email))).and(Ok(Some(expires_at)))
}

/// Passes the right code. A wrong one is refused, and `wrong` is appended all the same.
pub(super) fn check(decision: &mut Decision, codes: &Codes, typed: &Typed, wrong: Draft) -> Result {
    require_unlocked(codes)?;
    let reason = match (typed, codes.live(decision.now())) {
        (Some(is_from), Some(code)) if is_from(&code.derivation) => return Ok(()),
        (Some(_), Some(_)) => {
            decision.even_if_refused(|decision| decision.emit(wrong))?;
            match WRONG_MAX - codes.wrong - 1 {
                0 => LOCKED.into(),
                left => format!("That is not the newest code mailed. Tries left: {left}."),
            }
        }
        (Some(_), None) => "That code has expired or was used. Ask for a new one.".into(),
        (None, _) => {
            return Err(
                Error::invalid("code", "This needs the one-time code sent by mail.").fillable()
            );
        }
    };
    Err(Error::invalid("code", reason))
}
