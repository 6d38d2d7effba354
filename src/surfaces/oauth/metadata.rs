//! The documents by which a client finds its way from `/mcp` to a token.
//!
//! Under a path prefix, the RFCs put them outside it, where only the proxy can route them here. So each
//! also has an address inside the prefix, which current clients reach with no such help.

use serde_json::{Value, json};

use super::{AUTHORIZE, REGISTER, REVOKE, SCOPE, TOKEN};
use crate::{handlers::oauth::clients::AuthMethod, operations::Node, surfaces::mcp};

const RESOURCE: &str = "/.well-known/oauth-protected-resource";
const SERVER: &str = "/.well-known/oauth-authorization-server";
const OPENID: &str = "/.well-known/openid-configuration";
const KEYS: &str = "/.well-known/jwks.json";

/// The `WWW-Authenticate` of a 401 from `/mcp`. RFC 6750 names no error to a caller that sent no token.
pub fn challenge(node: &Node, has_token: bool) -> String {
    let (home, path) = (&node.public_url, mcp::http::PATH);
    let error = if has_token { r#", error="invalid_token""# } else { "" };
    format!(r#"Bearer resource_metadata="{home}{RESOURCE}{path}", scope="{SCOPE}"{error}"#)
}

pub(super) fn at(node: &Node, path: &str) -> Option<Value> {
    let base = node.site().base;
    let after = |start| {
        let rest = path.strip_prefix(start)?;
        [Some(rest), rest.strip_prefix(&base)].into_iter().flatten().min_by_key(|it| it.len())
    };
    match (after(RESOURCE), after(SERVER), path) {
        (Some("" | mcp::http::PATH), ..) => Some(of_the_resource(node)),
        (_, Some(""), _) => Some(of_the_server(node)),
        (.., OPENID) if !base.is_empty() => Some(as_openid_has_it(node)),
        (.., KEYS) if !base.is_empty() => Some(json!({ "keys": [] })),
        _ => None,
    }
}

/// RFC 9728.
fn of_the_resource(node: &Node) -> Value {
    json!({
        "resource": node.resource(),
        "resource_name": node.site().brand,
        "resource_documentation": format!("{}/docs", node.public_url),
        "authorization_servers": [node.public_url],
        "bearer_methods_supported": ["header"],
        "scopes_supported": [SCOPE],
    })
}

/// RFC 8414.
fn of_the_server(node: &Node) -> Value {
    let url = |path| format!("{}{path}", node.public_url);
    json!({
        "issuer": node.public_url,
        "authorization_endpoint": url(AUTHORIZE),
        "token_endpoint": url(TOKEN),
        "registration_endpoint": url(REGISTER),
        "revocation_endpoint": url(REVOKE),
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AuthMethod::ALL,
        "revocation_endpoint_auth_methods_supported": AuthMethod::ALL,
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    })
}

/// No ID token is ever issued, but the official TypeScript client insists on these fields here.
fn as_openid_has_it(node: &Node) -> Value {
    let mut document = of_the_server(node);
    document["jwks_uri"] = format!("{}{KEYS}", node.public_url).into();
    document["subject_types_supported"] = json!(["public"]);
    document["id_token_signing_alg_values_supported"] = json!([]);
    document
}
