//! Checking a watch's settings before they reach the writer.

use std::collections::BTreeMap;

use jobledger_projections::watches::Watch;
use jobledger_schema::{
    BuyerId, Seq,
    event::{Audience, EventType, TypeSet, facts::WatchCreated},
};
use jobledger_webhooks::dispatcher;
use serde_json::Value;
use url::Url;

use super::destination;
use crate::{
    handlers::selection::parse_types,
    log::contents,
    operations::{Context, call::edition},
    rules::{
        Error, Result,
        watches::{Headers, Settings},
    },
};

const TYPE_PATTERNS_MAX: usize = 200;

impl Context {
    /// Checks what no rule can: where a URL leads, and what the types and the version name.
    pub(super) async fn settings(
        &self,
        owner: Option<BuyerId>,
        mut settings: Settings,
    ) -> Result<Settings> {
        if let Some(types) = &mut settings.types {
            types.iter_mut().for_each(|pattern| *pattern = pattern.trim().into());
            check_types(types, owner)?;
        }
        if let Some(version) = &settings.version {
            let catalog = self.node.fresh_catalog().await?;
            edition(&catalog, Some(version)).map_err(|refusal| refusal.param("version"))?;
        }
        if let Some(url) = &mut settings.url {
            *url = url.trim().into();
            let refuse = |cause| Error::invalid("url", format!("url {cause}."));
            self.node.sender.guard().admit(url).await.map_err(refuse)?;
        }
        Ok(settings)
    }

    /// It takes any JSON, since a parser's own refusal would quote what it was given.
    pub(super) fn seal_headers(&self, given: &Value) -> Result<Headers> {
        let refuse =
            |cause: String| Error::invalid("headers", format!("headers {cause}.")).fillable();
        let pairs: Option<BTreeMap<_, _>> = match given {
            Value::Null => Some(BTreeMap::new()),
            Value::Object(members) => {
                members.iter().map(|(name, it)| Some((&**name, it.as_str()?))).collect()
            }
            _ => None,
        };
        let pairs =
            pairs.ok_or_else(|| refuse("must be an object, with text for each name".into()))?;
        let checked =
            dispatcher::Headers::new(pairs.clone()).map_err(|it| refuse(it.to_string()))?;
        Ok(Headers {
            names: checked.names().map(String::from).collect(),
            sealed: (!pairs.is_empty()).then(|| destination::seal(&self.log().secrets, &pairs)),
        })
    }

    /// The event that set the watch's URL, if `url` has the same scheme, host and port as that.
    pub(super) async fn same_origin_seq(&self, watch: &Watch, url: &str) -> Result<Option<Seq>> {
        let origin = |url: &str| Url::parse(url.trim()).ok().map(|url| url.origin());
        let before = contents::read(&self.log().db, watch.url_seq, WatchCreated::URL).await?;
        Ok(before.filter(|before| origin(before) == origin(url)).and(Some(watch.url_seq)))
    }
}

/// The types that a watch of this buyer, or of the seller, can be sent.
pub fn sendable_to(owner: Option<BuyerId>) -> TypeSet {
    let is_seen = |kind: &EventType| owner.is_none() || kind.audience() != Audience::Operator;
    TypeSet::WATCHABLE.iter().filter(is_seen).collect()
}

fn check_types(patterns: &[String], owner: Option<BuyerId>) -> Result {
    let refuse = |reason: String| Err(Error::invalid("types", reason));
    if !(1..=TYPE_PATTERNS_MAX).contains(&patterns.len()) {
        return refuse(format!(
            "types must list 1 to {TYPE_PATTERNS_MAX} types; * is all of them."
        ));
    }
    let sendable = sendable_to(owner);
    for pattern in patterns {
        if !parse_types([pattern.as_str()])?.overlaps(sendable) {
            return refuse(format!("This watch would never be sent {pattern}."));
        }
    }
    Ok(())
}
