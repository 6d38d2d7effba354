//! Money is integer cents. Dollars exist only at the edge, and are read from a number's text.

use std::{borrow::Cow, fmt, ops, str::FromStr};

use postgres_types::{FromSql, ToSql};
use rust_decimal::{Decimal, prelude::ToPrimitive};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Number;

use crate::{Exact, Quantity};

/// An amount or a balance, in cents.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    ToSql,
    FromSql,
)]
#[postgres(transparent)]
pub struct Cents(pub i64);

impl Cents {
    /// The sum of each column.
    pub fn added<const N: usize>(rows: impl Iterator<Item = [Self; N]>) -> [Self; N] {
        rows.fold([Self::ZERO; N], |sum, row| std::array::from_fn(|at| sum[at] + row[at]))
    }

    pub const ZERO: Self = Self(0);
    /// The largest single amount: $1,000,000,000.
    pub const AMOUNT_MAX: Self = Self(100_000_000_000);

    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    /// In dollars, as a spreadsheet or a journal has it: `49.00`, `-0.07`.
    pub fn decimal(self) -> String {
        Decimal::new(self.0, 2).to_string()
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }
}

impl ops::Add for Cents {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.strict_add(other.0))
    }
}

impl ops::Sub for Cents {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.strict_sub(other.0))
    }
}

impl ops::Neg for Cents {
    type Output = Self;

    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

/// As a sentence has it: `$49`, `$1,250.50`, `-$0.07`.
impl fmt::Display for Cents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dollars, cents) = (self.0.unsigned_abs() / 100, self.0.unsigned_abs() % 100);
        f.write_str(if self.0 < 0 { "-$" } else { "$" })?;
        let digits = dollars.to_string();
        for (place, digit) in digits.chars().enumerate() {
            let starts_group = place > 0 && (digits.len() - place) % 3 == 0;
            write!(f, "{}{digit}", if starts_group { "," } else { "" })?;
        }
        if cents > 0 { write!(f, ".{cents:02}") } else { Ok(()) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadAmount {
    #[error("expected a number of dollars, such as 49 or 19.99")]
    NotANumber,
    #[error("an amount cannot be negative")]
    Negative,
    #[error("an amount has at most two decimals")]
    FractionOfACent,
    #[error("an amount is at most $1,000,000,000")]
    TooLarge,
}

/// Cents that JSON carries as a number of dollars: `49`, `19.99`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dollars(pub Cents);

/// It skips underscores, so 4_9 would be 49. It also recurses for each digit, so that a long run of
/// zeros can overflow the stack.
pub(crate) fn suits_the_decimal_parser(text: &str) -> bool {
    const BYTES_MAX: usize = 100;
    text.len() <= BYTES_MAX && !text.contains('_')
}

/// Reads a number of dollars in units of its `decimals`th place, and whether a fraction of one was left.
pub(crate) fn in_units(text: &str, decimals: u32) -> Result<(i128, bool), BadAmount> {
    if !suits_the_decimal_parser(text) {
        return Err(BadAmount::NotANumber);
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let mantissa = Decimal::from_str_exact(mantissa).or(Err(BadAmount::NotANumber))?.normalize();
    let exponent: i16 = exponent.parse().or(Err(BadAmount::NotANumber))?;
    if mantissa.is_zero() {
        return Ok((0, false));
    }
    let digits = mantissa.mantissa().to_u128().ok_or(BadAmount::Negative)?;
    // In integers from here: Decimal's own arithmetic rounds once it runs out of digits.
    let shift = i64::from(exponent) + i64::from(decimals) - i64::from(mantissa.scale());
    let factor = 10_u128.checked_pow(shift.unsigned_abs() as u32);
    let (units, fraction) = match factor {
        Some(factor) if shift < 0 => (digits / factor, digits % factor > 0),
        None if shift < 0 => (0, true),
        _ => (factor.and_then(|f| digits.checked_mul(f)).unwrap_or(u128::MAX), false),
    };
    let most = Cents::AMOUNT_MAX.0 as u128 * 10_u128.pow(decimals - 2);
    if units.saturating_add(fraction.into()) > most {
        return Err(BadAmount::TooLarge);
    }
    Ok((units as i128, fraction))
}

impl FromStr for Dollars {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        match in_units(text, 2)? {
            (cents, false) => Ok(Self(Cents(cents as i64))),
            (_, true) => Err(BadAmount::FractionOfACent),
        }
    }
}

/// Writes a JSON number with these very digits.
pub(crate) fn write_number<S: Serializer>(
    number: Decimal,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let text = number.normalize().to_string();
    text.parse::<Number>().map_err(ser::Error::custom)?.serialize(serializer)
}

impl Serialize for Dollars {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Cents(cents) = self.0;
        if cents % 100 == 0 {
            return serializer.serialize_i64(cents / 100);
        }
        write_number(Decimal::new(cents, 2), serializer)
    }
}

macro_rules! read_from_a_number {
    ($($name:ident),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let number = Number::deserialize(deserializer);
                number.as_ref().map_or("", Number::as_str).parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                // A balance that is shown may be negative. An amount that is sent may not.
                match generator.contract().is_deserialize() {
                    true => json_schema!({ "type": "number", "minimum": 0 }),
                    false => json_schema!({ "type": "number" }),
                }
            }
        }
    )*};
}

read_from_a_number!(Dollars, Exact, Quantity);

#[cfg(test)]
mod tests {
    use super::*;

    fn dollars(json: &str) -> Result<i64, String> {
        let value: serde_json::Value = serde_json::from_str(json).unwrap();
        Dollars::deserialize(value).map(|d| d.0.0).map_err(|error| error.to_string())
    }

    #[test]
    fn amounts_that_floats_get_wrong_are_exact() {
        let cases = [("0.07", 7), ("0.29", 29), ("1.15", 115), ("19.99", 1999), ("1e2", 10_000)];
        for (json, cents) in cases {
            assert_eq!(dollars(json), Ok(cents), "{json}");
        }
        assert_eq!(dollars("49.000"), Ok(4900));
        assert_eq!(dollars("4900E-2"), Ok(4900));
        assert_eq!(dollars("1000000000"), Ok(Cents::AMOUNT_MAX.0));
    }

    #[test]
    fn amounts_that_are_not_money_are_refused_by_cause() {
        for (json, cause) in [
            ("1.005", BadAmount::FractionOfACent),
            ("1.0000000000000000001", BadAmount::FractionOfACent),
            ("1e-400", BadAmount::FractionOfACent),
            ("-1", BadAmount::Negative),
            ("1000000000.01", BadAmount::TooLarge),
            ("1e400", BadAmount::TooLarge),
            ("\"49\"", BadAmount::NotANumber),
        ] {
            assert_eq!(dollars(json), Err(cause.to_string()), "{json}");
        }
    }

    #[test]
    fn an_underscore_is_no_part_of_a_typed_amount() {
        assert_eq!("4_9".parse::<Dollars>(), Err(BadAmount::NotANumber));
    }

    #[test]
    fn a_long_run_of_zeros_is_refused() {
        assert_eq!("0".repeat(1 << 20).parse::<Dollars>(), Err(BadAmount::NotANumber));
    }

    #[test]
    fn dollars_are_written_as_briefly_as_they_can_be() {
        let written = [4900, 1999, 150, -7].map(|cents| Dollars(Cents(cents)));
        assert_eq!(serde_json::to_string(&written).unwrap(), "[49,19.99,1.5,-0.07]");
    }

    #[test]
    fn a_sentence_groups_thousands() {
        let shown = [4900, 125_050, -7, 100_000_000].map(|cents| Cents(cents).to_string());
        assert_eq!(shown, ["$49", "$1,250.50", "-$0.07", "$1,000,000"]);
    }
}
