//! The reference at `/docs`: one page, so that the browser's own search covers all of it.

use askama::Template;
use indexmap::IndexMap;
use jobledger_schema::brand::Service;
use serde_json::{Value, json};

use super::{Described, Description, beside_the_path, properties, referent, without_null};
use crate::{
    operations::{Node, Site, Toolset, tools::Tools},
    rules::Code,
};

#[derive(Template)]
#[template(path = "reference.html")]
struct Reference<'a> {
    site: Site,
    description: &'a Description<'a>,
    tools: &'a Tools,
    public_url: &'a str,
    nouns: IndexMap<String, Vec<&'a Described>>,
}

impl Description<'_> {
    pub fn reference(&self, tools: &Tools, node: &Node) -> askama::Result<String> {
        let mut nouns = IndexMap::<_, Vec<_>>::new();
        for operation in &self.operations {
            nouns.entry(operation.declared.words().swap_remove(0)).or_default().push(operation);
        }
        let (site, public_url) = (node.site(), &node.public_url);
        Reference { site, description: self, tools, public_url, nouns }.render()
    }
}

/// One line of a table of fields.
struct Line {
    name: String,
    kind: Kind,
    is_required: bool,
    meaning: String,
}

/// A type in a few words, then the named object that it ends in, if it does.
pub(super) struct Kind {
    pub words: String,
    object: Option<String>,
}

impl Kind {
    pub fn of(schema: &Value) -> Self {
        let schema = without_null(schema);
        let words = |words: &str| Self { words: words.into(), object: None };
        let parts = schema["allOf"].as_array().into_iter().flatten();
        if let Some(name) = parts.chain([&schema]).find_map(referent) {
            return Self { object: Some(name.into()), ..words("") };
        }
        let is_page = schema["properties"]["object"]["const"] == "list";
        let items = if is_page { &schema["properties"]["data"]["items"] } else { &schema["items"] };
        if !items.is_null() {
            let item = Self::of(items);
            return Self { words: format!("list of {}", item.words), ..item };
        }
        let names: Vec<_> = properties(&schema).map(|it| it.name).collect();
        match (schema["const"].as_str(), schema["enum"].as_array()) {
            (Some(word), _) => words(&format!("\"{word}\"")),
            (_, Some(all)) if all.len() > WORDS_LISTED_MAX => words("string"),
            (_, Some(all)) => {
                words(&Vec::from_iter(all.iter().flat_map(Value::as_str)).join(" | "))
            }
            _ if !names.is_empty() => words(&format!("{{{}}}", names.join(", "))),
            _ if schema["type"] == "string" => words(schema["format"].as_str().unwrap_or("string")),
            _ => words(schema["type"].as_str().unwrap_or("any")),
        }
    }
}

/// The longer lists, of event types and codes, have sections of their own.
const WORDS_LISTED_MAX: usize = 16;

fn lines(object: &Value) -> Vec<Line> {
    let line = |it: super::Property| Line {
        name: it.name.into(),
        kind: Kind::of(it.schema),
        is_required: it.is_required && without_null(it.schema) == *it.schema,
        meaning: it.schema["description"].as_str().unwrap_or_default().into(),
    };
    properties(object).map(line).collect()
}

impl Reference<'_> {
    fn fields(&self, object: &Value) -> Vec<Line> {
        lines(object)
    }

    fn data(&self, event: &Value) -> Vec<Line> {
        lines(&event["properties"]["data"])
    }

    fn arguments(&self, operation: &Described) -> Vec<Line> {
        lines(&beside_the_path(operation.declared))
    }

    fn kind(&self, schema: &Value) -> Kind {
        Kind::of(schema)
    }

    /// Text in pieces, with whether each was between backticks.
    fn pieces<'t>(&self, text: &'t str) -> Vec<(bool, &'t str)> {
        text.split('`').enumerate().map(|(index, piece)| (index % 2 == 1, piece)).collect()
    }

    fn tools_of(&self, operation: &Described) -> Vec<&str> {
        let listed = self.tools.listed(Toolset::Sandbox);
        listed
            .filter(|(_, it)| it.operation.name == operation.declared.name)
            .map(|(name, _)| name)
            .collect()
    }

    /// A command that asks a Service's price.
    fn example(&self, service: &Service) -> String {
        let mut body = json!({ "service": service.id });
        body.as_object_mut().into_iter().for_each(|it| it.extend(service.input.sample()));
        let body = body.to_string().replace('\'', r"'\''");
        format!("curl {}/jobs -H \"Authorization: Bearer $KEY\" \\\n  -d '{body}'", self.public_url)
    }
}
