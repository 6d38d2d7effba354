//! Who may put a file, name one and read one.
//!
//! A value names a file by holding its URL, anywhere. Only the URL's path counts, so a ledger that
//! moves to another address keeps its files.

use jobledger_projections::{
    Contradiction, Need, asks::Ask, files::File, jobs::Job, members::Member, tasks::Task,
};
use jobledger_schema::{
    FileId, JobId, Timestamp,
    brand::Shown,
    event::{
        By, Content, NamedFiles,
        facts::{FileStored, Sources},
    },
};
use serde_json::{Map, Value};

use super::{Code, Decision, Draft, Error, Origin, Result, Rule, jobs};

/// For the workers, and again for the buyer and its parties, so that neither crowds out the other.
pub const FILES_PER_JOB_MAX: u32 = 500;
const MENTIONS_MAX: usize = 100;

/// Bytes that have all arrived, and that nothing knows of yet.
#[derive(Debug, Clone)]
pub struct Arrived {
    pub stored: FileStored,
    pub name: String,
    /// From then on, they may have been cleared away.
    pub kept_until: Timestamp,
}

/// Makes a file of them: a job's, or with no job the calling buyer's.
pub(super) fn store(
    decision: &mut Decision,
    job: Option<JobId>,
    arrived: &Arrived,
) -> Result<FileId> {
    if decision.now() >= arrived.kept_until {
        return Err(Error::unavailable("The upload stalled. Send the file again."));
    }
    let (id, content) = (arrived.stored.file, Content::of(FileStored::NAME, &arrived.name));
    let draft = Draft::new(arrived.stored.clone()).with(content);
    let draft = match job {
        Some(job) => {
            require_room(decision.job(job)?, decision.origin().by)?;
            draft.for_job(job)
        }
        None => draft.for_buyer(Contradiction::require(decision.origin().buyer, "buyer")?),
    };
    decision.emit(draft).and(Ok(id))
}

pub fn put(job: Option<JobId>, arrived: Arrived) -> Rule<FileId> {
    Rule::new(job.map(Need::Job), move |decision| {
        if let Some(job) = job {
            jobs::reach(decision, job)?;
            // A timer that has just fired may have ended the caller's lease.
            jobs::reach(decision, job)?;
        }
        store(decision, job, &arrived)
    })
}

/// Answers behind any command that is still queued or committing, as no plain read would.
pub fn is_stored(id: FileId) -> Rule<bool> {
    Rule::new([Need::File(id)], move |decision| Ok(decision.state().files.find(&id)?.is_some()))
}

pub fn require_room(job: &Job, by: By) -> Result {
    let reason = if !job.status.is_open() {
        format!("{} is {}, so it takes no more files.", job.id, job.status)
    } else if job.files.put_by(by) >= FILES_PER_JOB_MAX {
        format!("{} already has the {FILES_PER_JOB_MAX} files that your side may put.", job.id)
    } else {
        return Ok(());
    };
    Err(Error::refused(Code::WrongStatus, reason))
}

/// Whether the buyer's side may know of a file. `home` is the job that it was put for.
pub fn is_open_to_buyer(file: &File, home: Option<&Job>) -> bool {
    file.by != By::Worker || home.is_some_and(|job| job.files.is_revealed(file.id))
}

pub fn is_open_to_party(file: &File, ask: &Ask) -> bool {
    file.ask == Some(ask.id) || ask.files.contains(&file.id)
}

pub fn is_open_to_member(file: &File, task: &Task, member: &Member) -> bool {
    task.files.contains(&file.id) && task.credential.iter().all(|needed| member.holds(needed))
}

/// The stored files among what an ask or a task shows.
pub(super) fn shown(job: &Job, sources: &Sources, shows: &[Shown]) -> Vec<FileId> {
    let placed =
        shows.iter().filter_map(|it| Some((*sources.get(&it.source)?, it.field.as_deref())));
    placed.flat_map(|(seq, field)| job.files.named_at(seq, field)).collect()
}

/// An empty file answers nothing. A phone sends one for a file that it has yet to fetch from a cloud.
pub(super) fn require_not_empty(decision: &Decision, named: &NamedFiles, prefix: &str) -> Result {
    for (field, files) in named {
        for id in files {
            if decision.state().files.get(id)?.size == 0 {
                let reason = format!("{prefix}{field} is an empty file, of 0 bytes. Send another.");
                return Err(Error::invalid(format!("{prefix}{field}"), reason).fillable());
            }
        }
    }
    Ok(())
}

fn is_part_of(file: &File, job: &Job) -> bool {
    file.job == Some(job.id) || job.files.named().any(|named| named == file.id)
}

/// Whether a caller with a key may read a file. `jobs` has the one that it was put for and, for a worker, the
/// leased ones that name it.
pub fn may_read(file: &File, jobs: &[Job], caller: &Origin) -> bool {
    let home = jobs.iter().find(|job| file.job == Some(job.id));
    match caller.by {
        By::Operator | By::Owner => true,
        By::Buyer => caller.buyer == Some(file.buyer) && is_open_to_buyer(file, home),
        By::Worker => jobs.iter().any(|job| jobs::is_visible(job, caller) && is_part_of(file, job)),
        _ => false,
    }
}

/// The file that a URL is for, and whether it is a link that needs no key.
pub fn in_url(url: &str) -> Option<(FileId, bool)> {
    let (_, rest) = path_of(url)?.rsplit_once("/files/")?;
    let keyless = rest.strip_suffix("/download");
    Some((keyless.unwrap_or(rest).parse().ok()?, keyless.is_some()))
}

fn path_of(url: &str) -> Option<&str> {
    url.split(['?', '#']).next().filter(|path| path.starts_with("http") && !path.contains(' '))
}

/// The places in some values that hold a file's URL.
#[derive(Debug, Clone, Default)]
pub struct Mentions(Vec<Mention>);

#[derive(Debug, Clone)]
struct Mention {
    /// The top-level field that it is in.
    field: String,
    /// `None` for a URL of the form `/jobs/{id}/files/{name}`, which a later put would redirect.
    file: Option<FileId>,
    url: String,
    is_keyless: bool,
    /// The object that it is the `url` of, if that says more than a name.
    beside: Option<Map<String, Value>>,
}

impl Mentions {
    pub fn among(values: &Map<String, Value>) -> Self {
        let mut mentions = Self::default();
        values.iter().for_each(|(field, value)| mentions.gather(field, value, None));
        mentions
    }

    fn gather(&mut self, field: &str, value: &Value, beside: Option<&Map<String, Value>>) {
        match value {
            Value::String(url) if self.0.len() <= MENTIONS_MAX && url.contains("/files/") => {
                let is_by_name = |path: &str| {
                    let job = path.split_once("/jobs/").and_then(|it| it.1.split_once("/files/"));
                    job.is_some_and(|(id, _)| id.parse::<JobId>().is_ok())
                };
                let found = in_url(url);
                if found.is_some() || path_of(url).is_some_and(is_by_name) {
                    self.0.push(Mention {
                        field: field.into(),
                        file: found.map(|(file, _)| file),
                        url: url.clone(),
                        is_keyless: found.is_some_and(|(_, is_keyless)| is_keyless),
                        beside: beside.filter(|object| object.len() > 2).cloned(),
                    });
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.gather(field, item, None)),
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                self.gather(field, member, Some(members).filter(|_| name == "url"));
            }),
            _ => {}
        }
    }

    /// Each one's field, URL and file.
    pub fn urls(&self) -> Vec<(&str, &str, FileId)> {
        self.0.iter().filter_map(|it| Some((&*it.field, &*it.url, it.file?))).collect()
    }

    /// What [`Self::check`] reads.
    pub(super) fn needs(&self) -> Vec<Need> {
        self.0.iter().filter_map(|mention| mention.file.map(Need::File)).collect()
    }

    /// The files that are named, once each is known to be the caller's to name. `job` is `None` for
    /// an order, and `prefix` goes before a field's name in a refusal.
    pub fn check(
        &self,
        decision: &Decision,
        job: Option<JobId>,
        prefix: &str,
    ) -> Result<NamedFiles> {
        let job = job.map(|id| decision.job(id)).transpose()?;
        let mut named = NamedFiles::new();
        for (index, mention) in self.0.iter().enumerate() {
            let param = format!("{prefix}{:.100}", mention.field);
            if index == MENTIONS_MAX {
                let reason = format!("One call names at most {MENTIONS_MAX} stored files.");
                return Err(Error::invalid(param, reason));
            }
            if let Some(file) = mention.resolve(decision, job, &param)? {
                named.entry(mention.field.clone()).or_default().push(file);
            }
        }
        Ok(named)
    }
}

impl Mention {
    fn resolve(
        &self,
        decision: &Decision,
        job: Option<&Job>,
        param: &str,
    ) -> Result<Option<FileId>> {
        let Some(id) = self.file else {
            let reason = format!("{param} must name a file by the url that its PUT answered.");
            return Err(Error::invalid(param, reason));
        };
        let found = decision.state().files.find(&id)?;
        let home = found.and_then(|file| file.job).map(|id| decision.job(id)).transpose()?;
        let awaited = job.and_then(|job| job.people.ask.as_ref());
        let ask = awaited.map(|it| decision.state().asks.get(&it.id)).transpose()?;
        let may_name = |file: &&File| match (decision.origin().by, job) {
            (By::Worker | By::Member | By::Owner, Some(job)) => is_part_of(file, job),
            (By::Party | By::Agent, _) => ask.is_some_and(|ask| is_open_to_party(file, ask)),
            (_, Some(job)) => file.buyer == job.buyer && is_open_to_buyer(file, home),
            (_, None) => {
                decision.origin().buyer == Some(file.buyer) && is_open_to_buyer(file, home)
            }
        };
        let Some(file) = found.filter(may_name) else {
            // A link that needs no key is as good as any other URL, and may be another seller's.
            let refusal = Error::not_found(id).param(param);
            return if self.is_keyless { Ok(None) } else { Err(refusal) };
        };
        super::erasure::require_unerased(decision, file).map_err(|it| it.param(param))?;
        let facts: [(_, Value); 3] = [
            ("id", id.to_string().into()),
            ("size", file.size.into()),
            ("sha256", (&*file.sha256).into()),
        ];
        for (name, fact) in facts {
            if self.beside.as_ref().and_then(|it| it.get(name)).is_some_and(|said| *said != fact) {
                let reason =
                    format!("{param} says another {name} than that of {id}, which is {fact}.");
                return Err(Error::invalid(param, reason));
            }
        }
        Ok(Some(id))
    }
}
