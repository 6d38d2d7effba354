//! One request for a page of the console or of a buyer's account, and what the frame around every page needs.

use actix_web::HttpResponse;
use askama::Template;
use indexmap::IndexMap;
use jobledger_schema::{Account, BuyerId, Mode, Timestamp};
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::{
    ROOT,
    text::{Count, Moment},
    typed::PINNED_SEQ,
    zones,
};
use crate::{
    handlers::caller::CallerView,
    metrics::Failing,
    operations::{
        AnyOperation, Site,
        credentials::Caller,
        input::{Paging, Whole},
    },
    rules::Code,
    surfaces::{
        http::request,
        pages::{
            visit::{self, Outcome, Problem, Result, Visit},
            words::label,
        },
    },
};

pub const ROWS_PER_PAGE: i64 = 50;
const CURSOR: &str = "starting_after";
/// The fields that a page's links do not carry on.
const PASSING: [&str; 6] = [CURSOR, PINNED_SEQ, zones::PICKED, "done", "format", "wait_after"];

/// Each section's name, then its path and those of its tabs.
const SECTIONS: &[(&str, &[&str])] = &[
    ("Overview", &[""]),
    ("Jobs", &["jobs"]),
    ("Buyers", &["buyers", "keys"]),
    ("Payments", &["payments"]),
    ("Feed", &["feed"]),
    ("Reports", &["reports"]),
    ("Balances", &["balances"]),
    ("Statement", &["statement"]),
    ("Watches", &["watches"]),
    ("Tasks", &["tasks", "clocks"]),
];

const ACCOUNT_SECTIONS: &[(&str, &[&str])] = &[
    ("Overview", &[""]),
    ("Jobs", &["jobs"]),
    ("Statement", &["statement"]),
    ("Payments", &["payments"]),
    ("Keys", &["keys"]),
    ("Watches", &["watches"]),
];

/// A buyer who is signed in to their account.
pub struct Customer {
    pub id: BuyerId,
    pub name: Option<String>,
    pub email: Option<String>,
}

pub struct Frame {
    pub site: Site,
    /// The path of the console, or of the account.
    pub root: &'static str,
    /// The same, as a link.
    pub home: String,
    /// In the console.
    pub visitor: Option<CallerView>,
    /// In the account.
    pub customer: Option<Customer>,
    mode: Option<Mode>,
    /// By the ledger's clock.
    pub now: Timestamp,
    /// What a post just did.
    pub news: Option<&'static str>,
    path: String,
    section: String,
    /// Without the fields that were left blank.
    query: IndexMap<String, String>,
}

impl Frame {
    /// Each section's name, its path, and whether this page is in it.
    pub fn sections(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        let all = if self.is_for_the_seller() { SECTIONS } else { ACCOUNT_SECTIONS };
        all.iter().map(|(name, paths)| (*name, paths[0], paths.contains(&&*self.section)))
    }

    pub fn is_for_the_seller(&self) -> bool {
        self.root == ROOT
    }

    /// `path`, if it is under this frame's root.
    pub fn page_or_home<'p>(&self, path: &'p str) -> &'p str {
        let is_a_page = path.starts_with(self.root) && path.bytes().all(|it| it.is_ascii_graphic());
        if is_a_page { path } else { self.root }
    }

    pub fn buyer(&self) -> Option<BuyerId> {
        self.customer.as_ref().map(|it| it.id)
    }

    pub fn may(&self, operation: &AnyOperation) -> bool {
        self.visitor.as_ref().is_some_and(|it| it.operations.contains(&operation.name))
            || (self.customer.is_some() && operation.takes(Caller::Customer))
    }

    pub fn who(&self) -> Option<String> {
        match &self.customer {
            Some(it) => Some(it.email.clone().or_else(|| it.name.clone()).unwrap_or_default()),
            None => self.visitor.as_ref().map(|it| label(it.kind.as_str())),
        }
    }

    pub fn alarms(&self) -> impl Iterator<Item = String> {
        self.visitor.iter().flat_map(|it| &it.failing).map(|Failing { task, failures, since }| {
            let (failures, since) = (failures.grouped(), since.second());
            format!(
                "The background task “{task}” has failed {failures} times in a row, since {since}."
            )
        })
    }

    pub fn is_test_mode(&self) -> bool {
        self.who().is_some() && self.mode == Some(Mode::Test)
    }

    pub fn asked(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        visit::parsed(name, self.asked(name))
    }

    /// The page of a list that the visitor is at.
    pub fn paging<I: DeserializeOwned>(&self) -> Result<Paging<I>> {
        Ok(Paging { limit: Some(Whole(ROWS_PER_PAGE)), starting_after: self.parsed(CURSOR)? })
    }

    /// What a field of this page's form holds.
    pub fn typed(&self, name: &str) -> &str {
        self.asked(name).unwrap_or_default()
    }

    /// A link to this page from its start, with one field changed. A blank removes it.
    pub fn with(&self, name: &str, value: impl ToString) -> String {
        self.with_all(&[(name, &value.to_string())])
    }

    /// A link to another page of this list, or with a blank to its first, read at `seq` if given.
    pub fn turning_to(&self, cursor: impl ToString, seq: &str) -> String {
        self.with_all(&[(CURSOR, &cursor.to_string()), (PINNED_SEQ, seq)])
    }

    pub fn zone_name(&self) -> String {
        zones::shown().name().into()
    }

    /// A link to choosing a time zone, which comes back to this page.
    pub fn changing_zone(&self) -> String {
        let here = format!("{}{}", self.path, self.with("tz", ""));
        let next = form_urlencoded::byte_serialize(here.trim_end_matches('?').as_bytes());
        format!("{}/zone?next={}", self.home, String::from_iter(next))
    }

    /// A link to an account's statement, over this page's period and in its zone.
    pub fn statement_of(&self, account: &Account) -> String {
        let as_of = self.asked("as_of").or(self.asked(PINNED_SEQ));
        let kept = ["from", "to", "tz"].map(|name| (name, self.asked(name)));
        let kept = kept.into_iter().chain([("as_of", as_of)]).filter_map(|it| Some((it.0, it.1?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish();
        let joint = if query.is_empty() { "" } else { "&" };
        format!("{}/statement?account={account}{joint}{query}", self.home)
    }

    pub fn with_all(&self, fields: &[(&str, &str)]) -> String {
        let stays = |name: &str| !PASSING.contains(&name) && fields.iter().all(|it| it.0 != name);
        let kept = self.query.iter().filter(|(name, _)| stays(name));
        let changed = fields.iter().filter(|(_, value)| !value.is_empty());
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("?{}", query.extend_pairs(kept).extend_pairs(changed).finish())
    }
}

pub struct Console<'a> {
    pub visit: Visit<'a>,
    pub frame: Frame,
}

#[derive(Template)]
#[template(path = "console/problem.html")]
struct ProblemPage<'a> {
    frame: &'a Frame,
    problem: Problem,
}

impl<'a> Console<'a> {
    pub fn new(visit: Visit<'a>, root: &'static str, section: Option<&str>) -> Self {
        let query = request::query(visit.http).filter(|(_, value)| !value.trim().is_empty());
        let query = query.map(|(name, value)| (name.into(), value.trim().into())).collect();
        let (site, section) = (visit.node.site(), section.unwrap_or_default().into());
        let home = format!("{}{root}", site.base);
        let (now, visitor, customer) = (visit.node.log.clock.now(), None, None);
        let mode = visit.node.log.catalog.get().identity.as_ref().map(|it| it.mode);
        let (news, path) = (None, visit.http.path().into());
        let frame =
            Frame { site, root, home, visitor, customer, mode, now, news, path, section, query };
        Self { visit, frame }
    }

    pub fn show(&self, page: &impl Template) -> Outcome {
        self.visit.show(200, page)
    }

    pub fn explain(&self, problem: Problem) -> HttpResponse {
        self.visit
            .show(problem.status, &ProblemPage { frame: &self.frame, problem })
            .unwrap_or_else(|_| HttpResponse::InternalServerError().finish())
    }
}
