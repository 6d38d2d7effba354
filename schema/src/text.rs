//! Helpers for values that travel as text.

use std::{cell::Cell, fmt, marker::PhantomData, str::FromStr};

use serde::{Deserializer, Serialize, de};
use serde_json::Value;

/// The JSON of one of our own types, which always have some. It is written in a buffer that is used
/// again: growing a fresh one costs about as much as the writing.
pub fn json(value: &impl Serialize) -> String {
    const KEPT_BYTES_MAX: usize = 16 << 10;
    thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut buffer = BUFFER.take();
    serde_json::to_writer(&mut buffer, value).expect("our own types are plain JSON");
    let text = str::from_utf8(&buffer).expect("JSON is UTF-8").into();
    buffer.clear();
    buffer.shrink_to(KEPT_BYTES_MAX);
    BUFFER.set(buffer);
    text
}

/// The known name that `typed` was likely meant for, if one is close: a slip or two away whatever
/// the case and punctuation, or the same but for a word or an ending that one of them adds.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// Comparing is quadratic, and no known name is this long.
    const COMPARED_CHARACTERS_MAX: usize = 64;
    /// A shorter stem, as in `to` and `token`, is shared by chance.
    const STEM_BYTES_MIN: usize = 4;
    let letters = |text: &str| text.replace(|it: char| !it.is_alphanumeric(), "");
    let typed = typed.chars().take(COMPARED_CHARACTERS_MAX).collect::<String>().to_lowercase();
    let is_part_of = |part: &str, whole: &str| {
        let mut words = whole.split(|it: char| !it.is_alphanumeric());
        (part.len() >= STEM_BYTES_MIN && whole.starts_with(part))
            || (part.len() + 1 >= STEM_BYTES_MIN && words.any(|word| word == part))
    };
    let bare = letters(&typed);
    let close = known.into_iter().filter_map(|name| {
        let slips = strsim::damerau_levenshtein(&bare, &letters(name));
        let is_a_slip = slips < bare.len() && slips <= (bare.len() / 4).clamp(1, 3);
        (is_a_slip || is_part_of(&typed, name) || is_part_of(name, &typed)).then_some((slips, name))
    });
    close.min_by_key(|(slips, _)| *slips).map(|(_, name)| name)
}

/// The number, or the true or false, that `text` spells in JSON.
pub fn number_or_boolean(text: &str) -> Option<Value> {
    text.parse().map(Value::Bool).ok().or_else(|| text.parse().map(Value::Number).ok())
}

/// Items as a sentence lists them: `a, b and c`.
pub fn listed(items: &[impl AsRef<str>], conjunction: &str) -> String {
    let items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    match items.as_slice() {
        [others @ .., last] if !others.is_empty() => {
            format!("{} {conjunction} {last}", others.join(", "))
        }
        _ => items.concat(),
    }
}

/// Deserializes a string through `FromStr`, without copying it.
pub fn deserialize_parsed<'de, D, T>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    struct Parser<T>(&'static str, PhantomData<T>);

    impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Parser<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Parser(expected, PhantomData))
}

/// Declares an enum whose variants are each one fixed word, on the wire and in the database.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(::serde::Serialize, ::serde::Deserialize, ::schemars::JsonSchema)]
        $vis enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            pub fn from_word(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| known.as_str() == word)
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_ignores_case_and_small_slips() {
        let known = ["document", "max_usd", "metadata"];
        assert_eq!(nearest("maxUSD", known), Some("max_usd"));
        assert_eq!(nearest("documnet", known), Some("document"));
        assert_eq!(nearest("anything", []), None);
    }

    #[test]
    fn a_name_is_offered_only_if_it_is_close() {
        let known =
            ["credit_limit_usd", "after", "revisions", "amount_usd", "to", "month", "job.*"];
        for far in ["country", "headers", "description", "token", "id", "t", "", "*"] {
            assert_eq!(nearest(far, known), None, "{far}");
        }
        for (typed, meant) in [
            ("amount", "amount_usd"),
            ("credit_limit", "credit_limit_usd"),
            ("starting_after", "after"),
            ("monthly", "month"),
            ("jobs", "job.*"),
        ] {
            assert_eq!(nearest(typed, known), Some(meant));
        }
    }
}
