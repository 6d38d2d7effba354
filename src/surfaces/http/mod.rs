//! HTTP: one service that finds a request's row in the registry, so there is no route to forget.

pub(crate) mod request;
pub(super) mod response;
pub mod session;
mod unread_body;

use std::{net::TcpListener, sync::Arc, time::Duration};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, dev::Server, http::header, web};
use futures_util::TryStreamExt;
use tokio_util::task::TaskTracker;

use super::{console, mcp, pages};
use crate::{
    operations::{self, Node, Response},
    rules::{Refusal, Result},
};

/// Longer than a load balancer's usual minute, so that it is the one to close an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const HEADERS_TIME_MAX: Duration = Duration::from_secs(15);
/// How long a caller may leave an answer or a stream unread, once the network's buffers are full.
#[cfg(target_os = "linux")]
const UNREAD_TIME_MAX: Duration = Duration::from_secs(60);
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
        // actix-web has no time limit on writing. Each connection inherits this one.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&listener).set_tcp_user_timeout(Some(UNREAD_TIME_MAX))?;
        let http = web::Data::new(self);
        let app = move || App::new().app_data(http.clone()).default_service(web::to(handle));
        let server = HttpServer::new(app)
            .workers(workers)
            .max_connections(CONNECTIONS_MAX.div_ceil(workers))
            .keep_alive(KEEP_ALIVE)
            .client_request_timeout(HEADERS_TIME_MAX)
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
            return Err(Refusal::unavailable("This node is shutting down. Send the call again."));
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
        let (row, request) = request::read(http, &mut body, &self.node.public_url).await?;
        if row.takes_bytes {
            let bytes = (request::declared_bytes(http), body.map_err(request::unreadable));
            return Ok(Box::pin(operations::call_with_bytes(&self.node, row, request, bytes)).await);
        }
        Ok(operations::call(&self.node, row, request).await)
    }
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
    let response = respond(&server, &http, body).await;
    Ok(held.into_iter().fold(response, |response, held| held.until_sent(response)))
}

/// A future is as large as its largest branch and is copied several times, so rare branches are boxed.
async fn respond(server: &Http, http: &HttpRequest, body: web::Payload) -> HttpResponse {
    let _in_flight = server.in_flight.token();
    if let Some(page) = pages::Route::of(http).filter(|_| server.require_open_to(http).is_ok()) {
        return Box::pin(page.answer(&server.node, http, body)).await;
    }
    if console::takes(http) && server.require_open_to(http).is_ok() {
        // Boxed, so that every other call's future stays small.
        return Box::pin(console::answer(&server.node, http, body)).await;
    }
    let response = server.answer(http, body).await;
    let response = response.unwrap_or_else(|refusal| server.node.refuse(&refusal));
    if let Some(page) = pages::for_a_refusal(&server.node, http, &response) {
        return page;
    }
    response::write(response, http.method() == "HEAD", server.node.draining.is_cancelled())
}
