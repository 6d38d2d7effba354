//! OpenAPI 3.1.

use std::collections::BTreeMap;

use jobledger_schema::event::{EventType, TypeSet};
use jobledger_webhooks::header;
use serde_json::{Map, Value, json};

use super::{Described, Description, REFUSAL, events, properties, reference_to, without_null};
use crate::{
    operations::{AnyOperation, credentials::LINK_TOKEN, input::KEY_CHARACTERS_MAX},
    rules::Code,
};

impl Description<'_> {
    /// `versions` are those that a request may pin.
    pub fn openapi(&self, public_url: &str, versions: &[&str]) -> Value {
        let mut paths = json!({});
        for operation in &self.operations {
            let AnyOperation { path, method, .. } = operation.declared;
            paths[path][method.as_str().to_lowercase()] = operation.openapi();
        }
        let settings = &self.brand.settings;
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": settings.name,
                "version": settings.version,
                "description": "Answers gain fields over time: ignore those that you do not know.",
            },
            "externalDocs": { "url": format!("{public_url}/docs") },
            "servers": [{ "url": public_url }],
            "paths": paths,
            "webhooks": webhooks(),
            "components": {
                "schemas": self.schemas(),
                "parameters": shared_parameters(versions),
                "securitySchemes": {
                    "key": { "type": "http", "scheme": "bearer" },
                    "link": { "type": "apiKey", "in": "query", "name": LINK_TOKEN },
                },
            },
        })
    }
}

impl Described {
    fn openapi(&self) -> Value {
        let declared = self.declared;
        let schemes = [declared.callers.map(|_| "key"), declared.takes_link().then_some("link")];
        let mut operation = json!({
            "operationId": declared.name,
            "tags": [declared.words()[0]],
            "summary": self.summary,
            "description": format!("Callers: {}.", declared.caller_names().join(", ")),
            "security": Vec::from_iter(schemes.into_iter().flatten().map(|it| json!({ it: [] }))),
            "parameters": self.parameters(),
            "responses": self.responses(),
        });
        if declared.takes_bytes {
            let bytes = json!({ "type": "string", "format": "binary" });
            let content = content("application/octet-stream", &bytes);
            operation["requestBody"] = json!({ "required": true, "content": content });
        } else if !declared.is_read() {
            let is_required = declared.takes_service_fields || self.input["required"] != json!([]);
            let content = content("application/json", &self.input);
            operation["requestBody"] = json!({ "required": is_required, "content": content });
        }
        operation
    }

    fn parameters(&self) -> Vec<Value> {
        let declared = self.declared;
        let in_the_url = properties(declared.input.as_value()).filter_map(|it| {
            let in_path = declared.has_in_path(it.name);
            let place = if in_path { "path" } else { declared.has_query().then_some("query")? };
            Some(parameter(it.name, place, in_path || it.is_required, without_null(it.schema)))
        });
        let shared =
            [VERSION].into_iter().chain(declared.keeps_answers().then_some(IDEMPOTENCY_KEY));
        let shared =
            shared.map(|name| json!({ "$ref": format!("#/components/parameters/{name}") }));
        let ranges =
            RANGE_HEADERS.iter().filter(|_| declared.sends_a_file).map(|(name, meaning)| {
                parameter(
                    name,
                    "header",
                    false,
                    json!({ "type": "string", "description": meaning }),
                )
            });
        in_the_url.chain(shared).chain(ranges).collect()
    }

    fn responses(&self) -> Map<String, Value> {
        let mut responses = Map::new();
        let mut answer = |status: u16, description: &str, content: Value| {
            let response = json!({ "description": description, "content": content });
            responses.insert(status.to_string(), response);
        };
        for (status, schema) in &self.successes {
            if self.declared.is_stream {
                let frames = content("text/event-stream", &json!({}));
                answer(
                    *status,
                    "Server-sent events: each id is a seq, each data an Event.",
                    frames,
                );
            } else {
                let mut forms = content("application/json", schema);
                if self.declared.has_sheet() {
                    forms["text/csv"] = json!({ "schema": { "type": "string" } });
                }
                answer(*status, "Success.", forms);
            }
        }
        if self.successes.is_empty() {
            answer(self.declared.status, "A document.", content("*/*", &json!({})));
        }
        if self.declared.sends_a_file {
            answer(206, "The bytes that Range asked for.", content("*/*", &json!({})));
        }
        for (status, codes) in codes_by_status(self.declared) {
            let narrowed = json!({ "properties": { "code": { "enum": codes } } });
            let schema = json!({ "allOf": [reference_to(REFUSAL), narrowed] });
            answer(status, &format!("{}.", codes.join(", ")), content("application/json", &schema));
        }
        responses
    }
}

fn codes_by_status(declared: &AnyOperation) -> BTreeMap<u16, Vec<&'static str>> {
    let mut by_status = BTreeMap::<_, Vec<_>>::new();
    for code in declared.codes() {
        let also = match code {
            Code::BodyInvalid if !declared.is_read() => Some(413),
            Code::InputInvalid if declared.sends_a_file => Some(416),
            Code::ApiError => Some(503),
            _ => None,
        };
        for status in also.into_iter().chain([code.status()]) {
            by_status.entry(status).or_default().push(code.as_str());
        }
    }
    by_status
}

fn content(media_type: &str, schema: &Value) -> Value {
    json!({ media_type: { "schema": schema } })
}

fn parameter(name: &str, place: &str, is_required: bool, mut schema: Value) -> Value {
    let description = schema.as_object_mut().and_then(|it| it.shift_remove("description"));
    let mut parameter =
        json!({ "name": name, "in": place, "required": is_required, "schema": schema });
    if let Some(description) = description {
        parameter["description"] = description;
    }
    parameter
}

const VERSION: &str = "Services-Version";
const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
const RANGE_HEADERS: [(&str, &str); 2] = [
    ("Range", "One range of bytes, such as bytes=0-499, bytes=500- or bytes=-500."),
    ("If-Range", "An earlier answer's ETag. If this file has another, all of it is sent."),
];

fn shared_parameters(versions: &[&str]) -> Value {
    let version = json!({
        "description": "The brand's version to use: the key's, else the newest, unless given.",
        "type": "string",
        "enum": versions,
    });
    let key = json!({
        "description": "The same key with the same call replays the first answer.",
        "type": "string",
        "minLength": 1,
        "maxLength": KEY_CHARACTERS_MAX,
    });
    json!({
        VERSION: parameter(VERSION, "header", false, version),
        IDEMPOTENCY_KEY: parameter(IDEMPOTENCY_KEY, "header", false, key),
    })
}

fn webhooks() -> Map<String, Value> {
    let headers = [
        (header::SERVICES_SIGNATURE, "t=<unix seconds>,v1=<hex HMAC-SHA256 of <t>.<raw body>>"),
        (header::SERVICES_VERSION, "The version that the watch is pinned to."),
        (header::WEBHOOK_ID, "The event's id, for Standard Webhooks."),
        (header::WEBHOOK_TIMESTAMP, "Unix seconds, for Standard Webhooks."),
        (header::WEBHOOK_SIGNATURE, "The Standard Webhooks signature."),
    ];
    let headers = headers.map(|(name, description)| {
        parameter(name, "header", true, json!({ "type": "string", "description": description }))
    });
    let webhook = |kind: EventType| {
        let event = reference_to(&events::name_of(kind));
        let post = json!({
            "summary": kind.meaning(),
            "parameters": headers,
            "requestBody": { "required": true, "content": content("application/json", &event) },
            "responses": { "2XX": { "description": "Received. Any other answer is retried." } },
        });
        (kind.to_string(), json!({ "post": post }))
    };
    TypeSet::WATCHABLE.iter().map(webhook).collect()
}
