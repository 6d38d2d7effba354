//! Keeps the catalogue in `docs/events.md` true to the declarations.

use std::{fmt::Write, fs};

use jobledger_schema::event::{Audience, EventType};
use serde_json::Value;

use super::{Property, events, properties, reference::Kind, without_null};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/events.md");
const STARTS: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test catalogue -->\n";
const HEAD: &str = "| Type | Meaning | Also has | Its own `data` |\n|---|---|---|---|\n";

fn field(Property { name, schema, is_required }: Property) -> String {
    let words = match schema["enum"].as_array() {
        Some(words) => {
            Vec::from_iter(words.iter().flat_map(Value::as_str).map(|it| format!("`{it}`")))
                .join(", ")
        }
        None if schema["pattern"].is_string() => "id".into(),
        None => Kind::of(schema).words,
    };
    let null = if without_null(schema) == *schema { "" } else { " or null" };
    format!("`{name}{}`: {words}{null}", if is_required { "" } else { "?" })
}

fn row(kind: EventType, event: &Value) -> String {
    let shape = kind.shape();
    let parts = shape.parts.iter().map(|(part, may_be_absent)| {
        format!("{part:?}{}", if *may_be_absent { "?" } else { "" }).to_lowercase()
    });
    let is_own = |name| shape.record.iter().chain(shape.content).any(|it| it.name == name);
    let own = properties(&event["properties"]["data"]).filter(|it| is_own(it.name)).map(field);
    let (parts, own) = (Vec::from_iter(parts).join(", "), Vec::from_iter(own).join("<br>"));
    format!("| `{kind}` | {} | {parts} | {own} |\n", kind.meaning())
}

#[test]
fn the_catalogue_is_current() {
    let (mut catalogue, events) = (String::new(), events::by_type());
    for (audience, heading) in [
        (Audience::Everyone, "Everyone"),
        (Audience::Buyer, "Buyers and operators"),
        (Audience::Operator, "Operators only"),
    ] {
        write!(catalogue, "\n### {heading}\n\n{HEAD}").unwrap();
        let seen = events.iter().filter(|(kind, _)| kind.audience() == audience);
        catalogue.extend(seen.map(|(kind, event)| row(*kind, event)));
    }
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, listed) = page.split_once(STARTS).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, [prose, STARTS, &catalogue].concat()).unwrap();
    } else {
        assert!(listed == catalogue, "it is stale: run UPDATE_DOCS=1 cargo test catalogue");
    }
}
