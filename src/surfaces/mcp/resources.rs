//! Resources: `job://<id>` and its kin, each read by the operation that gets that noun.

use serde_json::{Value, json};
use url::form_urlencoded;

use super::{
    Arguments, Client,
    protocol::{Era, Error, Message, Outcome, RESOURCE_NOT_FOUND},
};
use crate::{
    handlers,
    operations::{AnyOperation, tools::Tools},
    rules,
};

const JSON: &str = "application/json";
const PAGE_JOBS: usize = 100;

fn readers() -> impl Iterator<Item = &'static AnyOperation> {
    handlers::all().iter().copied().filter(|operation| operation.is_resource)
}

fn template(operation: &AnyOperation) -> String {
    let waits = operation.input.pointer("/properties/wait").is_some();
    format!("{}://{{id}}{}", operation.noun(), if waits { "{?wait}" } else { "" })
}

pub fn templates(tools: &Tools) -> Value {
    let templates = readers().map(|operation| {
        let (name, description) = (operation.noun(), tools.with_noun(operation.summary));
        json!({ "uriTemplate": template(operation), "name": name, "description": description, "mimeType": JSON })
    });
    json!({ "resourceTemplates": templates.collect::<Value>() })
}

/// The operation that reads `uri`, and its arguments.
pub(super) fn resolve(uri: &str) -> Option<(&'static AnyOperation, rules::Result<Arguments>)> {
    let (scheme, rest) = uri.split_once("://")?;
    let operation = readers().find(|operation| operation.noun().eq_ignore_ascii_case(scheme))?;
    let (id, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut arguments = Arguments::from_iter([("id".into(), id.into())]);
    let added = form_urlencoded::parse(query.as_bytes())
        .try_for_each(|(name, text)| operation.add_text(&mut arguments, &name, &text));
    Some((operation, added.map(|()| arguments)))
}

impl Client {
    /// Calls an operation for a method that has no place for a refusal, and gives the answer's JSON.
    pub(super) async fn read(
        &self,
        operation: &'static AnyOperation,
        arguments: rules::Result<Arguments>,
    ) -> Outcome<String> {
        let response = self.call(operation, arguments).await;
        match (response.status, response.body.into_json()) {
            (..400, json) => Ok(json),
            (status, json) => Err(Error::refused(status, json.parse().unwrap_or_default())),
        }
    }

    pub(super) async fn list_resources(&self, message: &Message<'_>) -> Outcome<Value> {
        let after = message.params.cursor.as_deref();
        let arguments =
            [("limit".into(), PAGE_JOBS.into()), ("starting_after".into(), after.into())];
        let page = self.read(&handlers::jobs::LIST, Ok(Arguments::from_iter(arguments))).await?;
        let page: Value = page.parse().map_err(rules::Error::fault)?;
        let jobs = page["data"].as_array().map(Vec::as_slice).unwrap_or_default();
        let resources = jobs.iter().map(|job| {
            let text = |name: &str| job[name].as_str().unwrap_or_default();
            json!({
                "uri": format!("job://{}", text("id")),
                "name": job["id"],
                "description": format!("{} · {}", text("service"), text("status")),
                "mimeType": JSON,
            })
        });
        let mut result = json!({ "resources": resources.collect::<Value>() });
        if let Some(last) = jobs.last().filter(|_| page["has_more"] == true) {
            result["nextCursor"] = last["id"].clone();
        }
        Ok(result)
    }

    pub(super) async fn read_resource(&self, message: &Message<'_>, era: Era) -> Outcome<Value> {
        let uri = message.require_subject("uri")?;
        let Some((operation, arguments)) = resolve(uri) else {
            let known = readers().map(template).collect::<Vec<_>>().join(" or ");
            let message = format!("There is no such resource. Read {known}.");
            return Err(not_found(Error::invalid_params(message), uri, era));
        };
        match self.read(operation, arguments).await {
            Ok(text) => Ok(json!({ "contents": [{ "uri": uri, "mimeType": JSON, "text": text }] })),
            Err(error) if error.is_not_found() => Err(not_found(error, uri, era)),
            Err(error) => Err(error),
        }
    }
}

impl Error {
    pub(super) fn is_not_found(&self) -> bool {
        self.data.as_ref().is_some_and(|refusal| refusal["code"] == "not_found")
    }
}

fn not_found(mut error: Error, uri: &str, era: Era) -> Error {
    error.data.get_or_insert_default()["uri"] = uri.into();
    if era == Era::Handshake {
        error.code = RESOURCE_NOT_FOUND;
    }
    error
}
