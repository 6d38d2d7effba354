//! Watches, for the seller in the console and for a buyer in its account.

mod deliveries;
mod secret;
mod settings;

use askama::Template;
use jobledger_schema::{AttemptError, DeliveryStatus, WatchCondition, WatchId, WatchStatus};
use serde_json::json;

use super::{
    frame::{Console, Frame},
    listed::Listed,
    names::Names,
    notice::{self, Deed},
    text::{Count, Moment, Short},
};
use crate::{
    handlers::{
        views::watch::{AttemptView, WatchView},
        watches::{self, deliveries::DeliveryView, lag::LagView, ping::PingView},
    },
    log::backlog::PENDING_MAX,
    operations::{
        List,
        input::{ById, Paging},
    },
    rules::{self, Code, Error},
    surfaces::pages::{
        form::Form,
        visit::{Outcome, Result, id_in},
        words::label,
    },
};

/// `path` is what follows `watches`.
pub async fn route(console: &mut Console<'_>, path: &[&str]) -> Outcome {
    let form = console.visit.form().await?;
    let (console, is_post) = (&*console, console.visit.is_post());
    let (id, rest) = match path {
        [] if !is_post => return list(console).await,
        ["new"] => return settings::create(console, form).await,
        [id, rest @ ..] => (id_in(id)?, rest),
        [] => return no_such_page(),
    };
    match (is_post, rest) {
        (false, []) => page(console, id).await,
        (_, ["edit"]) => settings::edit(console, id, form).await,
        (_, ["rotate"]) => secret::rotate(console, id, form).await,
        (_, ["replay"]) => deliveries::replay_many(console, id, form).await,
        (_, ["delete"]) => delete(console, id, form).await,
        (true, ["ping"]) => ping(console, id).await,
        (true, ["pause"]) => {
            console.visit.call(&watches::PAUSE, ById { id }).await?;
            Ok(console.visit.go_to(&format!("{}/watches/{id}", console.frame.root)))
        }
        (true, ["resume"]) => {
            console.visit.call(&watches::RESUME, ById { id }).await?;
            Ok(back_to(console, id, Deed::Resumed))
        }
        (false, ["deliveries", event]) => deliveries::page(console, id, id_in(event)?).await,
        (true, ["deliveries", event, "replay"]) => {
            deliveries::replay_one(console, (id, id_in(event)?), &form).await
        }
        (true, ["deliveries", event, "skip"]) => {
            deliveries::skip(console, (id, id_in(event)?), &form).await
        }
        _ => no_such_page(),
    }
}

fn no_such_page() -> Outcome {
    Err(Error::refused(Code::NotFound, "A watch has no such page.").into())
}

fn back_to(console: &Console<'_>, id: WatchId, deed: Deed) -> actix_web::HttpResponse {
    notice::go_to(console, &format!("{}/watches/{id}", console.frame.root), deed)
}

async fn read(console: &Console<'_>, id: WatchId) -> Result<WatchView> {
    console.visit.call(&watches::GET, ById { id }).await
}

impl WatchView {
    pub fn address(&self) -> String {
        self.url.text().unwrap_or_else(|| "(erased)".into())
    }

    pub fn backlog(&self) -> String {
        self.pending.grouped() + if self.pending < PENDING_MAX { "" } else { "+" }
    }

    pub fn condition(&self) -> WatchCondition {
        match self.status {
            _ if self.failing => WatchCondition::Failing,
            WatchStatus::Active => WatchCondition::Active,
            WatchStatus::Paused => WatchCondition::Paused,
            WatchStatus::Disabled | WatchStatus::Deleted => WatchCondition::Disabled,
        }
    }

    fn has_every_type(&self) -> bool {
        self.types.iter().any(|pattern| pattern == "*")
    }
}

fn outcome(status: Option<u16>, error: Option<AttemptError>) -> String {
    let error = || error.map(AttemptError::sentence).unwrap_or_default().into();
    status.map_or_else(error, |status| format!("HTTP {status}"))
}

impl AttemptView {
    fn outcome(&self) -> String {
        outcome(self.status, self.error)
    }

    fn has_failed(&self) -> bool {
        !matches!(self.status, Some(200..300))
    }
}

impl Frame {
    fn watch_link(&self, watch: &WatchView) -> String {
        format!("{}/watches/{}", self.home, watch.id)
    }

    /// Whoever may do one thing to a watch may do them all.
    fn may_change_watches(&self) -> bool {
        self.may(&watches::UPDATE)
    }
}

/// Shows a form to those who may send it.
fn show_form(console: &Console<'_>, status: u16, page: &impl Template) -> Outcome {
    if !console.frame.may_change_watches() {
        let reason = "A read-only operator cannot change a watch.";
        return Err(Error::refused(Code::NotAllowed, reason).into());
    }
    console.visit.show(status, page)
}

#[derive(Template)]
#[template(path = "console/watches.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    watches: List<LagView>,
    names: Names,
}

async fn list(console: &Console<'_>) -> Outcome {
    let Console { visit, frame } = console;
    let (status, Paging { limit, starting_after }) = (frame.parsed("status")?, frame.paging()?);
    let input = watches::ListInput { buyer: None, status, limit, starting_after };
    let watches = match frame.is_for_the_seller() {
        true => visit.call(&watches::LAG, input).await?,
        false => {
            let own = visit.call(&watches::LIST, input).await?;
            own.map(|watch| LagView { watch, lag_seconds: None })
        }
    };
    let names = Names::of(console, watches.data.iter().filter_map(|it| it.watch.buyer)).await?;
    console.show(&ListPage { frame, watches, names })
}

#[derive(Template)]
#[template(path = "console/watch/page.html")]
struct WatchPage<'a> {
    frame: &'a Frame,
    watch: WatchView,
    deliveries: List<DeliveryView>,
    names: Names,
    was_resumed: bool,
    form: Form,
}

async fn page(console: &Console<'_>, id: WatchId) -> Outcome {
    let (frame, watch) = (&console.frame, read(console, id).await?);
    let deliveries = deliveries::list(console, id).await?;
    let names = Names::of(console, watch.buyer.into_iter()).await?;
    // A receiver that is still down can disable the watch again before this page is read.
    let was_resumed =
        notice::news(console) == Some(Deed::Resumed) && watch.status == WatchStatus::Active;
    let page = WatchPage { frame, watch, deliveries, names, was_resumed, form: Form::default() };
    let response = console.show(&page)?;
    if was_resumed { notice::once(console, response) } else { Ok(response) }
}

#[derive(Template)]
#[template(path = "console/watch/ping.html")]
struct PingPage<'a> {
    frame: &'a Frame,
    watch: WatchView,
    ping: PingView,
}

/// A ping is kept nowhere, so the post itself answers with the page.
async fn ping(console: &Console<'_>, id: WatchId) -> Outcome {
    let ping = console.visit.call(&watches::PING, ById { id }).await?;
    console.show(&PingPage { frame: &console.frame, watch: read(console, id).await?, ping })
}

#[derive(Template)]
#[template(path = "console/watch/delete.html")]
struct DeletePage<'a> {
    frame: &'a Frame,
    watch: WatchView,
    form: Form,
}

async fn delete(console: &Console<'_>, id: WatchId, form: Form) -> Outcome {
    let Console { visit, frame } = console;
    if visit.is_post() {
        visit.submit_once(&watches::DELETE, json!({ "id": id }), &form).await?;
        return Ok(notice::go_to(console, &format!("{}/watches", frame.root), Deed::Deleted));
    }
    show_form(console, 200, &DeletePage { frame, watch: read(console, id).await?, form })
}
