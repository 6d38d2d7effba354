//! The names in a brand. They end up in paths, tool names, flags and code, so they are kept plain.

use super::document::Node;

/// With `order_` before it and a client's own prefix, a tool name stays within 64 characters.
const NAME_BYTES_MAX: usize = 40;
const NOUN_BYTES_MAX: usize = 20;
const TITLE_CHARACTERS_MAX: usize = 100;
/// `/<id>.json` is a Service's manifest, and these paths are taken.
const SERVICE_IDS_RESERVED: &[&str] = &["openapi"];

/// Runs of lower-case letters and digits, with one of `joiners` between each two.
fn is_joined_words(name: &str, joiners: &[char]) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= NAME_BYTES_MAX
        && name.split(joiners).all(|word| !word.is_empty() && word.bytes().all(is_plain))
}

pub fn is_snake_case(name: &str) -> bool {
    is_joined_words(name, &['_']) && name.starts_with(|c: char| c.is_ascii_lowercase())
}

pub fn snake_case_fix() -> String {
    format!("Use snake_case of up to {NAME_BYTES_MAX} characters, such as due_date.")
}

pub fn check_service_id(id: &str) -> Result<(), String> {
    if !is_joined_words(id, &['-', '_']) {
        return Err(format!(
            "A file's name is its Service's id. Use up to {NAME_BYTES_MAX} letters (a to z) and \
             digits, with - or _ between words, such as contract-review.toml."
        ));
    }
    if SERVICE_IDS_RESERVED.contains(&id) {
        return Err(format!(
            "The path /{id}.json is taken, so that is not an id. Rename the file."
        ));
    }
    Ok(())
}

/// A name that people read: one short line.
pub fn title(node: Node<'_>) -> Option<String> {
    let title = node.text()?;
    if title.chars().count() > TITLE_CHARACTERS_MAX || title.contains(char::is_control) {
        return node.refuse(format!("Write one line of up to {TITLE_CHARACTERS_MAX} characters."));
    }
    Some(title.into())
}

pub fn noun(node: Node<'_>) -> Option<String> {
    Some(node.phrase()?).filter(|noun| is_snake_case(noun) && noun.len() <= NOUN_BYTES_MAX).or_else(
        || {
            node.refuse(format!(
                "Write one word of up to {NOUN_BYTES_MAX} letters, such as \"deal\"."
            ))
        },
    )
}

/// What a price is per: `page`, `1,000 words`.
pub fn unit(node: Node<'_>) -> Option<String> {
    let is_plain = |c: char| c.is_alphanumeric() || " ,-".contains(c);
    Some(node.phrase()?)
        .filter(|unit| unit.len() <= NAME_BYTES_MAX && unit.chars().all(is_plain))
        .or_else(|| {
            node.refuse(
                "Write \"job\", \"month\", or a unit in a few plain words, such as \"page\".",
            )
        })
}

pub fn step_id(node: Node<'_>) -> Option<String> {
    let id = node.text()?;
    if is_snake_case(id) { Some(id.into()) } else { node.refuse(snake_case_fix()) }
}

/// Signals often relay another system's events, such as `invoice.paid`.
pub fn signal_name(node: Node<'_>) -> Option<String> {
    let name = node.text()?;
    if !is_joined_words(name, &['_', '-', '.']) {
        return node.refuse(format!(
            "Use up to {NAME_BYTES_MAX} lower-case letters and digits, with _, - or . between words."
        ));
    }
    Some(name.into())
}
