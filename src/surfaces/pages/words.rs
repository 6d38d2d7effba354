//! Values as a person reads them.

use chrono::{DateTime, Utc};
use jobledger_schema::Timestamp;

/// `office_action` as `Office action`.
pub fn label(name: impl AsRef<str>) -> String {
    let mut letters = name.as_ref().chars().map(|it| if it == '_' { ' ' } else { it });
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A page with no script cannot learn its reader's time zone.
pub fn moment(at: &Timestamp) -> String {
    DateTime::<Utc>::from(*at).format("%-d %B %Y, %H:%M UTC").to_string()
}
