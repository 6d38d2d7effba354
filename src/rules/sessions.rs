//! Members, the links that people sign in with, and the sessions that those open.
//!
//! There is no password to keep or to leak. In return, whoever issues a member's link could use it
//! themselves, so each session records who issued it.

use std::time::Duration;

use jobledger_projections::{
    Need, Search,
    logins::Login,
    members::{MAILED_LINKS_KEPT, Member},
};
use jobledger_schema::{
    Derivation, IssuedVia, Issuer, KeyId, LedgerId, LoginId, MemberId, Timestamp,
    event::{By, Content, facts::*},
};
use sha2::{Digest, Sha256};

use super::{Code, Decision, Draft, Error, Result, Rule};

pub const LOGIN_LASTS: Duration = Duration::from_secs(60 * 60);
pub const SESSION_LASTS: Duration = Duration::from_secs(24 * 60 * 60);
pub const CONSOLE_SESSION_LASTS: Duration = Duration::from_secs(12 * 60 * 60);
/// Anyone can ask for a member's link, so at most [`MAILED_LINKS_KEPT`] are mailed in this time.
const MAILING_WINDOW: Duration = Duration::from_secs(60 * 60);

/// What a call says of a member. The rest stays as it is.
#[derive(Debug, Clone, Default)]
pub struct MemberChange {
    pub name: Option<String>,
    pub email: Option<String>,
    pub credentials: Option<Vec<String>>,
}

/// Finds a member by address, in any letter case, with no copy of the address in a projection.
pub fn email_digest(ledger: LedgerId, email: &str) -> String {
    hex::encode(Sha256::digest(format!("{ledger} {}", email.trim().to_lowercase())))
}

impl MemberChange {
    /// Whoever already has the address that it gives.
    fn namesakes(&self, ledger: LedgerId) -> Option<Need> {
        Some(Need::Search(Search::MembersWith(email_digest(ledger, self.email.as_ref()?))))
    }

    fn over(
        &self,
        decision: &Decision,
        id: MemberId,
        before: Option<&Member>,
    ) -> Result<(MemberDetails, Content)> {
        let ledger = decision.state().catalog.identity()?.ledger;
        let credentials = self.credentials.as_ref().or(before.map(|it| &it.credentials));
        let mut credentials: Vec<_> =
            credentials.into_iter().flatten().map(|it| it.trim().to_lowercase()).collect();
        credentials.sort_unstable();
        credentials.dedup();
        let digest = self.email.as_deref().map(|email| email_digest(ledger, email));
        let has_it = |it: &&Member| it.removed_at.is_none() && it.email_digest == digest;
        let is_new = digest.is_some() && before.is_none_or(|it| it.email_digest != digest);
        if let Some(other) = decision.state().members.rows().find(has_it).filter(|_| is_new) {
            let reason =
                format!("{} already has this address, whatever its letter case.", other.id);
            return Err(Error::invalid("email", reason));
        }
        let details = MemberDetails {
            member: id,
            credentials,
            has_name: self.name.is_some(),
            has_email: self.email.is_some(),
            email_digest: digest.or_else(|| before?.email_digest.clone()),
        };
        let content = Content::default().and_some(MemberCreated::NAME, self.name.as_ref());
        Ok((details, content.and_some(MemberCreated::EMAIL, self.email.as_ref())))
    }
}

fn member<'d>(decision: &'d Decision, id: MemberId) -> Result<&'d Member> {
    decision.state().members.find(&id)?.ok_or_else(|| Error::not_found(id))
}

fn current_member<'d>(decision: &'d Decision, id: MemberId) -> Result<&'d Member> {
    let member = member(decision, id)?;
    match member.removed_at {
        Some(at) => Err(Error::refused(Code::WrongStatus, format!("{id} was removed at {at}."))),
        None => Ok(member),
    }
}

pub fn create_member(ledger: LedgerId, change: MemberChange) -> Rule<MemberId> {
    Rule::new(change.namesakes(ledger), move |decision| {
        let id = decision.new_id();
        let (details, content) = change.over(decision, id, None)?;
        decision.emit(Draft::new(MemberCreated(details)).with(content))?;
        Ok(id)
    })
}

pub fn update_member(ledger: LedgerId, id: MemberId, change: MemberChange) -> Rule {
    let needs = change.namesakes(ledger).into_iter().chain([Need::Member(id)]);
    Rule::new(needs, move |decision| {
        let before = current_member(decision, id)?;
        let (details, content) = change.over(decision, id, Some(before))?;
        if details.has_name || details.has_email || details.credentials != before.credentials {
            decision.emit(Draft::new(MemberUpdated(details)).with(content))?;
        }
        Ok(())
    })
}

/// Their sessions and links stop with them. What they signed stands.
pub fn remove_member(id: MemberId) -> Rule {
    Rule::new([Need::Member(id)], move |decision| {
        if member(decision, id)?.removed_at.is_none() {
            decision.emit(Draft::new(MemberRemoved { member: id }))?;
        }
        Ok(())
    })
}

/// Who signs in with a link.
#[derive(Debug, Clone)]
pub enum Person {
    /// With a name, if one was given.
    Owner(Option<String>),
    Member(MemberId),
}

pub fn issue_login(person: Person, via: IssuedVia, derivation: Derivation) -> Rule<LoginId> {
    let (member, name) = match person {
        Person::Owner(name) => (None, name),
        Person::Member(id) => (Some(id), None),
    };
    Rule::new(member.map(Need::Member), move |decision| {
        if let Some(id) = member {
            let mailed = &current_member(decision, id)?.links_mailed_at;
            let recent = mailed.iter().filter(|at| decision.now() < **at + MAILING_WINDOW);
            if via == IssuedVia::Mail && recent.count() >= MAILED_LINKS_KEPT {
                let reason = format!("{id} was mailed {MAILED_LINKS_KEPT} links in the last hour.");
                return Err(Error::refused(Code::RateLimited, reason));
            }
        }
        let (login, expires_at) = (decision.new_id(), decision.now() + LOGIN_LASTS);
        let (issued_by, derivation) =
            (Issuer { via, session: decision.origin().key }, derivation.clone());
        let has_name = name.is_some();
        let issued = LoginIssued { login, member, issued_by, expires_at, has_name, derivation };
        let content = Content::default().and_some(LoginIssued::NAME, name.as_ref());
        decision.emit(Draft::new(issued).with(content))?;
        Ok(login)
    })
}

/// A link to mail to a member: the one whose mail last failed if that still has half its time, or else
/// a new one.
pub fn login_to_mail(
    member: MemberId,
    unsent: Option<LoginId>,
    derivation: Derivation,
) -> Rule<LoginId> {
    let issue = issue_login(Person::Member(member), IssuedVia::Mail, derivation);
    Rule::new([issue.needs(), unsent.map(Need::Login).as_slice()].concat(), move |decision| {
        // A mail that timed out may have arrived, and been used.
        let unsent = unsent.map(|it| decision.state().logins.find(&it)).transpose()?.flatten();
        let is_fresh = |it: &&Login| decision.now() + LOGIN_LASTS / 2 < it.expires_at;
        match unsent.filter(|it| it.session.is_none()).filter(is_fresh) {
            Some(login) => Ok(login.id),
            None => issue.run(decision),
        }
    })
}

/// Refuses a link that can no longer open a session. `member` is the one that it is for.
pub fn require_usable(login: &Login, member: Option<&Member>, now: Timestamp) -> Result {
    if member.is_some_and(|member| member.removed_at.is_some()) {
        let reason = "This sign-in link is for a member who has been removed.";
        return Err(Error::refused(Code::LinkExpired, reason));
    }
    require_unspent(login.session.is_some(), login.expires_at, now)
}

pub fn require_unspent(is_used: bool, expires_at: Timestamp, now: Timestamp) -> Result {
    let reason = if is_used {
        "This sign-in link has already been used. Each one works once."
    } else if now >= expires_at {
        "This sign-in link has expired."
    } else {
        return Ok(());
    };
    Err(Error::refused(Code::LinkExpired, reason))
}

/// Uses up a link whose token was checked.
pub fn open_session(id: LoginId, derivation: Derivation) -> Rule<KeyId> {
    Rule::new([Need::Login(id)], move |decision| {
        let login = decision.state().logins.get(&id)?;
        let holder = login.member.map(|id| member(decision, id)).transpose()?;
        require_usable(login, holder, decision.now())?;
        let name_seq = holder.map(|member| member.name_seq).or(login.name_seq);
        let (member, issued_by, derivation) = (login.member, login.issued_by, derivation.clone());
        let (key, expires_at) = (decision.new_id(), decision.now() + SESSION_LASTS);
        let opened = SessionOpened {
            key,
            login: Some(id),
            member,
            issued_by,
            expires_at,
            name_seq,
            derivation,
        };
        decision.emit(Draft::new(opened).by(if member.is_some() {
            By::Member
        } else {
            By::Owner
        }))?;
        Ok(key)
    })
}

/// Records that the calling key signed in to the console. Nobody is ever given this session's token:
/// it only lets that one sign-in be ended, while the key works on.
pub fn open_console_session() -> Rule<KeyId> {
    Rule::plain(move |decision| {
        let issued_by = Issuer { via: IssuedVia::Key, session: decision.origin().key };
        let signed_in = issued_by.session.map(|id| decision.state().keys.get(&id)).transpose()?;
        let name_seq = signed_in.and_then(|key| key.name_seq);
        let (key, derivation) = (decision.new_id(), decision.new_derivation()?);
        let expires_at = decision.now() + CONSOLE_SESSION_LASTS;
        let opened = SessionOpened {
            key,
            login: None,
            member: None,
            issued_by,
            expires_at,
            name_seq,
            derivation,
        };
        decision.emit(Draft::new(opened)).and(Ok(key))
    })
}

pub fn revoke_session(id: KeyId) -> Rule {
    Rule::new([Need::Key(id)], move |decision| {
        let session = decision.state().keys.find(&id)?.filter(|key| key.is_session());
        let session = session.ok_or_else(|| Error::not_found(id))?;
        if session.revoked_at.is_none() {
            decision.emit(Draft::new(KeyRevoked { key: id }).for_buyer(session.buyer))?;
        }
        Ok(())
    })
}
