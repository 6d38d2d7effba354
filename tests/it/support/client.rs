//! A JSON HTTP client that holds one credential.

use std::sync::LazyLock;

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, header::HeaderMap, redirect::Policy};
use serde_json::Value;

use super::{PATIENCE, assert_has, items};

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// The node's address, such as `http://127.0.0.1:4000`.
    pub url: String,
    pub key: Option<String>,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    /// Null if the body is not JSON.
    pub json: Value,
}

/// With no roots, because loading the system's is slow and every node speaks plain HTTP.
fn http(redirects: Policy) -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.timeout(PATIENCE).redirect(redirects).build().unwrap()
}

impl Client {
    /// A client with no credential.
    pub fn new(url: &str) -> Self {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
        static CRYPTO: LazyLock<bool> =
            LazyLock::new(|| rustls::crypto::ring::default_provider().install_default().is_ok());
        LazyLock::force(&CRYPTO);
        Self { http: http(Policy::default()), url: url.to_owned(), key: None, headers: Vec::new() }
    }

    /// One that follows no redirect.
    pub fn staying(&self) -> Self {
        Self { http: http(Policy::none()), ..self.clone() }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self.clone() }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn idempotent(&self, key: &str) -> Self {
        self.with_header("idempotency-key", key)
    }

    /// The same credential, at another node.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.to_owned(), ..self.clone() }
    }

    /// A request with this client's headers, for what the methods below do not cover.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        let request = self.key.iter().fold(request, RequestBuilder::bearer_auth);
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await.unwrap()
    }

    pub async fn delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path)).await.unwrap()
    }

    pub async fn put(&self, path: &str, body: impl Into<reqwest::Body>) -> Answer {
        Answer::to(self.request(Method::PUT, path).body(body)).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.try_post(path, body).await.unwrap()
    }

    /// For a node that may be gone.
    pub async fn try_post(&self, path: &str, body: Value) -> reqwest::Result<Answer> {
        Answer::to(
            self.request(Method::POST, path)
                .header("content-type", "application/json")
                .body(body.to_string()),
        )
        .await
    }

    /// Sends `body` as it is, with no content type.
    pub async fn post_raw(&self, path: &str, body: impl Into<reqwest::Body>) -> Answer {
        Answer::to(self.request(Method::POST, path).body(body)).await.unwrap()
    }

    /// Every event that this caller may see, oldest first.
    pub async fn events(&self) -> Vec<Value> {
        let (mut events, mut after) = (Vec::new(), Value::from(0));
        loop {
            let page = self.get(&format!("/events?after={after}&limit=100")).await.expect(200);
            events.extend_from_slice(items(&page));
            if page["has_more"] == false {
                return events;
            }
            after = page["next_seq"].clone();
        }
    }
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let bytes = response.bytes().await?;
        Ok(Self {
            status,
            headers,
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
            bytes,
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.bytes).unwrap()
    }

    /// Asserts the status, and gives the body.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        self.json.clone()
    }

    /// Asserts a refusal with this status and code, in the shape that all refusals share, and gives the body.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> Value {
        let body = self.expect(status);
        let category = match status {
            401 => "authentication",
            403 => "blocked",
            409 => "conflict",
            429 | 500.. => "unavailable",
            _ => "invalid_request",
        };
        assert_has(
            &body,
            serde_json::json!({"type": "BLOCKED", "category": category, "code": code}),
        );
        for field in ["reason", "param", "next", "docs", "request_id"] {
            assert!(body.get(field).is_some(), "no {field} in {body}");
        }
        body
    }
}
