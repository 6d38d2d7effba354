//! Arguments for any row, from its schema: sound ones, and damaged ones.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{Arguments, Holder, World, world::SERVICES};
use crate::support::text;

pub fn in_path(row: &Value) -> impl Iterator<Item = &str> {
    text(&row["path"]).split(['{', '}']).skip(1).step_by(2)
}

fn fields(row: &Value) -> impl Iterator<Item = &str> {
    let own = row["input"]["properties"].as_object().into_iter().flatten();
    let of_service = (row["name"] == "service.order").then_some("topic");
    own.map(|(name, _)| name.as_str()).chain(of_service)
}

impl World {
    /// The objects that an argument can name, if it takes an id.
    pub fn ids(&self, row: &Value, name: &str, holder: &Holder) -> Vec<Value> {
        let Some(pattern) = row["input"]["properties"][name]["pattern"].as_str() else {
            return Vec::new();
        };
        let prefix = pattern.trim_start_matches('^').split_inclusive('_').next().unwrap();
        let of_kind = |ids: &[String]| -> Vec<Value> {
            ids.iter().filter(|id| id.starts_with(prefix)).map(|id| id.as_str().into()).collect()
        };
        let unknown = vec![format!("{prefix}{:032x}", 1).into()];
        [of_kind(&holder.own), of_kind(&self.objects), unknown]
            .into_iter()
            .find(|ids| !ids.is_empty())
            .unwrap()
    }

    /// Values that a caller who has read the docs might give.
    pub fn sound_values(&self, row: &Value, name: &str, holder: &Holder) -> Vec<Value> {
        let schema = &row["input"]["properties"][name];
        let values = match name {
            "service" => SERVICES.iter().map(|(id, _)| *id).collect(),
            "services" => json!([["plain"]]),
            "expires_at" => json!(["2099-01-31T00:00:00Z"]),
            "wait" => json!([0]),
            "max_usd" => json!([100]),
            "pages" => json!([2]),
            "policy" => json!([{"accept": "manual"}]),
            "name" => json!(["go", "later"]),
            "data" => json!([{"date": "2099-01-31"}]),
            "output" => json!([{"line": "Done."}]),
            "receipt" => json!([{"reference": "R-1"}]),
            "answers" => json!([{"why": "Because."}]),
            "person" => json!([{"name": "Sam Example", "email": "sam@example.com"}]),
            "email" => json!([format!("{}@example.com", self.serial())]),
            "key" | "reference" if schema["pattern"].is_null() => json!([self.serial()]),
            "url" => json!([self.receiver]),
            "type" => json!(["job.delivered"]),
            "types" if row["method"] == "GET" => json!(["job.*"]),
            "types" => json!([["receipt.*"]]),
            "version" => json!(["2026-10-25"]),
            "by" if row["name"] == "total.get" => json!(["service"]),
            "by" => json!(["1s"]),
            "tz" => json!(["UTC"]),
            "account" => json!(["cash"]),
            "from" | "to" if of_type(schema)[0].is_number() => of_type(schema),
            "as_of" | "from" | "to" | "frozen_at" => {
                json!(["2099-01-01T00:00:00Z", "2026-01-01T00:00:00Z"])
            }
            "starting_after" if row["name"] == "balance.list" => json!(["cash"]),
            "buyers" => json!([self.objects[0]]),
            "owner" => json!(["buyer"]),
            "cap_usd" => json!([2]),
            "choice" => json!(["yes"]),
            "request" if row["name"] == "consent.give" => json!([{"client_id": "ocl_0"}]),
            _ if schema["pattern"].is_string() => self.ids(row, name, holder).into(),
            _ => of_type(schema),
        };
        values.as_array().unwrap().iter().filter(|it| !it.is_null()).cloned().collect()
    }

    /// Only the arguments that a row cannot do without.
    pub fn required(&self, row: &Value, holder: &Holder, random: &mut StdRng) -> Arguments {
        let names = row["input"]["required"].as_array().into_iter().flatten().map(text);
        names.map(|name| self.pick(row, name, holder, random)).collect()
    }

    /// Those, and some of the others.
    pub fn arguments(&self, row: &Value, holder: &Holder, random: &mut StdRng) -> Arguments {
        let mut arguments = self.required(row, holder, random);
        for name in fields(row) {
            if random.random_ratio(1, 3) || (row["name"] == "service.order" && random.random()) {
                arguments.extend([self.pick(row, name, holder, random)]);
            }
        }
        arguments
    }

    fn pick(
        &self,
        row: &Value,
        name: &str,
        holder: &Holder,
        random: &mut StdRng,
    ) -> (String, Value) {
        (name.into(), self.sound_values(row, name, holder).choose(random).unwrap().clone())
    }
}

fn of_type(schema: &Value) -> Value {
    let schema = schema["anyOf"].get(0).unwrap_or(schema);
    match schema["type"].get(0).unwrap_or(&schema["type"]).as_str() {
        _ if schema["enum"].is_array() => schema["enum"].clone(),
        Some("integer" | "number") => json!([schema["minimum"].as_i64().unwrap_or(0).max(1)]),
        Some("boolean") => json!([true, false]),
        Some("array") => json!([of_type(&schema["items"])]),
        Some("object") => json!([{}]),
        _ => json!(["a"]),
    }
}

/// Makes one or two of the mistakes that callers make.
pub fn damage(arguments: &mut Arguments, row: &Value, random: &mut StdRng) {
    let wrong = json!([null, "", "?", "49", -1, 0, 1e12, true, [], ["?"], {}, {"colour": "red"}]);
    let names: Vec<_> = fields(row).filter(|name| in_path(row).all(|it| it != *name)).collect();
    for _ in 0..random.random_range(1..=2) {
        let value = wrong.as_array().unwrap().choose(random).unwrap().clone();
        match (names.choose(random).copied(), random.random_range(0..6)) {
            (None, _) | (_, 0) => arguments.insert("colour".into(), value),
            (Some(name), 1) => arguments.shift_remove(name),
            (Some(name), 2) => {
                let value = arguments.shift_remove(name).unwrap_or(value);
                arguments.insert(format!("{name}s"), value)
            }
            // It would only make the call slow.
            (Some("wait"), _) => arguments.insert("wait".into(), "?".into()),
            (Some(name), _) => arguments.insert(name.into(), value),
        };
    }
}
