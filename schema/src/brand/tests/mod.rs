mod changes;
mod checking;
mod definitions;
mod folders;
mod mistakes;
mod people;

use serde_json::{Map, Value};

use super::*;

const SETTINGS: &str = "name = \"lingua\"\nversion = \"2026-10-25\"\n";

/// A Service with `settings` from line 3, then `[input]`, then `tables` on the line after it.
fn file(settings: &str, tables: &str) -> String {
    format!("name = \"Translation\"\nprice = 49\n{settings}\n[input]\n{tables}\n")
}

fn service(text: &str) -> Service {
    match Brand::parse(SETTINGS, &[("translation", text)]) {
        Ok(mut brand) => brand.services.remove("translation").unwrap(),
        Err(mistakes) => panic!("{mistakes}"),
    }
}

fn object(json: &str) -> Map<String, Value> {
    serde_json::from_str(json).unwrap()
}

/// Uses every key, type and kind of step.
const EVERYTHING: &str = r#"
name = "Certified translation"
price = 19.99
per = "page"
quantity = "pages"
within = "3d"
charged = "on acceptance"
final_after = "36h"
ai_cap = "12.5%"
revisions = 2
live = false

[input]
pages = "integer"
document = "file"
to = "language"
tone = { type = "enum", values = ["plain", "formal"], required = false }
tags = { type = "list", of = "text", required = false, description = "For your own search." }

[output]
score = "number"
sworn = "boolean"
issued = "date"
contact = "email"
proof = "url"
signers = { type = "list", of = "person" }

[[steps]]
id = "draft"
do = "work"
attempts = 5

[[steps]]
id = "approval"
do = "signal"
name = "draft.approved"
expires = "2w"
"#;
