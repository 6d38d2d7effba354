//! The page where a person lets an agent buy for them, and says how much it may spend.
//!
//! Anyone can register any address, so only a button sends the browser there: never a bad request.

use askama::Template;
use jobledger_schema::Dollars;
use serde_json::{Value, json};

use super::request::Parameters;
use crate::{
    handlers::{
        money,
        oauth::{self, RequestView, require_own_resource},
        sessions::OwnSession,
    },
    operations::Site,
    rules::Code,
    surfaces::{
        account::sign_in::{Admission, admit},
        pages::{
            form::Form,
            visit::{Outcome, Problem, Result, Visit},
        },
    },
};

const PASSED_ON: [&str; 6] = [
    "client_id",
    "redirect_uri",
    "response_type",
    "code_challenge",
    "code_challenge_method",
    "state",
];

#[derive(Template)]
#[template(path = "oauth/consent.html")]
struct Page {
    site: Site,
    own: Box<OwnSession>,
    request: RequestView,
    balance: Dollars,
    form: Form,
}

#[derive(Template)]
#[template(path = "oauth/unusable.html")]
struct Unusable<'a> {
    site: Site,
    reason: &'a str,
    /// If the request names an address of its client's.
    request: Option<&'a RequestView>,
}

pub async fn page(visit: &mut Visit<'_>) -> Outcome {
    let own = match admit(visit).await? {
        Admission::SignedIn(own) => own,
        Admission::Asked(form) => return Ok(form),
    };
    let (site, mut form) = (visit.node.site(), visit.form().await?);
    let read = async {
        let asked = asked(visit)?;
        Result::Ok((visit.submit(&oauth::GET, asked.clone()).await?, asked))
    };
    let (request, asked) = match read.await {
        Err(Problem { code: Code::InputInvalid, reason, .. }) => {
            return visit.show(400, &Unusable { site, reason: &reason, request: None });
        }
        read => read?,
    };
    if let Some(reason) = &request.flaw {
        return visit.show(400, &Unusable { site, reason, request: Some(&request) });
    }
    if form.value("do") == "refuse" {
        return Ok(visit.leave_for(&request.refusal_url));
    } else if visit.is_post() {
        let arguments = form.arguments(json!({ "request": asked }), &["cap_usd", "once"]);
        if let Some(consent) = form.note(visit.submit(&oauth::GIVE, arguments).await) {
            return Ok(visit.leave_for(&consent.url));
        }
    }
    let balance = visit.submit(&money::BALANCE, json!({})).await?.balance_usd;
    visit.show_leading_away(form.status(), &Page { site, own, request, balance, form })
}

/// The request in the page's address. Of several resources, one that is not ours decides.
fn asked(visit: &Visit) -> Result<Value> {
    let query = Parameters::parse(visit.http.query_string().as_bytes())?;
    let foreign = query.resources().find(|it| require_own_resource(visit.node, Some(it)).is_err());
    let named = PASSED_ON.map(|name| (name, query.get(name))).into_iter();
    Ok(named.chain([("resource", foreign)]).filter_map(|(name, it)| Some((name, it?))).collect())
}
