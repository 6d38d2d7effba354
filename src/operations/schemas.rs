//! JSON Schemas of arguments and answers, from their Rust types.
//!
//! Each stands alone, with no `$ref`: that repeats a job's schema in many operations, and in return any
//! surface can copy one anywhere.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let generator = settings.with_transform(RecursiveTransform(list_words)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("title");
    schema
}

pub fn of_input<T: JsonSchema>() -> Schema {
    generate::<T>(SchemaSettings::draft2020_12())
}

pub fn of_output<T: JsonSchema>() -> Schema {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// Each object that a `T` can be, with `"type":"OK"` unless it has a type of its own.
pub fn of_successes<T: JsonSchema>() -> Vec<Schema> {
    let mut schema = of_output::<T>();
    let mut shapes = match schema.remove("anyOf") {
        Some(Value::Array(shapes)) => shapes.into_iter().flat_map(Schema::try_from).collect(),
        _ => vec![schema],
    };
    shapes.retain(|shape| shape.get("type").is_some_and(|kind| kind == "object"));
    let untyped = shapes.iter_mut().filter(|shape| shape.pointer("/properties/type").is_none());
    untyped.for_each(tag("type", "OK"));
    shapes
}

/// For `#[schemars(transform)]` on a struct with `#[serde(tag)]`, which schemars reads on enums only.
pub fn tag(field: &'static str, word: &'static str) -> impl Fn(&mut Schema) {
    move |schema| {
        let object = schema.ensure_object();
        if let Value::Object(properties) = object.entry("properties").or_insert(json!({})) {
            properties.shift_insert(0, field.into(), json!({ "type": "string", "const": word }));
        }
        if let Value::Array(required) = object.entry("required").or_insert(json!([])) {
            required.insert(0, field.into());
        }
    }
}

/// schemars writes an enum whose variants have comments as a `oneOf`, where tools expect an `enum`.
fn list_words(schema: &mut Schema) {
    let words_of = |variant: &Value| match variant.get("const") {
        Some(word) => Some(vec![word.clone()]),
        None => variant.get("enum")?.as_array().cloned(),
    };
    let variants = schema.get("oneOf").and_then(Value::as_array);
    if let Some(words) = variants.and_then(|it| it.iter().map(words_of).collect::<Option<Vec<_>>>())
    {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), words.concat().into());
    }
}
