//! Reading what was typed into a filter. Whatever the console prints can be pasted back, so this
//! takes more forms than the API does, and says what is wrong in the form's own words.

use jobledger_schema::{Account, Seq};

use super::{
    frame::{Console, Frame},
    names::Names,
    text::Count,
};
use crate::{
    handlers::books::{AsOf, Boundary, Zone},
    rules::Error,
    surfaces::pages::visit::{Problem, Result},
};

/// The field that holds a listing's later pages to the seq of its first.
pub const PINNED_SEQ: &str = "seq";
const A_MOMENT: &str = "a date such as 2026-10-25 or a time such as 2026-10-25 14:02";

fn not(expected: &str, field: &str, text: &str) -> Problem {
    Error::invalid(field, format!("“{text:.100}” is not {expected}.")).into()
}

/// `1086` or `1,086`. A comma anywhere else is a slip, and no seq.
fn seq_in(text: &str) -> Option<Seq> {
    let seq: Seq = text.replace(',', "").parse().ok().filter(|seq| *seq >= 0)?;
    (!text.contains(',') || seq.grouped() == text).then_some(seq)
}

pub fn seq(field: &str, text: &str) -> Result<Seq> {
    seq_in(text).ok_or_else(|| not("a seq such as 1,200", field, text))
}

impl Frame {
    pub fn seq(&self, field: &str) -> Result<Option<Seq>> {
        self.asked(field).map(|text| seq(field, text)).transpose()
    }

    pub fn zone(&self) -> Result<Zone> {
        let name = self.asked("tz").unwrap_or("UTC");
        name.parse().map_err(|_| not("a time zone such as UTC or Europe/Berlin", "tz", name))
    }

    pub fn boundary(&self, field: &str) -> Result<Option<Boundary>> {
        self.asked(field)
            .map(|text| text.parse().map_err(|_| not(A_MOMENT, field, text)))
            .transpose()
    }

    /// The `as_of` to send: the seq that the first page was read at, or else what was typed.
    pub fn as_of(&self) -> Result<Option<AsOf>> {
        let Some(text) = self.asked(PINNED_SEQ).or(self.asked("as_of")) else { return Ok(None) };
        let as_of = seq_in(text).map(AsOf::Seq).or(text.parse().ok());
        as_of
            .map(Some)
            .ok_or_else(|| not(&format!("a seq such as 1,200, {A_MOMENT}"), "as_of", text))
    }
}

/// An account by its name in the API, or as [`Names::account`] writes it.
pub async fn account(console: &Console<'_>, text: &str) -> Result<Account> {
    let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
    let (kind, rest) = (kind.trim().to_lowercase(), rest.trim());
    let name = if rest.is_empty() { kind.clone() } else { format!("{kind}:{rest}") };
    if let Some(account) = name.parse().ok().or(text.parse().ok().map(Account::Buyer)) {
        return Ok(account);
    }
    let of_buyer = match &*kind {
        "buyer" if !rest.is_empty() => Account::Buyer,
        "held" if !rest.is_empty() => Account::Held,
        _ => {
            let expected = "an account such as Cash, Revenue: translation or Buyer: and a name";
            return Err(not(expected, "account", text));
        }
    };
    let reason = match Names::buyers_called(console, rest).await?[..] {
        [id] => return Ok(of_buyer(id)),
        [] => format!("No buyer is called “{rest}”."),
        _ => format!(
            "Several buyers are called “{rest}”. Open the statement from its page under Buyers."
        ),
    };
    Err(Error::invalid("account", reason).into())
}
