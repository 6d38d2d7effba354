//! OAuth, by which a person connects an agent: reading the client's request, and consenting to it.

pub mod clients;
pub mod tokens;

use jobledger_projections::Contradiction;
use jobledger_schema::{Dollars, Id, KeyId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use self::{
    clients::{Client, ID_BYTES_MAX, document_url},
    tokens::{AuthorizationCode, ClientDigest},
};
use super::PERSONS_OWN;
use crate::{
    client::is_loopback,
    operations::{
        Call, Context, Node,
        credentials::Caller,
        input::{Label, Text},
        operations,
    },
    rules::{
        Code, Error, Result,
        grants::{CODE_LASTS, Consent},
        keys,
    },
    secrets::short_digest,
};

operations! {
    GET = get(Authorization) -> RequestView, "consent.get", Get "/account/consent"
        .reads("Reads an OAuth authorization request: which agent asks, and where the answer goes.")
        .by(&[Caller::Customer])
        .no_tool(PERSONS_OWN);
    GIVE = give(GiveInput) -> ConsentView, "consent.give", Post "/account/consent"
        .acts("Agrees to an OAuth authorization request, with a cap on what its agent may spend.")
        .refuses(&[Code::QuotaReached])
        .by(&[Caller::Customer])
        .no_tool(PERSONS_OWN);
}

/// A client's request, in OAuth's own words.
#[derive(Deserialize, JsonSchema)]
pub struct Authorization {
    client_id: Text<ID_BYTES_MAX>,
    redirect_uri: Option<Text<2000>>,
    /// `code`.
    response_type: Option<String>,
    code_challenge: Option<String>,
    /// `S256`.
    code_challenge_method: Option<String>,
    /// The URL of this server's `/mcp`.
    resource: Option<String>,
    /// Handed back as it is.
    state: Option<String>,
}

/// Refuses a resource that is not this server. Its query, such as a toolset, makes no other one.
pub fn require_own_resource(node: &Node, resource: Option<&str>) -> Result {
    let plain = |text: &str| {
        let mut url = Url::parse(text).ok().filter(|url| url.fragment().is_none())?;
        url.set_query(None);
        Some(url.as_str().trim_end_matches('/').to_owned())
    };
    let own = [plain(&node.resource()), plain(&node.public_url)];
    match resource.is_none_or(|it| own.contains(&plain(it))) {
        true => Ok(()),
        false => Err(Error::invalid("resource", format!("resource must be {}.", node.resource()))),
    }
}

impl Authorization {
    async fn client(&self, call: &Context) -> Result<(Client, Url)> {
        let client = Client::find(call, &self.client_id).await?;
        let url = client.returns_to(self.redirect_uri.as_deref())?;
        Ok((client, url))
    }

    /// Its PKCE challenge, if it is a request that can be granted.
    fn challenge(&self, node: &Node) -> Result<&str> {
        if self.response_type.as_deref() != Some("code") {
            return Err(Error::invalid("response_type", "response_type must be code."));
        }
        require_own_resource(node, self.resource.as_deref())?;
        let is_base64 = |it: u8| it.is_ascii_alphanumeric() || b"-_".contains(&it);
        let is_a_hash = |it: &&str| it.len() == 43 && it.bytes().all(is_base64);
        let is_s256 = self.code_challenge_method.as_deref() == Some("S256");
        let reason = "PKCE is needed: a code_challenge of 43 characters, whose method is S256.";
        let challenge = self.code_challenge.as_deref().filter(|it| is_s256 && is_a_hash(it));
        challenge.ok_or_else(|| Error::invalid("code_challenge", reason))
    }

    /// Where the browser takes an answer.
    fn answer(&self, node: &Node, mut url: Url, answer: &[(&str, &str)]) -> String {
        let state = self.state.as_deref().map(|state| ("state", state));
        let mut query = url.query_pairs_mut();
        query.extend_pairs(answer).extend_pairs(state).append_pair("iss", &node.public_url);
        query.finish().as_str().into()
    }
}

#[derive(Serialize, JsonSchema)]
pub struct RequestView {
    #[schemars(extend("const" = "consent_request"))]
    object: &'static str,
    /// What the client calls itself, which nobody has checked.
    pub client_name: Option<String>,
    /// The host that describes it, if its id is a URL.
    pub described_by: Option<String>,
    /// The host that the answer goes to.
    pub returns_to: String,
    /// Whether that is the person's own device, where any program could be listening.
    pub is_local: bool,
    /// Why it cannot be agreed to, if it cannot.
    pub flaw: Option<String>,
    /// Where to send the browser to turn it down.
    pub refusal_url: String,
}

fn host(url: &Url) -> String {
    url.host_str().unwrap_or_default().into()
}

async fn get(call: Call, request: Authorization) -> Result<RequestView> {
    let (client, url) = request.client(&call).await?;
    let flaw = request.challenge(&call.node).err();
    let error = match flaw.as_ref().and_then(|it| it.refusal()?.param.as_deref()) {
        None => "access_denied",
        Some("response_type") if request.response_type.is_some() => "unsupported_response_type",
        Some("resource") => "invalid_target",
        Some(_) => "invalid_request",
    };
    let reason = flaw.as_ref().map_or("The person did not agree.", Error::reason);
    Ok(RequestView {
        object: "consent_request",
        client_name: client.name,
        described_by: document_url(&request.client_id).as_ref().map(host),
        returns_to: host(&url),
        is_local: is_loopback(&url),
        flaw: flaw.as_ref().map(|it| it.reason().into()),
        refusal_url: request.answer(
            &call.node,
            url,
            &[("error", error), ("error_description", reason)],
        ),
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct GiveInput {
    request: Authorization,
    /// The most that the agent's jobs may hold and be charged, net of refunds.
    cap_usd: Dollars,
    /// Calls of one session with the same `once` make one key at most.
    once: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
pub struct ConsentView {
    #[schemars(extend("const" = "consent"))]
    object: &'static str,
    /// The key that the agent gets once it redeems its code.
    key: KeyId,
    /// Where to send the browser. It holds the code.
    pub url: String,
}

async fn give(call: Call, GiveInput { request, cap_usd, once }: GiveInput) -> Result<ConsentView> {
    let session = call.principal.as_ref().and_then(|it| it.key.clone());
    let session = Contradiction::require(session, "session")?;
    let challenge = request.challenge(&call.node)?.into();
    let (client, url) = request.client(&call).await?;
    let buyer = Contradiction::require(session.buyer, "buyer")?;
    call.log().writer.decide(call.origin(), keys::check_room_for_personal(buyer)).await?;
    let key = once.map_or_else(KeyId::random, |once| {
        let drawn = short_digest(&format!("{} {}", session.id, &*once));
        KeyId::new(session.created, &std::array::from_fn(|index| drawn[index]))
    });
    let consent = Consent {
        key,
        buyer,
        name: format!("{} ({:.180})", client.name.as_deref().unwrap_or("An agent"), host(&url)),
        cap: cap_usd.0,
        derivation: call.log().secrets.new_derivation(),
    };
    let (client, redirect_uri) = (ClientDigest::of(&request.client_id), url.to_string());
    let code = AuthorizationCode { consent, session: session.id, client, redirect_uri, challenge };
    let code = call.node.seal(&code, call.now() + CODE_LASTS)?;
    let url = request.answer(&call.node, url, &[("code", &code)]);
    Ok(ConsentView { object: "consent", key, url })
}
