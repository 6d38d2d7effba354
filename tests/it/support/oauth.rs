//! An OAuth client, with no library. tests/suites/oauth has the official ones.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::{Answer, Client, text, with};

pub const CALLBACK: &str = "https://agent.example/callback";
/// The example of RFC 7636.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

#[derive(Clone)]
pub struct Connector {
    /// With no key.
    pub http: Client,
    /// What it was answered when it registered.
    pub registration: Value,
}

/// An object of texts, as a form or a query.
pub fn encoded(fields: &Value) -> String {
    let pairs = fields.as_object().unwrap().iter().map(|(name, value)| (name, text(value)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn query_of(url: &str) -> BTreeMap<String, String> {
    Url::parse(url).unwrap().query_pairs().into_owned().collect()
}

impl Connector {
    pub async fn register(http: &Client, changes: Value) -> Self {
        let metadata = json!({"client_name": "Example Agent", "redirect_uris": [CALLBACK]});
        let registration = http.post("/oauth/register", with(metadata, changes)).await.expect(201);
        Self { http: http.clone(), registration }
    }

    pub fn at(&self, url: &str) -> Self {
        Self { http: self.http.at(url), ..self.clone() }
    }

    /// Its authorization request.
    pub fn request(&self, changes: Value) -> Value {
        let request = json!({
            "client_id": self.registration["client_id"], "redirect_uri": CALLBACK,
            "response_type": "code", "code_challenge": CHALLENGE, "code_challenge_method": "S256",
        });
        with(request, changes)
    }

    /// The code for what `person`, who is signed in, agrees to.
    pub async fn code(&self, person: &Client, cap_usd: u32) -> String {
        let consent = json!({"request": self.request(json!({})), "cap_usd": cap_usd});
        let consent = person.post("/account/consent", consent).await.expect(200);
        query_of(text(&consent["url"])).remove("code").unwrap()
    }

    /// Posts a form with its id.
    pub async fn send(&self, path: &str, fields: Value) -> Answer {
        let fields = with(json!({"client_id": self.registration["client_id"]}), fields);
        self.http.post_raw(path, encoded(&fields)).await
    }

    pub async fn redeem(&self, code: &str, changes: Value) -> Answer {
        let fields = json!({
            "grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER,
            "redirect_uri": CALLBACK,
        });
        self.send("/oauth/token", with(fields, changes)).await
    }

    /// Goes through the whole flow, and gives the tokens.
    pub async fn connect(&self, person: &Client, cap_usd: u32) -> Value {
        self.redeem(&self.code(person, cap_usd).await, json!({})).await.expect(200)
    }

    pub async fn refresh(&self, tokens: &Value) -> Answer {
        let fields =
            json!({"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]});
        self.send("/oauth/token", fields).await
    }

    pub fn with(&self, tokens: &Value) -> Client {
        self.http.with_key(text(&tokens["access_token"]))
    }
}
