//! What is wrong with a brand's files, in the form that editors and terminals turn into links.

use std::fmt;

/// Every mistake found in a brand, one to a line: `file:line: The cause. The fix.`
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mistakes(pub(super) Vec<Mistake>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Mistake {
    pub file: String,
    /// None when the mistake is the file itself: its name, its size or its absence.
    pub line: Option<usize>,
    /// The cause and the fix, as sentences.
    pub advice: String,
}

impl Mistakes {
    pub(super) fn in_file(&mut self, file: impl fmt::Display, advice: impl Into<String>) {
        self.0.push(Mistake { file: file.to_string(), line: None, advice: advice.into() });
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            1 => write!(f, "the brand has a mistake:")?,
            count => write!(f, "the brand has {count} mistakes:")?,
        }
        self.0.iter().try_for_each(|Mistake { file, line, advice }| match line {
            Some(line) => write!(f, "\n  {file}:{line}: {advice}"),
            None => write!(f, "\n  {file}: {advice}"),
        })
    }
}

impl std::error::Error for Mistakes {}
