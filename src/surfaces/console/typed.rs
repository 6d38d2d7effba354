//! Reading what was typed into a filter. Whatever the console prints can be pasted back, so this
//! takes more forms than the API does, and says what is wrong in the form's own words.

use jiff::civil::Date;
use jobledger_schema::{Account, BuyerId, Cents, Dollars, Seq};

use super::{
    frame::{Console, Frame},
    names::Names,
    text::{Count, Money},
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

/// `1250.5` or `$1,250.50`. As in a seq, a comma anywhere else is a slip.
pub fn amount(field: &str, text: &str) -> Result<Cents> {
    let digits = text.strip_prefix('$').unwrap_or(text).trim();
    let plain = digits.replace(',', "");
    let amount = plain.parse::<Dollars>().ok().filter(|amount| {
        let is_grouped =
            || amount.usd().split('.').next() == format!("${digits}").split('.').next();
        plain.bytes().all(|it| it.is_ascii_digit() || it == b'.')
            && (plain == digits
                || is_grouped() && digits.rfind(',') < digits.find('.').or(Some(digits.len())))
    });
    amount.map(|it| it.0).ok_or_else(|| not("an amount in dollars such as 1,250.50", field, text))
}

impl Frame {
    pub fn seq(&self, field: &str) -> Result<Option<Seq>> {
        self.asked(field).map(|text| seq(field, text)).transpose()
    }

    pub fn zone(&self) -> Result<Zone> {
        let shown = self.zone_name();
        let name = self.asked("tz").unwrap_or(&shown);
        name.parse().map_err(|_| not("a time zone such as UTC or Europe/Berlin", "tz", name))
    }

    pub fn boundary(&self, field: &str) -> Result<Option<Boundary>> {
        self.asked(field)
            .map(|text| text.parse().map_err(|_| not(A_MOMENT, field, text)))
            .transpose()
    }

    pub fn day(&self, field: &str) -> Result<Option<Date>> {
        let day = |text: &str| match text.parse() {
            Ok(Boundary::Day(day)) => Ok(day),
            _ => Err(not("a date such as 2026-10-25", field, text)),
        };
        self.asked(field).map(day).transpose()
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
    buyer(console, "account", rest).await.map(of_buyer)
}

/// A buyer by its id, or as [`Names::buyer`] writes it.
pub async fn buyer(console: &Console<'_>, field: &str, text: &str) -> Result<BuyerId> {
    if let Ok(id) = text.parse() {
        return Ok(id);
    }
    let reason = match Names::buyers_called(console, text).await?[..] {
        [id] => return Ok(id),
        [] => format!("No buyer is called “{text}”. Give its whole name, or its id."),
        _ => format!("Several buyers are called “{text}”. Come here from the page of one."),
    };
    Err(Error::invalid(field, reason).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_read_as_the_console_prints_it_and_never_two_ways() {
        for (text, cents) in [("10.5", 1050), ("$1,250.05", 125_005), ("1,250", 125_000)] {
            assert_eq!(amount("it", text).unwrap(), Cents(cents));
        }
        for text in ["10,50", "1.250,00", "1.2,5", "1,250.0,5", "1.005", "1e3", "-5", "$", "ten"] {
            assert!(amount("it", text).is_err(), "{text}");
        }
    }
}
