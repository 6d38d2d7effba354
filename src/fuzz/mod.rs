//! Fuzzing: valid samples, damaged at random, against each parser that this project wrote.
//!
//! `cargo test` makes a short run from a fixed seed. For a long one:
//! `FUZZ_CASES=1000000 FUZZ_SEED=2 cargo test --lib fuzz`. What it finds becomes a test beside the parser.

mod parsers;

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const CASES_DEFAULT: u64 = 2_000;
const EDITS_MAX: usize = 4;

/// Pieces that parsers trip on: limits of integers, separators, and characters of every width.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "0", "-1", "-0", "+", "-", ".", "e", "1e400", "1e-400", "0.001", "255", "65536", "2147483648",
    "4294967295", "9223372036854775807", "-9223372036854775808", "18446744073709551615",
    "79228162514264337593543950335", "9999", "0000", "nan", "inf", "null", "true", "[]", "{}", "\"\"",
    "\"", "\\", "\\u0000", "\\ud800", "{", "}", "[", "]", ",", ":", ";", "=", "&", "?", "#", "@", "/",
    "%", "%00", "%ff", "*", "_", " ", "\t", "\n", "\r\n", "\0", "\u{feff}", "é", "İ", "ß", "٣", "€", "😀",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// Runs `check` on damaged samples. It may assert what it likes, and must not panic.
pub fn damaged(samples: &[&str], check: impl Fn(&str)) {
    damaged_slowly(1, samples, |_, text| check(text));
}

/// For a check that takes `cost` times as long as most. It is also told which sample was damaged.
pub fn damaged_slowly(cost: u64, samples: &[&str], check: impl Fn(usize, &str)) {
    let mut random = StdRng::seed_from_u64(setting("FUZZ_SEED", 1));
    for _ in 0..setting("FUZZ_CASES", CASES_DEFAULT).div_ceil(cost) {
        let sample = random.random_range(0..samples.len());
        let mut text = String::from(samples[sample]);
        for _ in 0..random.random_range(1..=EDITS_MAX) {
            edit(&mut text, samples, &mut random);
        }
        let checked = catch_unwind(AssertUnwindSafe(|| check(sample, &text)));
        assert!(checked.is_ok(), "the input was {text:?}");
    }
}

/// Replaces a stretch of `text`, which may be empty.
fn edit(text: &mut String, samples: &[&str], random: &mut StdRng) {
    let place = stretch(text, random);
    let other = samples.choose(random).expect("there are samples");
    let with = match random.random_range(0..8) {
        0 => String::new(),
        1 => text[place.clone()].repeat(random.random_range(2..40)),
        2 => text[place.clone()].to_uppercase(),
        3 => char::from(random.random_range(b' '..=b'~')).into(),
        4 | 5 => other[stretch(other, random)].into(),
        _ => String::from(*PIECES.choose(random).expect("there are pieces")),
    };
    text.replace_range(place, &with);
}

/// A few characters or, as often, a whole word or number: changing one leaves the syntax whole.
fn stretch(text: &str, random: &mut StdRng) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(random.random_range(0..=text.len()));
    if random.random() {
        return start..text.floor_char_boundary(start + random.random_range(0..6));
    }
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    text[..start].trim_end_matches(is_word).len()
        ..text.len() - text[start..].trim_start_matches(is_word).len()
}
