//! What a row of the registry says.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jobledger_schema::words;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Call, Context, arguments, credentials::Caller, reply::Reply};
use crate::rules::Result;

words! {
    pub enum Method {
        Get = "GET",
        Post = "POST",
        Put = "PUT",
        Delete = "DELETE",
    }
}

/// Text as one segment of a path or one value of a query.
pub(super) fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

type Handler = Box<dyn Fn(Call) -> BoxFuture<'static, Result<Reply<()>>> + Send + Sync>;

pub struct Row {
    pub name: &'static str,
    pub method: Method,
    /// A `{name}` in it is an argument.
    pub path: &'static str,
    /// `None` is anyone, with or without a credential.
    pub callers: Option<&'static [Caller]>,
    /// The HTTP status of a success.
    pub status: u16,
    /// The name of its tool for agents, where `{noun}` is the brand's word for a job.
    pub tool: Option<&'static str>,
    /// Whether its `key` argument is an idempotency key.
    pub takes_key: bool,
    /// Whether arguments that `input` lacks are a Service's fields, rather than mistakes.
    pub takes_service_fields: bool,
    /// Whether it answers with server-sent events, whose ids are values for its `after`.
    pub is_stream: bool,
    pub input: Schema,
    handler: Handler,
}

impl Row {
    /// A row that nobody may call until [`Row::by`] or [`Row::public`] says otherwise. `route` is a
    /// method and a path, and the handler's input type gives the arguments.
    pub(super) fn new<Input, Output, Handled>(
        name: &'static str,
        (method, path): (Method, &'static str),
        handler: fn(Call, Input) -> Handled,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Handled: Future<Output = Result<Reply<Output>>> + Send + 'static,
    {
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        Self {
            name,
            method,
            path,
            callers: Some(&[]),
            status: 200,
            tool: None,
            takes_key: false,
            takes_service_fields: false,
            is_stream: false,
            input: settings.into_generator().into_root_schema_for::<Input>(),
            handler: Box::new(move |call: Arc<Context>| {
                Box::pin(async move {
                    let input = arguments::decode(call.row, &call.arguments)?;
                    handler(call, input).await.map(Reply::untyped)
                })
            }),
        }
    }

    pub(super) fn by(self, callers: &'static [Caller]) -> Self {
        Self { callers: Some(callers), ..self }
    }

    pub(super) fn public(self) -> Self {
        Self { callers: None, ..self }
    }

    pub(super) fn answers(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub(super) fn tool(self, name: &'static str) -> Self {
        Self { tool: Some(name), ..self }
    }

    pub(super) fn with_key(self) -> Self {
        Self { takes_key: true, ..self }
    }

    pub(super) fn with_service_fields(self) -> Self {
        Self { takes_service_fields: true, ..self }
    }

    pub(super) fn streaming(self) -> Self {
        Self { is_stream: true, ..self }
    }

    pub fn is_read(&self) -> bool {
        self.method == Method::Get
    }

    pub fn has_in_path(&self, argument: &str) -> bool {
        self.path.split(['{', '}']).skip(1).step_by(2).any(|name| name == argument)
    }

    /// The path with these arguments in their places.
    pub fn path_with(&self, arguments: &Map<String, Value>) -> String {
        let value = |name| arguments.get(name).and_then(Value::as_str).unwrap_or_default();
        let pieces = self.path.split(['{', '}']).enumerate();
        pieces
            .map(|(index, piece)| if index % 2 == 0 { piece.into() } else { encode(value(piece)) })
            .collect()
    }

    /// The arguments in `path`, still percent-encoded, if it is this row's.
    pub fn match_path<'p>(&self, path: &'p str) -> Option<Vec<(&'static str, &'p str)>> {
        let (mut segments, mut arguments) = (path.split('/'), Vec::new());
        for pattern in self.path.split('/') {
            let segment = segments.next()?;
            match pattern.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
                Some((name, ending)) => {
                    arguments
                        .push((name, segment.strip_suffix(ending).filter(|it| !it.is_empty())?));
                }
                None if pattern == segment => {}
                None => return None,
            }
        }
        segments.next().is_none().then_some(arguments)
    }

    pub(super) fn handle(&self, call: Call) -> BoxFuture<'static, Result<Reply<()>>> {
        (self.handler)(call)
    }
}
