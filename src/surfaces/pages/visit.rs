//! One request for a page: who makes it, the operations that it calls, and how it is answered.

use std::{
    sync::{Arc, LazyLock, Mutex, PoisonError},
    time::Duration,
};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode, header},
    web,
};
use askama::Template;
use bytes::Bytes;
use futures_util::Stream;
use indexmap::IndexSet;
use jobledger_schema::{Id, Timestamp, event::Hash};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{form::Form, guard, words};
use crate::{
    operations::{
        self, AnyOperation, Credential, Node, Operation, Reply, Request, Response, Site,
        idempotency,
    },
    rules::{self, Code, Error},
    surfaces::http::{request, session},
};

const SHOWINGS_REMEMBERED: usize = 10_000;
const SENT_BEFORE: &str = "This form was already sent with other values, so this was not done. \
                           Check what was, before you send it as well.";

pub type Result<T> = std::result::Result<T, Problem>;
/// An `Err` becomes a page of its own.
pub type Outcome = Result<HttpResponse>;

/// A refusal, as an operation answers it.
#[derive(Debug, Clone, Deserialize)]
pub struct Problem {
    #[serde(skip)]
    pub status: u16,
    pub code: Code,
    pub reason: String,
    pub param: Option<String>,
}

impl Problem {
    /// From a refusal's JSON.
    pub fn read(status: u16, json: &str) -> rules::Result<Self> {
        Ok(Self { status, ..serde_json::from_str(json)? }.said_of_a_form())
    }

    /// A person never sees a form's idempotency key, so its reuse is said of the whole form.
    fn said_of_a_form(self) -> Self {
        match self.code == Code::KeyReused && idempotency::is_about_the_key(&self.reason) {
            true => Self { reason: SENT_BEFORE.into(), param: None, ..self },
            false => self,
        }
    }

    /// Its reason, for a person rather than a program.
    pub fn in_words(&self) -> String {
        match self.code {
            Code::NotFound => "There is nothing here, or it is not open to you now.".into(),
            Code::NeedsTheOwner => "Nothing was recorded: only its owner can act on this.".into(),
            _ => words::without_ids(&self.reason),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let param = error.refusal().and_then(|it| it.param.clone());
        Self { status: error.status(), code: error.code(), reason: error.reason().into(), param }
            .said_of_a_form()
    }
}

impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        Error::from(error).into()
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    site: Site,
    problem: &'a Problem,
    is_for_a_party: bool,
    is_for_a_buyer: bool,
    written: &'a [(String, String)],
}

impl ProblemPage<'_> {
    fn heading(&self) -> &'static str {
        match self.problem.code {
            Code::LinkExpired => "This link no longer works",
            Code::KeyInvalid | Code::NotFound => "This link does not open anything",
            Code::NotAllowed => "This is not allowed",
            _ => "That did not work",
        }
    }
}

pub struct Visit<'a> {
    pub node: &'a Arc<Node>,
    pub http: &'a HttpRequest,
    body: Option<web::Payload>,
    /// Nobody's, until the page says whose credential it takes.
    credential: Credential,
    is_for_a_party: bool,
    /// What its form had, for a page that explains why nothing came of it.
    written: Vec<(String, String)>,
}

impl<'a> Visit<'a> {
    pub fn new(node: &'a Arc<Node>, http: &'a HttpRequest, body: web::Payload) -> Self {
        Self { body: Some(body), ..Self::with_no_body(node, http) }
    }

    pub(super) fn with_no_body(node: &'a Arc<Node>, http: &'a HttpRequest) -> Self {
        // Not `Absent`, which under `dev` is the sandbox's buyer.
        let credential = Credential::Token(String::new());
        Self { node, http, body: None, credential, is_for_a_party: false, written: Vec::new() }
    }

    /// Calls operations with the link's token, whatever session the browser has, and returns the token.
    pub fn by_link(&mut self) -> String {
        let token = self.query("t").unwrap_or_default();
        (self.credential, self.is_for_a_party) = (Credential::Link(token.clone()), true);
        token
    }

    /// Calls operations with the visitor's session, if they have one.
    pub fn by_session(&mut self) -> Result<()> {
        if let token @ Credential::Token(_) = request::credential(self.http, &self.node.public_url)?
        {
            self.credential = token;
        }
        Ok(())
    }

    /// Calls operations with a key that the visitor typed.
    pub fn by_key(&mut self, key: &str) {
        self.credential = Credential::Token(key.into());
    }

    pub fn query(&self, name: &str) -> Option<String> {
        request::query(self.http).find(|(it, _)| it == name).map(|(_, value)| value.trim().into())
    }

    pub fn is_post(&self) -> bool {
        self.http.method() == Method::POST
    }

    pub fn take_body(&mut self) -> Result<web::Payload> {
        Ok(self.body.take().ok_or_else(|| Error::fault("a page read its body twice"))?)
    }

    /// What was typed, which is nothing unless this is a post.
    pub async fn form(&mut self) -> Result<Form> {
        if !self.is_post() {
            return Ok(Form::default());
        }
        let form = Form::parse(&request::bytes_of(self.http, &mut self.take_body()?).await?);
        // Or another site could have its own words shown on a page of ours.
        if session::require_same_origin(self.http, &self.node.public_url).is_ok() {
            self.written = form.written();
        }
        Ok(form)
    }

    fn request(&self, arguments: Value) -> Request {
        Request::new(
            self.credential.clone(),
            serde_json::from_value(arguments).map_err(Error::from),
        )
    }

    pub async fn reply<I: DeserializeOwned, O>(
        &self,
        operation: &'static Operation<I, O>,
        input: I,
    ) -> Result<Reply<O>> {
        Ok(operation.call(self.node, self.request(json!({})), Some(input)).await?)
    }

    pub async fn call<I: DeserializeOwned, O>(
        &self,
        operation: &'static Operation<I, O>,
        input: I,
    ) -> Result<O> {
        Ok(self.reply(operation, input).await?.into_object()?)
    }

    /// Calls any operation as a client would, for its JSON or its file.
    pub async fn respond(
        &self,
        operation: &'static AnyOperation,
        arguments: Value,
        idempotency_key: Option<String>,
    ) -> Result<Response> {
        let request = Request { idempotency_key, ..self.request(arguments) };
        match Box::pin(operations::call(self.node, operation, request)).await {
            Response { status: status @ 400.., body, .. } => {
                Err(Problem::read(status, &body.into_json())?)
            }
            response => Ok(response),
        }
    }

    pub async fn json(&self, operation: &'static AnyOperation, arguments: Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.respond(operation, arguments, None).await?.body.into_json())?)
    }

    /// Calls an operation with what a person typed, so that its refusal names the field.
    pub async fn submit<I: DeserializeOwned, O>(
        &self,
        operation: &'static Operation<I, O>,
        arguments: Value,
    ) -> Result<O> {
        Ok(operation.call(self.node, self.request(arguments), None).await?.into_object()?)
    }

    /// The same, once for each showing of a form: a reload or a second tap gets the first answer.
    pub async fn submit_once<I: DeserializeOwned, O>(
        &self,
        operation: &'static Operation<I, O>,
        arguments: Value,
        form: &Form,
    ) -> Result<Reply<O>> {
        let idempotency_key = Some(form.value("once").to_owned()).filter(|it| !it.is_empty());
        let request = Request { idempotency_key, ..self.request(arguments) };
        match operation.call(self.node, request, None).await {
            Ok(Reply::Repeated { answer, .. }) if answer.is_refusal() => {
                Err(Problem::read(answer.status, &answer.body)?)
            }
            reply => Ok(reply?),
        }
    }

    /// Has a code or a link mailed, unless this showing of the form has already asked this node for
    /// one, and then answers `None`. A second mail would stop the code in the first.
    pub async fn mail_code<I: DeserializeOwned, O>(
        &self,
        operation: &'static Operation<I, O>,
        arguments: Value,
        form: &mut Form,
    ) -> Result<Option<O>> {
        static ASKED: LazyLock<Mutex<IndexSet<Hash>>> = LazyLock::new(Mutex::default);
        let asked = || ASKED.lock().unwrap_or_else(PoisonError::into_inner);
        let once = Some(form.value("once")).filter(|it| !it.is_empty());
        let once: Option<Hash> = once.map(|it| Sha256::digest(format!("{it} {arguments}")).into());
        form.set("code", "");
        let mut answer = None;
        if once.is_none_or(|once| asked().insert(once)) {
            if asked().len() > SHOWINGS_REMEMBERED {
                asked().drain(..SHOWINGS_REMEMBERED / 2);
            }
            let mailed = self.submit(operation, arguments).await;
            answer = Some(mailed.inspect_err(|_| asked().retain(|it| Some(*it) != once))?);
        }
        form.has_new_code = true;
        Ok(answer)
    }

    pub async fn put<I: DeserializeOwned, O>(
        &self,
        operation: &'static Operation<I, O>,
        input: I,
        bytes: impl Stream<Item = rules::Result<Bytes>>,
    ) -> Result<O> {
        let call = |upload| {
            operation.call(self.node, Request { upload, ..self.request(json!({})) }, Some(input))
        };
        Ok(operations::with_bytes((None, bytes), call).await?.into_object()?)
    }

    pub fn show(&self, status: u16, page: &impl Template) -> Outcome {
        let html = page.render().map_err(Error::fault)?;
        let mut response = HttpResponse::build(StatusCode::from_u16(status).map_err(Error::fault)?);
        guard(&mut response).content_type("text/html; charset=utf-8");
        if matches!(status, 429 | 503) {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        if !self.is_for_a_party {
            // Under `no-referrer` a form posts with no `Origin`, which a session's post may need.
            response.insert_header((header::REFERRER_POLICY, "strict-origin"));
        }
        Ok(response.body(html))
    }

    /// For a page whose form leads to another site. Browsers apply `form-action` to each redirect after
    /// a post, on whatever domain, so this one has none.
    pub fn show_leading_away(&self, status: u16, page: &impl Template) -> Outcome {
        const POLICY: &str =
            "default-src 'none'; style-src 'self'; base-uri 'none'; frame-ancestors 'none'";
        let (mut response, policy) =
            (self.show(status, page)?, header::HeaderValue::from_static(POLICY));
        response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
        Ok(response)
    }

    /// Sends the browser on to `path`, so that a reload repeats no post.
    pub fn go_to(&self, path: &str) -> HttpResponse {
        self.leave_for(&format!("{}{path}", self.node.site().base))
    }

    pub fn leave_for(&self, url: &str) -> HttpResponse {
        guard(&mut HttpResponse::SeeOther()).insert_header((header::LOCATION, url)).finish()
    }

    pub fn reload(&self) -> HttpResponse {
        self.go_to(self.http.uri().path_and_query().map_or("/", |it| it.as_str()))
    }

    pub fn explain(&self, problem: &Problem) -> HttpResponse {
        let (site, written) = (self.node.site(), &self.written);
        let is_for_a_buyer =
            ["/account", "/oauth"].iter().any(|it| self.http.path().starts_with(it));
        let page = ProblemPage {
            site,
            problem,
            is_for_a_party: self.is_for_a_party,
            is_for_a_buyer,
            written,
        };
        self.show(problem.status, &page)
            .unwrap_or_else(|_| HttpResponse::InternalServerError().finish())
    }
}

/// Whether a post that looks like an act at `at` can be a second tap, where the two cannot be compared whole.
pub fn is_a_moment_ago(at: Timestamp, now: Timestamp) -> bool {
    now.since(at) < Duration::from_secs(60)
}

/// The id in a page's address.
pub fn id_in<I: Id>(segment: &str) -> Result<I> {
    let reason = || format!("There is no {} {segment:.100}.", I::NOUN);
    segment.parse().map_err(|_| Error::refused(Code::NotFound, reason()).into())
}

/// A field of a page's query, read as the API reads an argument of its type.
pub fn parsed<T: DeserializeOwned>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    let refuse = |cause| Error::invalid(name, format!("{name} is not valid: {cause:.200}.")).into();
    serde_json::from_value(text.into()).map_err(|cause| refuse(cause.to_string()))
}
