//! Saying once what a post did, on the page that it leads to.
//!
//! The address names the deed and its time. The page that tells of it has the browser remember so,
//! and a reload, a bookmark or a passed-on link then tells nothing.

use std::time::Duration;

use actix_web::{HttpResponse, http::header::SET_COOKIE};
use jobledger_schema::{Timestamp, words};

use super::frame::Console;
use crate::{
    rules::Error,
    surfaces::{http::session, pages::visit::Outcome},
};

const COOKIE: &str = "jobledger_told";
/// Long enough for a redirect.
const NEWS_FOR: Duration = Duration::from_secs(30);

words! {
    pub enum Deed {
        Refunded = "refunded",
        Ended = "ended",
        Replied = "replied",
        Erased = "erased",
        Recorded = "recorded",
        RecordedBefore = "recorded_before",
        Voided = "voided",
        Suspended = "suspended",
        Reinstated = "reinstated",
        KeyRevoked = "key_revoked",
        Resumed = "resumed",
        Replayed = "replayed",
        NothingToReplay = "nothing",
        Saved = "saved",
        Skipped = "skipped",
        Deleted = "deleted",
    }
}

impl Deed {
    /// What the frame says of it. A watch's page tells of a resumption only while it holds.
    pub fn sentence(self) -> Option<&'static str> {
        Some(match self {
            Self::Refunded => "The refund was made, to the buyer’s balance.",
            Self::Ended => "The job was ended.",
            Self::Replied => "Your reply was sent.",
            Self::Erased => "The content is hidden from now on, and is being removed.",
            Self::Recorded => "The payment was recorded.",
            Self::RecordedBefore => {
                "This payment has that reference already, so nothing was added."
            }
            Self::Voided => "The payment is void.",
            Self::Suspended => "The buyer is suspended.",
            Self::Reinstated => "The suspension is lifted.",
            Self::KeyRevoked => "The key is revoked.",
            Self::Saved => "The settings are saved.",
            Self::Deleted => "The watch is deleted.",
            Self::Replayed => "The replay is queued. Reload to see how it went.",
            Self::NothingToReplay => {
                "No delivery is marked as failed any more, so there was nothing to replay."
            }
            Self::Skipped => {
                "The delivery is skipped, and those behind it go on. A replay still sends it."
            }
            Self::Resumed => return None,
        })
    }
}

pub fn go_to(console: &Console<'_>, path: &str, deed: Deed) -> HttpResponse {
    console.visit.go_to(&format!("{path}?done={deed}.{}", console.frame.now.millis()))
}

/// What was done just now, unless this browser has been told.
pub fn news(console: &Console<'_>) -> Option<Deed> {
    let done = console.frame.asked("done")?;
    let (deed, millis) = done.split_once('.')?;
    let is_fresh = console.frame.now.since(Timestamp::from_millis(millis.parse().ok()?)) < NEWS_FOR;
    let was_told = session::cookies(console.visit.http, COOKIE).any(|told| told == done);
    Deed::from_word(deed).filter(|_| is_fresh && !was_told)
}

pub fn once(console: &Console<'_>, mut page: HttpResponse) -> Outcome {
    if news(console).is_some() {
        let (url, place) = (&console.visit.node.public_url, (COOKIE, &*console.frame.home));
        let cookie =
            session::named_cookie(url, place, console.frame.typed("done"), 2 * NEWS_FOR.as_secs());
        page.headers_mut().append(SET_COOKIE, cookie.try_into().map_err(Error::fault)?);
    }
    Ok(page)
}
