//! The part of a file that a caller asks for, as in section 14 of RFC 9110.

use std::ops::Range;

use crate::rules::{Error, Flaw, Result};

/// One range of bytes. A server may answer any other request with the whole file, and this one does.
#[derive(Debug, Clone)]
pub struct WantedRange {
    span: Span,
    /// The entity tag that the file must still have.
    only_if: Option<String>,
}

#[derive(Debug, Clone, Copy)]
enum Span {
    Between { first: u64, last: u64 },
    Final(u64),
}

/// A file never changes, so its hash is a strong tag.
pub fn entity_tag(sha256: &str) -> String {
    format!("\"{sha256}\"")
}

impl WantedRange {
    /// From the headers `Range` and `If-Range`.
    pub fn parse(range: &str, only_if: Option<&str>) -> Option<Self> {
        let (unit, spans) = range.split_once('=')?;
        let mut spans = spans.split(',').map(str::trim).filter(|it| !it.is_empty());
        let (first, last) = spans.next()?.split_once('-')?;
        let number = |digits: &str| {
            let is_one = !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
            is_one.then(|| digits.parse().unwrap_or(u64::MAX))
        };
        let span = match (first, last) {
            ("", length) => Span::Final(number(length)?),
            (first, "") => Span::Between { first: number(first)?, last: u64::MAX },
            (first, last) => Span::Between { first: number(first)?, last: number(last)? },
        };
        let is_backward = matches!(span, Span::Between { first, last } if last < first);
        let is_taken = unit.eq_ignore_ascii_case("bytes") && spans.next().is_none() && !is_backward;
        is_taken.then(|| Self { span, only_if: only_if.map(String::from) })
    }

    /// The bytes to send of a file, or `None` to answer as if no range were asked for.
    pub fn within(&self, size: u64, tag: &str) -> Result<Option<Range<u64>>> {
        if size == 0 || self.only_if.as_ref().is_some_and(|it| it != tag) {
            return Ok(None);
        }
        let part = match self.span {
            Span::Between { first, last } => first..last.saturating_add(1).min(size),
            Span::Final(length) => size.saturating_sub(length)..size,
        };
        if part.is_empty() {
            let reason = format!("Range names no byte of this file, which has {size}.");
            return Err(Error::invalid("Range", reason).flaw(Flaw::OutOfRange { size }));
        }
        Ok(Some(part))
    }
}
