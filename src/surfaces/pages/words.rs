//! Values as a person reads them.

use jobledger_schema::{JobId, Timestamp};
use uuid::Uuid;

/// `office_action` as `Office action`.
pub fn label(name: impl AsRef<str>) -> String {
    let mut letters = name.as_ref().chars().map(|it| if it == '_' { ' ' } else { it });
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A page with no script cannot learn its reader's time zone.
pub fn moment(at: &Timestamp) -> String {
    at.in_utc().strftime("%-d %B %Y, %H:%M UTC").to_string()
}

/// An operation's reason with `this task` for each `task_…`, since an id tells a person nothing.
pub fn without_ids(reason: &str) -> String {
    let word = |(index, word): (usize, &str)| {
        let bare = word.trim_end_matches(['.', ',']);
        let noun = match bare.split_once('_').filter(|(_, id)| Uuid::try_parse(id).is_ok()) {
            Some(("job", _)) => "order",
            Some(("ask", _)) => "request",
            Some(("clk", _)) => "deadline",
            Some((noun @ ("task" | "file" | "key"), _)) => noun,
            _ => return word.to_owned(),
        };
        format!("{} {noun}{}", if index == 0 { "This" } else { "this" }, &word[bare.len()..])
    };
    reason.split(' ').enumerate().map(word).collect::<Vec<_>>().join(" ")
}

/// Enough of an id to tell orders apart, and for the console's search: `job_…650ceb8e`.
pub fn short(id: &JobId) -> String {
    format!("job_…{:08x}", Uuid::from(*id).as_u128() as u32)
}
