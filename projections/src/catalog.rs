//! The ledger's identity, every definition that it has published, and its restores.
//!
//! It is small and rarely changes, so it has no table: each node folds it from the log and keeps it
//! in memory. The head row says when there is more to fold.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jobledger_schema::{
    LedgerId, Mode, Seq, Timestamp,
    brand::{Brand, Service, Settings},
    event::{EventType, Fact, Record, TypeSet},
};

use crate::{
    Contradiction,
    jobs::Job,
    sql::{self, Query, Session},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Catalog {
    /// The last event that changed it.
    pub seq: Seq,
    pub identity: Option<Identity>,
    definitions: BTreeMap<Seq, Arc<Service>>,
    /// Oldest first. The last one is on sale.
    pub editions: Vec<Edition>,
    /// Oldest first.
    pub restores: Vec<Restore>,
}

/// A `log.restored` event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Restore {
    pub seq: Seq,
    pub created: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub ledger: LedgerId,
    pub brand: String,
    pub mode: Mode,
    /// Every server secret that it has had, the current one last.
    pub secret_ids: Vec<String>,
}

/// The brand as it was published once.
#[derive(Debug, Clone, PartialEq)]
pub struct Edition {
    pub seq: Seq,
    pub settings: Settings,
    pub services: BTreeMap<String, Definition>,
}

/// A Service, and the event that published it.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub seq: Seq,
    pub service: Arc<Service>,
}

impl Catalog {
    const TYPES: TypeSet = TypeSet::of(&[
        EventType::LedgerOpened,
        EventType::SecretRotated,
        EventType::ServicePublished,
        EventType::BrandPublished,
        EventType::LogRestored,
    ]);

    pub fn identity(&self) -> Result<&Identity, Contradiction> {
        self.identity.as_ref().ok_or_else(|| Contradiction("the ledger was never opened".into()))
    }

    pub fn current(&self) -> Result<&Edition, Contradiction> {
        self.editions.last().ok_or_else(|| Contradiction("no brand was ever published".into()))
    }

    /// The last edition published under a version, unless that version is retired.
    pub fn version(&self, version: &str) -> Option<&Edition> {
        let is_retired = self.editions.last()?.settings.retired.iter().any(|it| it == version);
        self.editions.iter().rfind(|edition| edition.settings.version == version && !is_retired)
    }

    /// The versions that a caller may pin, oldest first.
    pub fn versions(&self) -> Vec<&str> {
        let published: BTreeSet<_> = self.editions.iter().map(|it| &*it.settings.version).collect();
        published.into_iter().filter(|version| self.version(version).is_some()).collect()
    }

    /// A Service as it was last published, which sets its price under every version that has it.
    pub fn latest<'a>(&'a self, service: &'a Service) -> &'a Service {
        let last = self.editions.iter().rev().find_map(|edition| edition.services.get(&service.id));
        last.map_or(service, |definition| &definition.service)
    }

    /// A Service as an order would meet it: its own fields and steps, on today's terms.
    pub fn as_sold(&self, service: &Service) -> Service {
        service.on_terms_of(self.latest(service))
    }

    /// The Service that a job runs under. One pinned to an earlier version has the terms of the day
    /// that it was ordered, so that no buyer can pick the terms by picking a version.
    pub fn service_of(&self, job: &Job) -> Result<Arc<Service>, Contradiction> {
        let own = self.definition(job.definition_seq)?;
        // A subscription's later periods keep the terms of its first.
        let agreed = job.ties.agreed_seq.unwrap_or(job.seq);
        let mut earlier = self.editions.iter().rev().filter(|edition| edition.seq < agreed);
        Ok(match earlier.find_map(|edition| edition.services.get(&job.service)) {
            Some(then) if then.seq != job.definition_seq => own.on_terms_of(&then.service).into(),
            _ => own.clone(),
        })
    }

    /// An edition's Services as they are sold, under today's settings.
    pub fn brand_as_sold(&self, edition: &Edition) -> Brand {
        let today = self.editions.last().unwrap_or(edition).settings.clone();
        let sold = edition.services.iter().map(|(id, it)| (id.clone(), self.as_sold(&it.service)));
        let settings = Settings { version: edition.settings.version.clone(), ..today };
        Brand { settings, services: sold.collect() }
    }

    pub fn definition(&self, seq: Seq) -> Result<&Arc<Service>, Contradiction> {
        let unknown = || Contradiction(format!("seq {seq} published no Service"));
        self.definitions.get(&seq).ok_or_else(unknown)
    }

    /// The version under which the job ordered at `ordered` got its definition.
    pub fn version_of(&self, definition: Seq, ordered: Seq) -> Option<&str> {
        let has_it = |edition: &Edition| edition.services.values().any(|it| it.seq == definition);
        let edition = self.editions.iter().rfind(|it| it.seq < ordered && has_it(it))?;
        Some(&edition.settings.version)
    }

    /// Every definition that a job may have been ordered under.
    pub fn definitions(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.definitions.values()
    }

    /// The ids of all Services ever published, since jobs outlive them.
    pub fn service_ids(&self) -> Vec<String> {
        let mut ids: Vec<_> = self.definitions.values().map(|service| service.id.clone()).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub(crate) fn fold(shared: &mut Arc<Self>, record: &Record) -> Result<(), Contradiction> {
        if record.synthetic || !Self::TYPES.contains(record.kind) {
            return Ok(());
        }
        let catalog = Arc::make_mut(shared);
        catalog.seq = record.seq;
        match &record.data {
            Fact::LedgerOpened(opened) => {
                Contradiction::unless(record.seq == 1, "only seq 1 opens the ledger")?;
                catalog.identity = Some(Identity {
                    ledger: opened.ledger,
                    brand: opened.brand.clone(),
                    mode: opened.mode,
                    secret_ids: vec![opened.secret_id.clone()],
                });
            }
            Fact::SecretRotated(rotated) => {
                let identity = Contradiction::require(catalog.identity.as_mut(), "open ledger")?;
                identity.secret_ids.push(rotated.secret_id.clone());
            }
            Fact::ServicePublished(published) => {
                catalog.definitions.insert(record.seq, published.definition.clone());
            }
            Fact::BrandPublished(published) => {
                let mut services = BTreeMap::new();
                for (id, &seq) in &published.services {
                    let service = catalog.definition(seq)?.clone();
                    services.insert(id.clone(), Definition { seq, service });
                }
                let settings = published.settings.clone();
                catalog.editions.push(Edition { seq: record.seq, settings, services });
            }
            Fact::LogRestored(_) => {
                catalog.restores.push(Restore { seq: record.seq, created: record.created });
            }
            _ => {}
        }
        Ok(())
    }

    /// Folds in what was published since `known`, up to and including `through`.
    pub async fn catch_up(
        mut known: Arc<Self>,
        session: &mut Session,
        through: Seq,
    ) -> sql::Result<Arc<Self>> {
        if known.seq < through {
            let sql = "select record from ledger.events
                       where type = any($1) and seq > $2 and seq <= $3 order by seq";
            let query = Query::new(sql).bind(Self::TYPES.names()).bind(known.seq).bind(through);
            for row in session.query(query).await? {
                Self::fold(&mut known, &Record::parse(row.try_get(0)?)?)?;
            }
        }
        Ok(known)
    }
}
