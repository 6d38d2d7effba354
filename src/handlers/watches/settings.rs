//! Checking a watch's settings before they reach the writer.

use jobledger_schema::{
    BuyerId,
    event::{Audience, EventType, TypeSet},
};

use crate::{
    handlers::events::parse_types,
    operations::{Context, call::edition},
    rules::{Error, Result, watches::Settings},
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
            self.node.guard.admit(url).await.map_err(refuse)?;
        }
        Ok(settings)
    }
}

fn check_types(patterns: &[String], owner: Option<BuyerId>) -> Result {
    let refuse = |reason: String| Err(Error::invalid("types", reason));
    if !(1..=TYPE_PATTERNS_MAX).contains(&patterns.len()) {
        return refuse(format!(
            "types must list 1 to {TYPE_PATTERNS_MAX} types; * is all of them."
        ));
    }
    let is_seen = |kind: &EventType| owner.is_none() || kind.audience() != Audience::Operator;
    let sendable: TypeSet = TypeSet::WATCHABLE.iter().filter(is_seen).collect();
    for pattern in patterns {
        if !parse_types([pattern.as_str()])?.overlaps(sendable) {
            return refuse(format!("This watch would never be sent {pattern}."));
        }
    }
    Ok(())
}
