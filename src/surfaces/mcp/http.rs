//! `POST /mcp`.
//!
//! `Accept` only decides whether progress may be streamed, so that plain curl works. A request that
//! fails before it is a message, such as one that is too large, gets the API's usual refusal.

use std::{future::ready, sync::Arc};

use actix_web::{HttpRequest, web};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use url::form_urlencoded;

use super::{
    Answer, Client, challenge, elicitation,
    headers::{self, Headers},
    protocol::{self, Era, Error, Incoming, Message, Outcome, STATELESS},
};
use crate::{
    operations::{Body, Credential, Node, Response, Toolset, capacity::Pool},
    rules::{self, Code, Flaw, Result},
    surfaces::http::{
        Http,
        request::{bearer, bytes_of, is_own_site, text_of, unquote},
    },
};

pub const PATH: &str = "/mcp";
/// Enough that waits overlap and orders share a commit, and few enough to bound what their answers hold.
const BATCH_CALLS_AT_ONCE_MAX: usize = 10;

pub async fn answer(
    server: &Http,
    http: &HttpRequest,
    body: &mut web::Payload,
) -> Result<Response> {
    let node = &server.node;
    // A name that is rebound to this server has no certificate for it, so its page is plain http.
    let other_site = text_of(http, "Origin")?.filter(|it| !is_own_site(it, &node.public_url));
    if other_site.is_some_and(|origin| !origin.starts_with("https://")) {
        let reason = "MCP answers another site's page only if that is served over https.";
        return Err(rules::Error::refused(Code::NotAllowed, reason).param("Origin"));
    }
    if http.method() != "POST" {
        let reason =
            "MCP takes POST here, with a JSON-RPC message. There is no session to open or end.";
        return Err(rules::Error::refused(Code::NotFound, reason).flaw(Flaw::WrongMethod));
    }
    let client = client(node, http, other_site.is_some())?;
    let headers = Headers {
        version: text_of(http, headers::VERSION)?,
        method: text_of(http, headers::METHOD)?,
        name: text_of(http, headers::NAME)?,
    };
    let body = bytes_of(http, body).await?;
    let mut response = match Incoming::read(&body) {
        Ok(Incoming::One(text)) => client.respond(text, &headers).await,
        Ok(Incoming::Batch(texts)) => Box::pin(client.respond_to_batch(&texts, &headers)).await?,
        Err(error) => client.fail("null", &error).await,
    };
    // Its calls run as it is read, and a node that shuts down must wait for them.
    if let Body::Stream { chunks, .. } = &mut response.body {
        let in_flight = server.in_flight.token();
        let running = std::mem::replace(chunks, stream::empty().boxed());
        *chunks = running.inspect(move |_| _ = &in_flight).boxed();
    }
    Ok(response)
}

fn client(node: &Arc<Node>, http: &HttpRequest, is_another_sites_page: bool) -> Result<Client> {
    let mut query = form_urlencoded::parse(http.query_string().as_bytes());
    let toolset = query.find(|(name, _)| name == "toolset").map(|(_, word)| {
        Toolset::from_word(&word)
            .ok_or_else(|| rules::Error::invalid("toolset", "toolset must be buyer or sandbox."))
    });
    let mut accepted = http.headers().get_all("Accept").filter_map(|it| it.to_str().ok());
    Ok(Client {
        node: node.clone(),
        credential: text_of(http, "Authorization")?.map_or(Ok(Credential::Absent), bearer)?,
        version: text_of(http, "Services-Version")?.map(String::from),
        idempotency_key: text_of(http, "Idempotency-Key")?.map(unquote),
        toolset: toolset.unwrap_or(Ok(Toolset::Buyer))?,
        relays_elicitation: http.headers().contains_key(elicitation::HEADER),
        is_relay: http.headers().contains_key(challenge::RELAY) && !is_another_sites_page,
        is_another_sites_page,
        takes_streams: accepted.any(|types| types.contains("text/event-stream")),
    })
}

fn failure(node: &Node, id: &str, error: &Error) -> Response {
    node.answer(error.status, Body::Json(error.response(id)))
}

fn accepted(node: &Node) -> Response {
    node.answer(202, Body::Document { content_type: "text/plain", text: String::new() })
}

impl Client {
    async fn respond(&self, text: &str, headers: &Headers<'_>) -> Response {
        let message = match Message::read(text) {
            Ok(message) => message,
            Err((id, error)) => return self.fail(id, &error).await,
        };
        // A tool's call is let in as its operation's. Any other message needs a place of its own.
        if let Some(id) = message.id().filter(|_| message.method() == "tools/call") {
            return match self.respond_to(&message, id, headers).await {
                Ok(response) => response,
                Err(error) => self.fail(id, &error).await,
            };
        }
        Box::pin(self.respond_in_a_place_of_its_own(&message, headers)).await
    }

    async fn respond_in_a_place_of_its_own(
        &self,
        message: &Message<'_>,
        headers: &Headers<'_>,
    ) -> Response {
        let (node, id) = (&self.node, message.id().unwrap_or("null"));
        let place = match node.place_at(PATH, &self.credential).await {
            Ok(place) => place,
            Err(refusal) => {
                return failure(node, id, &Error { status: refusal.status(), ..refusal.into() });
            }
        };
        let responding = async {
            match self.challenge(id, challenge::is_public(message.method())).await {
                Some(challenge) => challenge,
                None if message.id().is_none() => accepted(node),
                None => (self.respond_to(message, id, headers).await)
                    .unwrap_or_else(|error| failure(node, id, &error)),
            }
        };
        let response = place.share().turns().taken_by(responding).await;
        Response { share: place.share().clone(), ..response }
    }

    /// A stranger learns first that they are one.
    async fn fail(&self, id: &str, error: &Error) -> Response {
        self.challenge(id, false).await.unwrap_or_else(|| failure(&self.node, id, error))
    }

    async fn respond_to(
        &self,
        message: &Message<'_>,
        id: &str,
        headers: &Headers<'_>,
    ) -> Outcome<Response> {
        let body = |result: String| Body::Json(protocol::response(id, &result));
        Ok(match self.answer(message, headers.era(message)?).await? {
            Answer::Result(result) => self.node.answer(200, body(result)),
            Answer::Called(result, operation) => {
                let status = if operation.status == 401 { 401 } else { 200 };
                Response { status, body: body(result), ..operation }
            }
            Answer::Stream(chunks) => self.node.answer(
                200,
                Body::Stream { content_type: "text/event-stream", chunks, download: None },
            ),
        })
    }

    /// The responses are sent as they are ready, in order, rather than gathered first.
    async fn respond_to_batch(self, texts: &[&str], headers: &Headers<'_>) -> Result<Response> {
        let is_public =
            |it: &&str| Message::read(it).is_ok_and(|it| challenge::is_public(it.method()));
        if let Some(challenge) = self.challenge("null", texts.iter().all(is_public)).await {
            return Ok(challenge);
        }
        if let Err(error) = self.check_batch(texts, headers) {
            return Ok(failure(&self.node, "null", &error));
        }
        let is_answered = |text: &&&str| !Message::read(text).is_ok_and(|it| it.id().is_none());
        let texts: Vec<String> =
            texts.iter().filter(is_answered).map(|it| it.to_string()).collect();
        let node = self.node.clone();
        if texts.is_empty() {
            return Ok(accepted(&node));
        }
        let share = node.share_of(&self.credential).await;
        let place = share.take(Pool::Downloads)?;
        let client = Arc::new(Self { takes_streams: false, ..self });
        let responses = stream::iter(texts).map(move |text| {
            let client = client.clone();
            async move { client.respond(&text, &Headers::default()).await.body.into_json() }
        });
        let chunks = as_array(responses.buffered(BATCH_CALLS_AT_ONCE_MAX).boxed());
        let chunks = place.for_the_life_of(chunks.map(move |it| share.until_sent(it)).boxed());
        let body = Body::Stream { content_type: "application/json", chunks, download: None };
        Ok(node.answer(200, body))
    }

    fn check_batch(&self, texts: &[&str], headers: &Headers) -> Outcome<()> {
        if self.idempotency_key.is_some() {
            let message =
                "An Idempotency-Key is for one call. In a batch, give each order its own key.";
            return Err(Error::invalid_request(message));
        }
        let in_bodies =
            texts.iter().filter_map(|text| Message::read(text).ok()?.params.meta.version);
        for version in headers.version.map(String::from).into_iter().chain(in_bodies) {
            if Era::of(&version)? == Era::Stateless {
                let message = format!("{STATELESS} has no batches. Send each message by itself.");
                return Err(Error::invalid_request(message));
            }
        }
        Ok(())
    }
}

/// At least one JSON value, as an array.
fn as_array(items: BoxStream<'static, String>) -> BoxStream<'static, String> {
    let with_lead = |(at, item)| format!("{}{item}", if at == 0 { '[' } else { ',' });
    items.enumerate().map(with_lead).chain(stream::once(ready("]".into()))).boxed()
}
