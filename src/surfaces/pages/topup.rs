//! The page where a buyer pays.

use askama::Template;
use jobledger_schema::Dollars;
use serde_json::json;

use super::{
    form::Form,
    visit::{Outcome, Visit, id_in},
    words,
};
use crate::{
    handlers::{
        caps::ByKey,
        topups::{self, TopupPage},
    },
    operations::Site,
    rules::topups::AMOUNTS,
};

#[derive(Template)]
#[template(path = "topup.html")]
struct Page {
    site: Site,
    due: TopupPage,
    form: Form,
    token: String,
    /// Whether the browser says that it has paid, which proves nothing.
    is_back: bool,
}

impl Page {
    fn is_covered(&self) -> bool {
        self.due.order_usd.is_some() && self.due.needed_usd.0.is_zero()
    }
}

pub async fn page(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let token = visit.by_link();
    let (site, key, mut form) = (visit.node.site(), id_in(id)?, visit.form().await?);
    if visit.is_post() {
        let arguments = form.arguments(json!({ "key": key }), &["amount_usd"]);
        if form.value("do") == "pretend" {
            let paid = visit.submit_once(&topups::PRETEND, arguments, &form).await;
            if form.note(paid).is_some() {
                return Ok(visit.go_to(&format!("/p/{key}?t={token}&paid=1")));
            }
        } else if let Some(checkout) = form.note(visit.submit(&topups::CHECKOUT, arguments).await) {
            return Ok(visit.leave_for(&checkout.url));
        }
    }
    let due = visit.call(&topups::GET, ByKey { key }).await?;
    if !visit.is_post() && !due.needed_usd.0.is_zero() {
        let amount = due.needed_usd.0.clamp(*AMOUNTS.start(), *AMOUNTS.end());
        form.set("amount_usd", &json!(Dollars(amount)).to_string());
    }
    let is_back = visit.query("paid").is_some() && !visit.is_post();
    visit.show_leading_away(form.status(), &Page { site, due, form, token, is_back })
}
