//! OAuth 2.1 as MCP asks for it: the endpoints that a client calls, and the page where a person consents.

pub mod consent;
pub mod metadata;
mod request;

use actix_web::{HttpRequest, web};
use serde_json::{Value, json};

use self::request::Parameters;
use super::http::request::bytes_of;
use crate::{
    handlers::oauth::{
        clients::{Metadata, Registration},
        require_own_resource,
        tokens::{self, Trade},
    },
    operations::{Body, Credential, Node, Response},
    rules::{Code, Error, Flaw, Result, grants::ACCESS_LASTS},
};

pub const AUTHORIZE: &str = "/oauth/authorize";
const REGISTER: &str = "/oauth/register";
const TOKEN: &str = "/oauth/token";
const REVOKE: &str = "/oauth/revoke";
const DOCUMENTS: &str = "/.well-known/";
pub const POSTS: [&str; 3] = [REGISTER, TOKEN, REVOKE];
/// The only one. Whatever a client asks for, it gets this, and the cap is what limits it.
const SCOPE: &str = "buy";

pub fn takes(path: &str) -> bool {
    path.starts_with(DOCUMENTS) || POSTS.contains(&path)
}

pub async fn answer(node: &Node, http: &HttpRequest, body: &mut web::Payload) -> Result<Response> {
    let Some(path) = POSTS.into_iter().find(|it| *it == http.path()) else {
        let _place = node.place_at(DOCUMENTS, &Credential::Absent).await?;
        let is_read = matches!(http.method().as_str(), "GET" | "HEAD");
        let missing = || format!("There is no route {} {:.200}.", http.method(), http.path());
        let document = metadata::at(node, http.path()).filter(|_| is_read);
        let document = document.ok_or_else(|| Error::refused(Code::NotFound, missing()))?;
        return Ok(node.answer(200, Body::Json(document.to_string())));
    };
    if http.method() != "POST" {
        let reason = format!("{path} takes POST.");
        return Err(Error::refused(Code::NotFound, reason).flaw(Flaw::WrongMethod));
    }
    let posted = async {
        let body = bytes_of(http, body).await?;
        match path {
            REGISTER => Ok((201, register(node, &body).await?)),
            TOKEN => Ok((200, token(node, http, &body).await?)),
            _ => Ok((200, revoke(node, http, &body).await?)),
        }
    };
    let (status, json) = posted.await.unwrap_or_else(|refusal| refused(path, &refusal));
    Ok(node.answer(status, Body::Json(json.to_string())))
}

async fn register(node: &Node, body: &[u8]) -> Result<Value> {
    let _place = node.place_at(REGISTER, &Credential::Absent).await?;
    let metadata: Metadata = serde_json::from_slice(body).map_err(|cause| {
        let reason = format!("Send the client's metadata as JSON: {:.200}.", cause.to_string());
        Error::refused(Code::BodyInvalid, reason)
    })?;
    let Registration { id, secret, method, client } = metadata.register()?;
    let mut answer = json!({
        "client_id": id,
        "client_id_issued_at": node.log.clock.now().millis() / 1000,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "scope": SCOPE,
    });
    if let Some(name) = client.name {
        answer["client_name"] = name.into();
    }
    if let Some(secret) = secret {
        (answer["client_secret"], answer["client_secret_expires_at"]) = (secret.into(), 0.into());
    }
    Ok(answer)
}

async fn token(node: &Node, http: &HttpRequest, body: &[u8]) -> Result<Value> {
    let trade = trade(node, http, body);
    // What is genuine counts against its own grant, so that strangers cannot crowd out a refresh.
    let place = match &trade {
        Ok(trade) => node.gate.place_for_grant(trade.key, trade.buyer)?,
        Err(_) => node.place_at(TOKEN, &Credential::Absent).await?,
    };
    let tokens = place.share().turns().taken_by(trade?.make(node)).await?;
    Ok(json!({
        "access_token": tokens.access,
        "token_type": "Bearer",
        "expires_in": ACCESS_LASTS.as_secs(),
        "refresh_token": tokens.refresh,
        "scope": SCOPE,
    }))
}

fn trade(node: &Node, http: &HttpRequest, body: &[u8]) -> Result<Trade> {
    let form = Parameters::parse(body)?;
    let is_a_code = match form.require("grant_type")? {
        "authorization_code" => true,
        "refresh_token" => false,
        _ => {
            let reason = "grant_type must be authorization_code or refresh_token.";
            return Err(Error::invalid("grant_type", reason));
        }
    };
    let client_id = form.client(http)?;
    form.resources().try_for_each(|it| require_own_resource(node, Some(it)))?;
    if is_a_code {
        let proof = (form.require("code")?, form.require("code_verifier")?);
        Trade::of_code(node, &client_id, proof, form.get("redirect_uri"))
    } else {
        Trade::of_refresh_token(node, &client_id, form.require("refresh_token")?)
    }
}

async fn revoke(node: &Node, http: &HttpRequest, body: &[u8]) -> Result<Value> {
    let place = node.place_at(REVOKE, &Credential::Absent).await?;
    let form = Parameters::parse(body)?;
    let (client_id, token) = (form.client(http)?, form.require("token")?);
    place.share().turns().taken_by(tokens::revoke(node, &client_id, token)).await.and(Ok(json!({})))
}

/// A refusal in OAuth's shape. A client drops its tokens at `invalid_grant`, so nothing that passes is one.
fn refused(path: &str, refusal: &Error) -> (u16, Value) {
    let param = refusal.refusal().and_then(|it| it.param.as_deref());
    let (status, error) = match (refusal.code(), param) {
        (Code::RateLimited | Code::QuotaReached, _) => (429, "temporarily_unavailable"),
        (Code::ApiError, _) if refusal.status() == 503 => (503, "temporarily_unavailable"),
        (Code::ApiError, _) => (500, "server_error"),
        (Code::KeyInvalid, _) => (400, "invalid_grant"),
        (_, Some("client_id" | "client_secret")) => (401, "invalid_client"),
        (_, Some("grant_type")) => (400, "unsupported_grant_type"),
        (_, Some("resource")) => (400, "invalid_target"),
        (_, Some("redirect_uris")) => (400, "invalid_redirect_uri"),
        _ if path == REGISTER => (refusal.status(), "invalid_client_metadata"),
        _ => (refusal.status(), "invalid_request"),
    };
    let is_allowed = |it: char| matches!(it, ' '..='~') && !matches!(it, '"' | '\\');
    let description = refusal.reason().replace(|it| !is_allowed(it), "'");
    (status, json!({ "error": error, "error_description": description }))
}
