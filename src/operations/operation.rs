//! What an operation says of itself.
//!
//! It states only what cannot be worked out: its schemas come from its handler's types, and the
//! refusals that any such call can meet come from its callers, method and path.

use std::ops::Deref;

use futures_util::future::BoxFuture;
use jobledger_schema::words;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{JsonSchema, Schema};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    Call, Context, arguments,
    credentials::Caller,
    next::Plan,
    reply::{Encoded, Reply},
    schemas,
};
use crate::rules::{Code, NextCall, Result};

words! {
    pub enum Method {
        Get = "GET",
        Post = "POST",
        Put = "PUT",
        Delete = "DELETE",
    }
}

words! {
    /// What a call does to the ledger.
    pub enum Effect {
        /// It changes nothing.
        Read = "read",
        /// It adds a note or a setting, which a later call can outweigh.
        Record = "record",
        /// It moves a job, money or access, and cannot be taken back.
        Act = "act",
    }
}

words! {
    pub enum Toolset {
        /// What every buyer's key lists.
        Buyer = "buyer",
        /// What a test key can ask for as well.
        Sandbox = "sandbox",
    }
}

/// How an agent reaches an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// `{noun}` in the name is the brand's word for a job.
    Named(&'static str, Toolset),
    /// Why there is none, and what an agent does instead.
    Absent(&'static str),
}

/// Text as one segment of a path or one value of a query.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Declares operations as statics, and lists them in `all()`. Each names its handler with the types
/// that it takes and answers, then its name and route, and goes on with [`AnyOperation`]'s settings:
/// `reads`, `records` or `acts`; `by` or `public`; and, if a buyer may call it, its tool or `no_tool`.
/// A handler returns its object, or any other [`Reply`] of that type.
macro_rules! operations {
    ($(
        $constant:ident = $($handler:ident)::+($input:ty) -> $output:ty,
        $name:literal, $method:ident $path:literal $(.$setting:ident($($value:expr)?))*;
    )*) => {
        $(pub static $constant: std::sync::LazyLock<$crate::operations::Operation<$input, $output>> =
            std::sync::LazyLock::new(|| $crate::operations::Operation::new(
                ($name, $crate::operations::Method::$method, $path),
                |call, input| Box::pin(async { $($handler)::+(call, input).await.map(Into::into) }),
                |operation| operation$(.$setting($($value)?))*,
            ));
        )*

        pub(super) fn all() -> Vec<&'static $crate::operations::AnyOperation> {
            vec![$(&$constant),*]
        }
    };
}
pub(crate) use operations;

/// All that the mechanism is told of the handlers above it.
#[derive(Clone, Copy)]
pub struct Registry {
    pub operations: &'static [&'static AnyOperation],
    /// The call that a rule's advice stands for, in the answer to a call.
    pub plan: fn(NextCall, &Context) -> Plan,
}

type Handler<I, O> = fn(Call, I) -> BoxFuture<'static, Result<Reply<O>>>;

/// An operation that takes an `I` and answers an `O`.
pub struct Operation<I, O> {
    any: AnyOperation,
    pub(super) handler: Handler<I, O>,
}

impl<I, O> Deref for Operation<I, O> {
    type Target = AnyOperation;

    fn deref(&self) -> &AnyOperation {
        &self.any
    }
}

/// An operation as a route, a tool or a command has it: JSON in, and JSON out.
pub struct AnyOperation {
    pub name: &'static str,
    pub method: Method,
    /// A `{name}` in it is an argument.
    pub path: &'static str,
    /// `None` is anyone, with or without a credential.
    pub callers: Option<&'static [Caller]>,
    /// The HTTP status of a success.
    pub status: u16,
    /// One sentence, where `{noun}` is the brand's word for a job.
    pub summary: &'static str,
    pub effect: Effect,
    /// Whether the same call twice changes nothing more, even with no `Idempotency-Key`.
    pub is_idempotent: bool,
    /// Whether its `key` argument is an idempotency key.
    pub takes_key: bool,
    /// Whether its answer is for the calling key alone, which then shares no idempotency keys.
    pub is_private: bool,
    /// Whether arguments that `input` lacks are a Service's fields, rather than mistakes.
    pub takes_service_fields: bool,
    /// Whether its body is a file's bytes, so that its arguments are all in its path and query.
    pub takes_bytes: bool,
    /// Whether it answers with a stored file, of which a caller may ask for a range.
    pub sends_a_file: bool,
    /// Whether it answers with server-sent events, whose ids are values for its `after`.
    pub is_stream: bool,
    /// Whether agents can read it as the resource `<noun>://<id>`.
    pub is_resource: bool,
    /// Whether it needs no key, yet answers in the version that a key sent with it is pinned to.
    pub describes_the_brand: bool,
    /// Whether, on a brand with open sign-up, it lets in a call with no key to tell it a price.
    pub makes_offers: bool,
    pub input: Schema,
    /// Made on demand, since no call needs it.
    output: fn() -> Vec<Schema>,
    own_codes: &'static [Code],
    tool: Option<Tool>,
    handler: Box<dyn Fn(Call) -> BoxFuture<'static, Result<Encoded>> + Send + Sync>,
}

impl<I: DeserializeOwned + JsonSchema + Send + 'static, O: Serialize + JsonSchema + Send + 'static>
    Operation<I, O>
{
    /// Nobody may call it until `settings` say otherwise.
    pub fn new(
        (name, method, path): (&'static str, Method, &'static str),
        handler: Handler<I, O>,
        settings: fn(AnyOperation) -> AnyOperation,
    ) -> Self {
        let any = AnyOperation {
            name,
            method,
            path,
            callers: Some(&[]),
            status: 200,
            summary: "",
            effect: Effect::Act,
            is_idempotent: false,
            takes_key: false,
            is_private: false,
            takes_service_fields: false,
            takes_bytes: false,
            sends_a_file: false,
            is_stream: false,
            is_resource: false,
            describes_the_brand: false,
            makes_offers: false,
            input: schemas::of_input::<I>(),
            output: schemas::of_successes::<O>,
            own_codes: &[],
            tool: None,
            handler: Box::new(move |call: Call| {
                Box::pin(async move {
                    let reply = run(handler, &call, None).await?;
                    Ok(reply.encode(call.operation.status))
                })
            }),
        };
        Self { any: settings(any), handler }
    }
}

/// Runs a handler on `input`, or else on the call's arguments, and fills what its reply quotes.
pub(super) async fn run<I: DeserializeOwned, O>(
    handler: Handler<I, O>,
    call: &Call,
    input: Option<I>,
) -> Result<Reply<O>> {
    let input = input.map_or_else(|| arguments::decode(call.operation, &call.arguments), Ok)?;
    let reply = handler(call.clone(), input).await?;
    call.fill().await.and(Ok(reply))
}

impl AnyOperation {
    pub fn reads(self, summary: &'static str) -> Self {
        Self { summary, effect: Effect::Read, ..self }.idempotent()
    }

    pub fn records(self, summary: &'static str) -> Self {
        Self { summary, effect: Effect::Record, ..self }
    }

    pub fn acts(self, summary: &'static str) -> Self {
        Self { summary, effect: Effect::Act, ..self }
    }

    pub fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
    }

    /// Its refusals, beyond those that [`AnyOperation::codes`] works out.
    pub fn refuses(self, own_codes: &'static [Code]) -> Self {
        Self { own_codes, ..self }
    }

    pub fn by(self, callers: &'static [Caller]) -> Self {
        Self { callers: Some(callers), ..self }
    }

    pub fn public(self) -> Self {
        Self { callers: None, ..self }
    }

    pub fn public_by_version(self) -> Self {
        Self { describes_the_brand: true, ..self }.public()
    }

    pub fn making_offers(self) -> Self {
        Self { makes_offers: true, ..self }
    }

    pub fn answers(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn tool(self, name: &'static str) -> Self {
        Self { tool: Some(Tool::Named(name, Toolset::Buyer)), ..self }
    }

    pub fn sandbox_tool(self, name: &'static str) -> Self {
        Self { tool: Some(Tool::Named(name, Toolset::Sandbox)), ..self }
    }

    pub fn no_tool(self, reason: &'static str) -> Self {
        Self { tool: Some(Tool::Absent(reason)), ..self }
    }

    pub fn resource(self) -> Self {
        Self { is_resource: true, ..self }
    }

    pub fn with_key(self) -> Self {
        Self { takes_key: true, ..self }
    }

    pub fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    pub fn with_service_fields(self) -> Self {
        Self { takes_service_fields: true, ..self }
    }

    pub fn with_bytes(self) -> Self {
        Self { takes_bytes: true, ..self }
    }

    pub fn sending_a_file(self) -> Self {
        Self { sends_a_file: true, ..self }
    }

    pub fn streaming(self) -> Self {
        Self { is_stream: true, ..self }
    }

    /// Its tool, or why it has none. An agent holds a buyer's key, so no other caller's operation has one.
    pub fn for_agents(&self) -> Tool {
        self.tool.unwrap_or(Tool::Absent("an agent holds a buyer's key, which cannot call it"))
    }

    /// The schema of each JSON object that it answers a success with, or streams. A document has none.
    pub fn successes(&self) -> Vec<Schema> {
        (self.output)()
    }

    /// Every code that it can refuse with.
    pub fn codes(&self) -> Vec<Code> {
        let can_meet = |code: &Code| match code {
            _ if self.own_codes.contains(code) => true,
            Code::InputInvalid | Code::BodyInvalid | Code::VersionUnknown | Code::ApiError => true,
            Code::KeyMissing | Code::KeyInvalid | Code::NotAllowed => self.callers.is_some(),
            Code::RateLimited => self.callers.is_some() || !self.is_probe(),
            Code::LinkExpired => self.takes_link(),
            Code::NotFound => self.path.contains('{'),
            Code::QuotaReached => self.takes_bytes,
            Code::KeyReused => !self.is_read(),
            _ => false,
        };
        Code::ALL.iter().copied().filter(can_meet).collect()
    }

    /// `job`, of `job.accept`.
    pub fn noun(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(noun, _)| noun)
    }

    /// Whether it is for a load balancer or a monitor.
    pub fn is_probe(&self) -> bool {
        self.name.starts_with("system.")
    }

    pub fn is_read(&self) -> bool {
        self.method == Method::Get
    }

    /// Whether the arguments that are not in its path go in a query, rather than in a body.
    pub fn has_query(&self) -> bool {
        self.is_read() || self.takes_bytes
    }

    /// Whether `format=csv` has it answer a file in place of its JSON.
    pub fn has_sheet(&self) -> bool {
        let formats = self.input.pointer("/properties/format/enum").and_then(Value::as_array);
        formats.is_some_and(|formats| formats.contains(&"csv".into()))
    }

    pub fn takes(&self, caller: Caller) -> bool {
        self.callers.is_some_and(|callers| callers.contains(&caller))
    }

    /// Whether a party's link can stand in for a key.
    pub fn takes_link(&self) -> bool {
        self.takes(Caller::Party)
    }

    /// Whether an OAuth access token can stand in for a buyer's key.
    pub fn takes_access_token(&self) -> bool {
        let is_over_mcp =
            matches!(self.tool, Some(Tool::Named(..))) || self.is_resource || self.is_stream;
        self.callers.is_none() || is_over_mcp || self.takes_bytes || self.sends_a_file
    }

    /// Whether an idempotency key makes a repeat safe. A stranger has no keys of their own.
    pub fn keeps_answers(&self) -> bool {
        !self.is_read() && self.callers.is_some()
    }

    /// The arguments in its path, in order.
    pub fn in_path(&self) -> impl Iterator<Item = &'static str> {
        self.path.split(['{', '}']).skip(1).step_by(2)
    }

    pub fn has_in_path(&self, argument: &str) -> bool {
        self.in_path().any(|name| name == argument)
    }

    /// The path with these arguments in their places.
    pub fn path_with(&self, arguments: &Map<String, Value>) -> String {
        let value = |name| arguments.get(name).and_then(Value::as_str).unwrap_or_default();
        let pieces = self.path.split(['{', '}']).enumerate();
        pieces
            .map(|(index, piece)| if index % 2 == 0 { piece.into() } else { encode(value(piece)) })
            .collect()
    }

    /// The arguments in `path`, still percent-encoded, if it is this operation's.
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

    pub(super) fn handle(&self, call: Call) -> BoxFuture<'static, Result<Encoded>> {
        (self.handler)(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handlers;

    /// The names of the operations that `is_right` does not hold for.
    fn those_failing(is_right: impl Fn(&AnyOperation) -> bool) -> Vec<&'static str> {
        handlers::all()
            .iter()
            .filter(|operation| !is_right(operation))
            .map(|operation| operation.name)
            .collect()
    }

    #[test]
    fn every_operation_says_what_it_does() {
        let failing = those_failing(|operation| {
            operation.summary.ends_with('.')
                && (operation.effect == Effect::Read || !operation.is_read())
        });
        assert!(failing.is_empty(), "{failing:?} need .reads(), .records() or .acts()");
    }

    #[test]
    fn an_operation_that_a_buyer_can_call_has_a_tool_or_says_why_not_and_no_other_has_one() {
        let failing = those_failing(|operation| match operation.callers {
            Some(callers) if callers.contains(&Caller::Buyer) => operation.tool.is_some(),
            Some(_) => matches!(operation.for_agents(), Tool::Absent(_)),
            None => matches!(operation.tool, Some(Tool::Absent(_))),
        });
        assert!(failing.is_empty(), "{failing:?} need .tool(), .sandbox_tool() or .no_tool()");
    }

    #[test]
    fn a_read_only_buyer_can_read_all_that_a_buyer_can_and_change_only_its_own_key() {
        let failing = those_failing(|operation| {
            let should = operation.is_read() || operation.name == "account_key.revoke";
            operation.takes(Caller::Reader) == (operation.takes(Caller::Buyer) && should)
        });
        assert!(failing.is_empty(), "{failing:?}");
    }

    #[test]
    fn a_buyer_who_is_signed_in_can_call_all_that_a_read_only_key_can() {
        let failing = those_failing(|it| it.takes(Caller::Customer) || !it.takes(Caller::Reader));
        assert!(failing.is_empty(), "{failing:?}");
    }

    #[test]
    fn every_success_names_its_type() {
        let failing = those_failing(|operation| {
            operation.successes().iter().all(|schema| {
                schema.pointer("/required").and_then(Value::as_array).is_some_and(|required| {
                    required.contains(&"type".into())
                        && !schema.as_value().to_string().contains("\"$ref\"")
                })
            })
        });
        assert!(failing.is_empty(), "{failing:?}");
    }
}
