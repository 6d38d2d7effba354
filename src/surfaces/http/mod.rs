//! HTTP: one service that finds a request's operation in the registry, so there is no route to forget.

mod agents;
mod body;
mod connection;
pub(crate) mod request;
pub(super) mod response;
pub mod session;
mod stripe;
mod unread_body;

use std::{net::TcpListener, sync::Arc, time::Duration};

use actix_web::{
    App, HttpRequest, HttpResponse, HttpServer,
    dev::{Server, Service, ServiceRequest},
    http::header::{self, HeaderValue},
    web,
};
use futures_util::TryStreamExt;
use tokio_util::task::TaskTracker;

use super::{account, console, mcp, oauth, pages};
use crate::{
    operations::{self, Body, Node, Request, Response},
    rules::{Error, Result},
    stripe::WEBHOOK_PATH,
};

/// Longer than a load balancer's usual minute, so that it is the one to close an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// Any more wait in the listener's backlog.
const CONNECTIONS_MAX: usize = 16_384;

#[derive(Clone)]
pub struct Http {
    pub node: Arc<Node>,
    /// Under `dev` a call needs no key, so it must not come from another site's page.
    pub local_only: bool,
    pub in_flight: TaskTracker,
}

impl Http {
    pub fn serve(self, listener: TcpListener, workers: usize) -> std::io::Result<Server> {
        let patience = self.node.gate.patience;
        // actix-web has no time limit on writing. Each connection inherits this one, which counts
        // from when the network's buffers are full.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&listener).set_tcp_user_timeout(Some(patience.0))?;
        let http = web::Data::new(self);
        let app = move || {
            App::new()
                .app_data(http.clone())
                .wrap_fn(|request, service| service.call(without_final_slash(request)))
                .default_service(web::to(handle))
        };
        let server = HttpServer::new(app)
            .on_connect(|_, data| drop(data.insert(connection::Place::default())))
            .workers(workers)
            .max_connections(CONNECTIONS_MAX.div_ceil(workers))
            .keep_alive(KEEP_ALIVE)
            .client_request_timeout(patience.for_headers())
            .tcp_nodelay(true)
            // A caller that hangs up ends its wait: else a dead worker would go on to claim a job.
            .h1_allow_half_closed(false)
            .disable_signals()
            // Calls in flight are awaited before this starts, so only idle connections are left.
            .shutdown_timeout(1);
        Ok(server.listen(listener)?.run())
    }

    fn require_open_to(&self, http: &HttpRequest) -> Result {
        if self.node.draining.is_cancelled() {
            return Err(Error::unavailable("This node is shutting down. Send the call again."));
        }
        if self.local_only {
            request::require_local(http, &self.node.public_url)?;
        }
        Ok(())
    }

    async fn answer(&self, http: &HttpRequest, mut body: web::Payload) -> Result<Response> {
        self.require_open_to(http)?;
        if http.path() == mcp::http::PATH {
            return Box::pin(mcp::http::answer(self, http, &mut body)).await;
        }
        if oauth::takes(http.path()) {
            return Box::pin(oauth::answer(&self.node, http, &mut body)).await;
        }
        if http.path() == WEBHOOK_PATH {
            return Box::pin(stripe::answer(&self.node, http, &mut body)).await;
        }
        let (operation, request) = request::read(http, &mut body, &self.node.public_url).await?;
        if operation.takes_bytes {
            let bytes = (body::declared_bytes(http), body.map_err(body::unreadable));
            let call =
                |upload| operations::call(&self.node, operation, Request { upload, ..request });
            return Ok(Box::pin(operations::with_bytes(bytes, call)).await);
        }
        Ok(operations::call(&self.node, operation, request).await)
    }
}

fn without_final_slash(mut request: ServiceRequest) -> ServiceRequest {
    if let Some(path) = request.path().strip_suffix('/').filter(|path| !path.is_empty()) {
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        if let Ok(uri) = format!("{path}{query}").parse() {
            request.head_mut().uri = uri;
        }
    }
    request
}

async fn handle(
    server: web::Data<Http>,
    http: HttpRequest,
    body: web::Payload,
) -> actix_web::Result<HttpResponse> {
    let (held, body) = match http.headers().contains_key(header::TRANSFER_ENCODING) {
        true => unread_body::Held::new(&http, body).map(|(held, body)| (Some(held), body))?,
        false => (None, body),
    };
    let response = connection::fit_to_version(&http, respond(&server, &http, body).await);
    Ok(held.into_iter().fold(response, |response, held| held.until_sent(response)))
}

/// A future is as large as its largest branch and is copied several times, so rare branches are boxed.
async fn respond(server: &Http, http: &HttpRequest, body: web::Payload) -> HttpResponse {
    let _in_flight = server.in_flight.token();
    let page = pages::Route::of(http);
    let is_an_accounts = account::takes(http);
    if (page.is_some() || is_an_accounts || console::takes(http))
        && server.require_open_to(http).is_ok()
    {
        let mut response = match page {
            Some(page) => Box::pin(page.answer(&server.node, http, body)).await,
            None if is_an_accounts => Box::pin(account::answer(&server.node, http, body)).await,
            None => Box::pin(console::answer(&server.node, http, body)).await,
        };
        if !connection::keep_open(http, &server.node.share_of_the_keyless()) {
            connection::close_after(&mut response);
        }
        return response;
    }
    if let Some(leave) = agents::preflight(http).filter(|_| server.require_open_to(http).is_ok()) {
        return leave;
    }
    let (node, answer) = (&server.node, server.answer(http, body).await);
    let mut answer = answer.unwrap_or_else(|refusal| node.refuse(&refusal));
    if answer.status == 503 && is_an_event_source(node, http) {
        answer = node.answer(200, stream_that_ends_at_once());
    }
    if let Some(page) = pages::for_a_refusal(node, http, &answer) {
        return page;
    }
    let then_close = node.draining.is_cancelled() || !connection::keep_open(http, &answer.share);
    let mut response = response::write(answer, http.method() == "HEAD", then_close);
    if response.status() == 405
        && let Some(methods) = allowed_at(http.path())
    {
        response.headers_mut().insert(header::ALLOW, methods);
    }
    agents::add_headers(node, http, response.headers_mut());
    response
}

/// Whether it follows a stream, and by its standard would give up for good at a 503.
fn is_an_event_source(node: &Node, http: &HttpRequest) -> bool {
    let accept = request::text_of(http, "Accept").ok().flatten().unwrap_or_default();
    (accept.contains("text/event-stream") || node.draining.is_cancelled())
        && request::route(http).is_ok_and(|(operation, _)| operation.is_stream)
}

/// An `EventSource` connects again a second after this.
fn stream_that_ends_at_once() -> Body {
    let text = ": unavailable\nretry: 1000\n\n".into();
    Body::Document { content_type: "text/event-stream", text }
}

fn allowed_at(path: &str) -> Option<HeaderValue> {
    let mut methods =
        if [mcp::http::PATH, WEBHOOK_PATH].contains(&path) || oauth::POSTS.contains(&path) {
            vec!["POST"]
        } else {
            request::methods_at(path)
        };
    methods.extend(methods.contains(&"GET").then_some("HEAD"));
    methods.join(", ").try_into().ok()
}
