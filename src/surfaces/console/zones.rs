//! The time zone that the console and the account write times in, which the browser remembers.
//!
//! It is kept beside the request's task rather than handed to each template, so that no page can
//! leave a time in another zone.

use std::sync::LazyLock;

use actix_web::{HttpResponse, http::header::SET_COOKIE};
use askama::Template;
use jobledger_schema::Timestamp;

use super::frame::{Console, Frame};
use crate::{
    handlers::books::Zone,
    surfaces::{http::session, pages::visit::Outcome},
};

const COOKIE: &str = "jobledger_zone";
/// The field that a form sends beside its list of zones, and that no link carries on.
pub const PICKED: &str = "keep_tz";
/// The longest that a browser keeps a cookie.
const REMEMBERED_DAYS: u64 = 400;
/// The database's other names are old ones for the same zones, or bare offsets.
#[rustfmt::skip]
const REGIONS: [&str; 10] = [
    "Africa", "America", "Antarctica", "Arctic", "Asia", "Atlantic", "Australia", "Europe", "Indian",
    "Pacific",
];

tokio::task_local! {
    static SHOWN: Zone;
}

/// UTC, on any other page.
pub fn shown() -> Zone {
    SHOWN.try_with(Zone::clone).unwrap_or_default()
}

pub async fn showing<T>(zone: Zone, page: impl Future<Output = T>) -> T {
    SHOWN.scope(zone, page).await
}

/// The zone in the page's address, or else the remembered one.
pub fn wanted(console: &Console<'_>) -> Zone {
    let names = console.frame.asked("tz").into_iter();
    let mut names = names.chain(session::cookies(console.visit.http, COOKIE));
    names.find_map(|name| name.parse().ok()).unwrap_or_default()
}

/// The zone that was picked from a form's list. One that a link only carries on is no choice.
pub fn chosen(frame: &Frame) -> Option<&str> {
    frame.asked(PICKED).and(frame.asked("tz"))
}

/// Has the browser keep a zone that was chosen in the console. A link from elsewhere chooses none.
pub fn remember(console: &Console<'_>, chosen: Option<&str>, response: &mut HttpResponse) {
    let site = console.visit.http.headers().get("sec-fetch-site");
    let chosen = chosen.filter(|_| site.is_none_or(|it| it == "same-origin"));
    let Some(zone) = chosen.and_then(|name| name.parse::<Zone>().ok()) else { return };
    let (url, place) = (&console.visit.node.public_url, (COOKIE, &*console.frame.home));
    let seconds = REMEMBERED_DAYS * Timestamp::DAY.as_secs();
    if let Ok(cookie) = session::named_cookie(url, place, zone.name(), seconds).try_into() {
        response.headers_mut().append(SET_COOKIE, cookie);
    }
}

/// A zone's name, and that of its place.
type Choice = (String, String);

/// Each region, with its zones.
pub fn listed() -> &'static [(&'static str, Vec<Choice>)] {
    static LISTED: LazyLock<[(&str, Vec<Choice>); REGIONS.len()]> = LazyLock::new(|| {
        let mut names = Vec::from_iter(jiff::tz::db().available().map(|it| it.to_string()));
        names.sort();
        REGIONS.map(|region| {
            let choice = |name: &String| {
                let place = name.strip_prefix(region)?.strip_prefix('/')?;
                Some((name.clone(), Vec::from_iter(place.rsplit('/')).join(", ").replace('_', " ")))
            };
            let mut choices = Vec::from_iter(names.iter().filter_map(choice));
            choices.sort_by(|one, other| one.1.cmp(&other.1));
            (region, choices)
        })
    });
    &*LISTED
}

/// Whether the list lacks it, as it does `Etc/GMT+3`.
pub fn is_unlisted(name: &str) -> bool {
    name != "UTC" && !listed().iter().flat_map(|it| &it.1).any(|it| it.0 == name)
}

#[derive(Template)]
#[template(path = "console/zone.html")]
struct ZonePage<'a> {
    frame: &'a Frame,
}

pub fn page(console: &Console<'_>) -> Outcome {
    let frame = &console.frame;
    match frame.asked("tz") {
        Some(_) => {
            frame.zone().map(|_| console.visit.go_to(frame.page_or_home(frame.typed("next"))))
        }
        None => console.show(&ZonePage { frame }),
    }
}
