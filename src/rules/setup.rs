//! Opening a ledger and publishing its brand. Nodes that start together agree, because each decides
//! under the same lock as any other command.

use std::{collections::BTreeMap, sync::Arc};

use jobledger_projections::catalog::Edition;
use jobledger_schema::{
    Mode,
    brand::{Brand, diff},
    event::facts::*,
};

use super::{Code, Draft, Error, Result, Rule};
use crate::secrets::Secrets;

/// Opens an empty ledger. One that is open must be this brand's, in this mode.
pub fn open(brand: String, mode: Mode, secrets: Arc<Secrets>) -> Rule {
    Rule::plain(move |decision| {
        let Some(identity) = &decision.state().catalog.identity else {
            let ledger = decision.new_id();
            let opened = LedgerOpened {
                ledger,
                brand: brand.clone(),
                mode,
                secret_id: secrets.current_id().into(),
                public_key: secrets.checkpoint_public_key(ledger),
            };
            return decision.emit(Draft::new(opened)).map(drop);
        };
        if (identity.brand.as_str(), identity.mode) != (&brand, mode) {
            return Err(refuse(format!(
                "This schema holds the brand {} in {} mode, not {brand} in {mode} mode. \
             Set JOBLEDGER_SCHEMA to give each brand and mode a schema of its own.",
                identity.brand, identity.mode,
            )));
        }
        adopt_secret(secrets.clone()).run(decision)
    })
}

/// Checks that the ledger knows the server's secret. A new one is taken only from a server that also
/// has the one that it replaces.
pub fn adopt_secret(secrets: Arc<Secrets>) -> Rule {
    Rule::plain(move |decision| {
        let identity = decision.state().catalog.identity()?;
        if identity.secret_ids.iter().any(|known| known == secrets.current_id()) {
            return Ok(());
        }
        let previous = identity.secret_ids.last();
        let rotated = previous.and_then(|previous| secrets.rotation(identity.ledger, previous));
        let unknown = || {
            refuse(
                "JOBLEDGER_SECRET is not this ledger's secret. To rotate it, also list the secret that \
             it replaces in JOBLEDGER_OLD_SECRETS.",
            )
        };
        let rotated = Draft::new(rotated.ok_or_else(unknown)?);
        decision.even_if_refused(|decision| decision.emit(rotated)).map(drop)
    })
}

/// Tells every follower that the log may have lost its end.
pub fn announce_restore() -> Rule {
    Rule::plain(move |decision| {
        let intact_through = decision.state().seq;
        decision.emit(Draft::new(LogRestored { intact_through })).map(drop)
    })
}

fn refuse(reason: impl Into<String>) -> Error {
    Error::refused(Code::NotAllowed, reason)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Publication {
    Published,
    Unchanged,
    /// The folder is older than what is on sale, and was left unpublished.
    Superseded,
}

/// Puts a brand on sale. Without `rollback`, a node that restarts with an old folder does not undo
/// what a newer node published.
pub fn publish(brand: Brand, rollback: bool) -> Rule<Publication> {
    Rule::plain(move |decision| {
        let catalog = decision.state().catalog.clone();
        let current = catalog.editions.last();
        if current.is_some_and(|edition| describes(edition, &brand)) {
            return Ok(Publication::Unchanged);
        }
        let is_older = current.is_some_and(|it| brand.settings.version < it.settings.version);
        let was_published = catalog.editions.iter().any(|it| describes(it, &brand));
        if !rollback && (is_older || was_published) {
            return Ok(Publication::Superseded);
        }
        let same_version = |it: &&Edition| it.settings.version == brand.settings.version;
        if let Some(promised) =
            catalog.editions.iter().rfind(same_version).filter(|_| !was_published)
        {
            require_compatible(promised, &brand)?;
        }

        let mut services = BTreeMap::new();
        for (id, service) in &brand.services {
            let seq = match current.and_then(|edition| edition.services.get(id)) {
                Some(on_sale) if *on_sale.service == *service => on_sale.seq,
                _ => {
                    let published = ServicePublished { definition: Arc::new(service.clone()) };
                    decision.emit(Draft::new(published).for_service(id))?
                }
            };
            services.insert(id.clone(), seq);
        }
        decision.emit(Draft::new(BrandPublished { settings: brand.settings.clone(), services }))?;
        Ok(Publication::Published)
    })
}

fn require_compatible(promised: &Edition, brand: &Brand) -> Result {
    let changes = diff(promised.services.values().map(|it| &*it.service), brand.services.values());
    let breaking: String =
        changes.iter().filter(|it| it.breaking).map(|it| format!("\n  {it}")).collect();
    if breaking.is_empty() {
        return Ok(());
    }
    Err(refuse(format!(
        "breaking_change: this would break callers of version {}, so nothing was published. \
         Set a later version in brand.toml.{breaking}",
        brand.settings.version
    )))
}

fn describes(edition: &Edition, brand: &Brand) -> bool {
    let published = edition.services.values().map(|definition| &*definition.service);
    edition.settings == brand.settings && published.eq(brand.services.values())
}
