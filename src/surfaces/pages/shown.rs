//! What an ask or a task shows, laid out to be read: any JSON, as labelled lines of text and files.

use serde_json::{Map, Value};
use url::Url;

use super::words::label;
use crate::{operations::Node, rules::files};

/// Lines below this depth are indented no further.
const DEPTH_MAX: usize = 3;

pub struct Entry {
    /// The step that it comes from.
    pub source: String,
    pub label: String,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub depth: usize,
    /// Its name in the object around it.
    pub key: Option<String>,
    pub text: String,
    pub link: Option<Link>,
}

pub struct Link {
    pub href: String,
    /// For a file that is kept elsewhere.
    pub host: Option<String>,
}

pub struct Layout<'a> {
    pub node: &'a Node,
    /// What the link to a stored file ends with.
    pub query: &'a str,
}

impl Layout<'_> {
    /// An entry for each field. `shown` has names such as `draft.document`, or `draft` for all of it.
    pub fn entries(&self, shown: &Map<String, Value>) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (name, value) in shown {
            let (source, fields) = match (name.split_once('.'), value) {
                (Some((source, field)), _) => (source, vec![(field, value)]),
                (None, Value::Object(all)) => {
                    (&**name, all.iter().map(|(a, b)| (&**a, b)).collect())
                }
                (None, _) => (&**name, vec![(&**name, value)]),
            };
            let source =
                if source == "input" { "the order".into() } else { source.replace('_', " ") };
            entries.extend(fields.into_iter().map(|(field, value)| Entry {
                source: source.clone(),
                label: label(field),
                lines: self.lines(value),
            }));
        }
        entries
    }

    pub fn lines(&self, value: &Value) -> Vec<Line> {
        let mut lines = Vec::new();
        self.add(&mut lines, 0, None, value);
        lines
    }

    fn add(&self, lines: &mut Vec<Line>, depth: usize, key: Option<&str>, value: &Value) {
        let line = |text: &str, link| Line { depth, key: key.map(label), text: text.into(), link };
        if let Some((name, link)) = self.file(value) {
            return lines.push(line(name, Some(link)));
        }
        let members: Vec<_> = match value {
            Value::Array(items) => items.iter().map(|item| (None, item)).collect(),
            Value::Object(all) => all.iter().map(|(key, it)| (Some(&**key), it)).collect(),
            Value::String(text) => return lines.push(line(text, None)),
            Value::Number(number) => return lines.push(line(number.as_str(), None)),
            Value::Bool(is) => return lines.push(line(if *is { "Yes" } else { "No" }, None)),
            Value::Null => return lines.push(line("None", None)),
        };
        lines.extend(key.map(|_| line("", None)));
        let depth = (depth + usize::from(key.is_some())).min(DEPTH_MAX);
        members.into_iter().for_each(|(key, member)| self.add(lines, depth, key, member));
    }

    /// An object that says anything beyond what a file does is no file: all of it must be seen.
    fn file<'v>(&self, value: &'v Value) -> Option<(&'v str, Link)> {
        const OF_A_FILE: [&str; 7] = ["url", "name", "type", "id", "object", "size", "sha256"];
        let file =
            value.as_object().filter(|it| it.keys().all(|key| OF_A_FILE.contains(&&**key)))?;
        let (url, name) = (file.get("url")?.as_str()?, file.get("name")?.as_str()?);
        let link = match files::in_url(url) {
            Some((id, is_keyless)) if !is_keyless || url.starts_with(&self.node.public_url) => {
                Link {
                    href: format!("{}/files/{id}{}", self.node.site().base, self.query),
                    host: None,
                }
            }
            _ => {
                let url =
                    Url::parse(url).ok().filter(|it| matches!(it.scheme(), "http" | "https"))?;
                Link { host: Some(url.host_str()?.into()), href: url.into() }
            }
        };
        Some((name, link))
    }
}
