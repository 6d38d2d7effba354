//! What parties do, and what their links, codes and delegated keys let them.

use jobledger_schema::{Act, AskStatus, Supplier, Verify};

use super::{people::*, *};
use crate::rules::{
    asks::{self, Pass, Reply},
    codes,
};

const WORK: &str = "{ id = 'draft', do = 'work' }";

fn ask(id: &str, keys: &str) -> String {
    format!("{{ id = '{id}', do = 'ask', {keys} }}")
}

fn given_steps(steps: &[&str]) -> (Ledger, JobId) {
    given_ordered(&format!("steps = [{}]\n", steps.join(", ")))
}

const ANSWER: &str = "to = 'answer', items = [{ id = 'a', label = 'A?' }]";
const SIGN_BY_MAIL: &str = "to = 'sign', verify = 'email'";
const GRANT: &str = "to = 'grant', scope = 'File it', lasts = '1h'";

#[test]
fn the_sellers_time_stops_while_a_party_is_asked() {
    let (mut ledger, job) = given_steps(&[&ask("q", ANSWER), WORK]);
    let due_at = ledger.job(job).due_at;
    assert!(ledger.try_claim().is_none());
    ledger.accept(job).then_refused(Code::NeedsTheParty);
    ledger.wait(7 * DAY - MILLISECOND);
    ledger.act(job).then(&["ask.completed", "job.resumed"]);
    assert_eq!(ledger.job(job).due_at, due_at + (7 * DAY - MILLISECOND));
    ledger.act(job).then_refused(Code::LinkExpired);
}

#[test]
fn an_ask_that_is_declined_expires_or_loses_its_job_releases_the_hold() {
    let (ledger, job) = given_steps(&[&ask("q", ANSWER), WORK]);
    let link = ledger.link(job);
    let [mut declined, mut expired, mut canceled] = [(); 3].map(|()| ledger.clone());
    declined.reply(&link, &declining(), None).then(&[
        "ask.declined",
        "job.ended",
        "payment.released",
    ]);
    expired.wait(7 * DAY);
    let timers = ["ask.expired", "job.ended", "payment.released"];
    assert!(
        expired.act(job).then_refused_after(&timers, Code::LinkExpired).reason.contains("expired")
    );
    canceled.cancel(job).then(&["ask.voided", "job.canceled", "payment.released"]);
    assert!(canceled.act(job).then_refused(Code::LinkExpired).reason.contains("withdrawn"));
    assert_eq!(declined.job(job).ended_because, Some(EndedBecause::Declined));
    assert_eq!(expired.job(job).ended_because, Some(EndedBecause::Expired));
}

#[test]
fn a_reply_that_does_not_fit_is_refused_by_field() {
    let answers =
        |json: &str| Reply { answers: serde_json::from_str(json).ok(), ..Reply::default() };
    let upload = "to = 'upload', items = [{ id = 'a', label = 'A' }]";
    for (keys, reply, param) in [
        (ANSWER, Reply::default(), "answers"),
        (ANSWER, answers(r#"{"a": " "}"#), "answers.a"),
        (ANSWER, answers(r#"{"a": 1, "b": 2}"#), "answers.b"),
        (ANSWER, Reply { decline: Some(None), ..willing(Act::Answer) }, "answers"),
        (upload, answers(r#"{"a": "a.pdf"}"#), "answers.a"),
        ("to = 'sign'", willing(Act::Consent), "name"),
        ("to = 'sign'", choosing("yes"), "choice"),
        ("to = 'consent'", Reply { agree: Some(false), ..Reply::default() }, "agree"),
        ("to = 'decide', choices = ['yes', 'no']", choosing("maybe"), "choice"),
        (
            "to = 'direct'",
            Reply { person: Some(Default::default()), ..Reply::default() },
            "person.name",
        ),
    ] {
        let (mut ledger, job) = given_steps(&[&ask("q", keys), WORK]);
        let refusal =
            ledger.reply(&ledger.link(job), &reply, None).then_refused(Code::InputInvalid);
        assert_eq!(refusal.param.as_deref(), Some(param), "{keys}");
        ledger.act(job).done();
    }
}

#[test]
fn a_reissue_stops_a_link_that_was_already_let_in() {
    let (mut ledger, job) = given_steps(&[&ask("q", ANSWER), WORK]);
    let (old, owner) = (ledger.link(job), ledger.buyer);
    ledger.buyer = ledger.new_buyer();
    ledger.reissue(old.0).then_refused(Code::NotFound);
    ledger.buyer = owner;
    ledger.reissue(old.0).then(&["ask.reissued"]);
    assert!(ledger.comply(&old, None).then_refused(Code::LinkExpired).reason.contains("replaced"));
    ledger.act(job).done();
    ledger.reissue(old.0).then_refused(Code::WrongStatus);
}

#[test]
fn a_link_opens_no_other_ask() {
    let (mut ledger, job) = given_steps(&[&ask("q", ANSWER), &ask("sign", "to = 'sign'"), WORK]);
    let (_, first) = ledger.link(job);
    ledger.act(job).done();
    ledger.comply(&(ledger.link(job).0, first), None).then_refused(Code::NotFound);
}

#[test]
fn a_signature_records_how_it_was_verified_and_what_was_shown() {
    let steps = [
        &ask("who", "to = 'direct'"),
        &ask("sign", &format!("{SIGN_BY_MAIL}, party = 'who'")),
        WORK,
    ];
    let (mut ledger, job) = given_steps(&steps);
    ledger.act(job).done();
    let link = ledger.link(job);
    ledger.comply(&link, None).then_refused(Code::InputInvalid);
    ledger.comply(&link, Some(true)).then_refused(Code::InputInvalid);
    ledger.send_code(&link).then(&["ask.code_sent"]);
    let stale = Reply { shown_sha256: Some("def".into()), ..willing(Act::Sign) };
    ledger.reply(&link, &stale, Some(true)).then_refused(Code::WrongStatus);

    let signed = ledger.comply(&link, Some(true)).events.remove(0);
    let Fact::AskCompleted(fact) = signed.data else { panic!("{signed:?}") };
    assert_eq!((fact.verified, fact.address_by), (Verify::Email, Some(Supplier::Party)));
    assert_eq!((signed.by, &*fact.party, fact.shown_sha256), (By::Party, "who", None));
}

#[test]
fn wrong_codes_count_across_reissues_and_new_codes() {
    let (mut ledger, job) = given_steps(&[&ask("sign", SIGN_BY_MAIL), WORK]);
    for _ in 0..codes::WRONG_MAX {
        let link = ledger.link(job);
        ledger.send_code(&link).done();
        ledger
            .comply(&link, Some(false))
            .then_refused_after(&["ask.code_refused"], Code::InputInvalid);
        ledger.reissue(link.0).done();
    }
    let link = ledger.link(job);
    ledger.comply(&link, Some(true)).then_refused(Code::NotAllowed);
    ledger.send_code(&link).then_refused(Code::NotAllowed);
    ledger.reply(&link, &declining(), None).done();
}

#[test]
fn a_code_expires_and_only_so_many_are_sent() {
    let (mut ledger, job) = given_steps(&[&ask("sign", SIGN_BY_MAIL), WORK]);
    let link = ledger.link(job);
    (0..codes::SENT_MAX).for_each(|_| ledger.send_code(&link).done());
    ledger.send_code(&link).then_refused(Code::NotAllowed);
    ledger.wait(codes::LASTS - MILLISECOND);
    ledger.clone().comply(&link, Some(true)).done();
    ledger.wait(MILLISECOND);
    ledger.comply(&link, Some(true)).then_refused(Code::InputInvalid);
}

#[test]
fn a_delegated_key_only_fills_in_items_for_its_party_as_far_as_they_were_verified() {
    let others = [
        (ANSWER.to_owned(), true),
        (format!("{ANSWER}, verify = 'email'"), false),
        (format!("{ANSWER}, party = 'who'"), false),
        ("to = 'sign'".into(), false),
        ("to = 'consent'".into(), false),
        ("to = 'direct'".into(), false),
        ("to = 'decide', choices = ['yes', 'no']".into(), false),
        (GRANT.into(), false),
    ];
    for (keys, is_allowed) in others {
        let (mut ledger, job) =
            given_steps(&[&ask("who", "to = 'direct'"), &ask("q", &keys), WORK]);
        let (first, pass) = ledger.link(job);
        ledger.when(party(), asks::delegate(first, pass.clone(), None)).then(&["ask.delegated"]);
        let derivation = ledger.ask(first).delegate.clone().unwrap().derivation;
        ledger.act(job).done();
        let key = (ledger.link(job).0, Pass::Delegated { ask: first, derivation });
        ledger.reply(&key, &declining(), None).then_refused(Code::NeedsTheParty);
        let expected = if is_allowed { Ok(()) } else { Err(Code::NeedsTheParty) };
        assert_eq!(ledger.comply(&key, None).result.map_err(|it| it.code()), expected, "{keys}");
    }
}

#[test]
fn a_delegated_key_stops_with_a_reissue_and_reaches_no_other_job() {
    let (mut ledger, job) = given_steps(&[&ask("q", ANSWER), WORK]);
    let ((id, pass), other) = (ledger.link(job), ledger.order().done());
    ledger.when(party(), asks::delegate(id, pass.clone(), None)).done();
    let key = Pass::Delegated {
        ask: id,
        derivation: ledger.ask(id).delegate.clone().unwrap().derivation,
    };
    ledger.comply(&(ledger.link(other).0, key.clone()), None).then_refused(Code::NotFound);
    ledger.reissue(id).done();
    ledger.comply(&(id, key), None).then_refused(Code::KeyInvalid);
}

#[test]
fn a_choice_picks_the_steps_and_which_output_is_delivered() {
    let decide = ask("go", "to = 'decide', choices = ['yes', 'no']");
    let steps = [WORK, &decide, "{ id = 'polish', do = 'work', when = { go = 'yes' } }"];
    let (mut ledger, job) = given_steps(&steps);
    ledger.work().done();
    let mut other = ledger.clone();
    other.reply(&other.link(job), &choosing("no"), None).done();
    assert_eq!(other.job(job).output_seq, Some(other.job(job).results["draft"]));
    ledger.act(job).done();
    ledger.work().done();
    assert_eq!(ledger.job(job).output_seq, Some(ledger.job(job).results["polish"]));
}

#[test]
fn work_must_have_what_a_party_is_shown_of_it() {
    let steps =
        [WORK, &ask("sign", "to = 'sign', shows = ['draft.terms']"), "{ id = 'b', do = 'work' }"];
    let (mut ledger, _) = given_steps(&steps);
    assert_eq!(ledger.work().then_refused(Code::InputInvalid).param.unwrap(), "output.terms");
}

#[test]
fn a_send_back_voids_the_signature_after_the_work_and_keeps_the_answer_before_it() {
    let (mut ledger, job) = given_steps(&[&ask("q", ANSWER), WORK, &ask("sign", "to = 'sign'")]);
    ledger.act(job).done();
    ledger.work().done();
    ledger.act(job).done();
    ledger.send_back(job).then(&["job.sent_back", "ask.voided"]);
    ledger.work().then(&["work.completed", "ask.opened", "job.waiting"]);
    let statuses: Vec<_> = ledger.state.asks.rows().map(|ask| ask.status).collect();
    assert_eq!(statuses, [AskStatus::Completed, AskStatus::Voided, AskStatus::Open]);
}

#[test]
fn revoking_ends_a_job_under_way_and_is_asked_for_again_by_a_redo() {
    let (mut ledger, job) = given_steps(&[&ask("ok", "to = 'consent'"), WORK]);
    let link = ledger.link(job);
    ledger.revoke(&link).then_refused(Code::WrongStatus);
    ledger.act(job).done();
    let mut early = ledger.clone();
    early.revoke(&link).then(&["ask.revoked", "job.ended", "payment.released"]);
    early.revoke(&link).then(&[]);

    ledger.work().done();
    ledger.revoke(&link).then(&["ask.revoked"]);
    ledger.send_back(job).then(&["job.sent_back", "ask.opened", "job.waiting"]);
    ledger.act(job).done();
    ledger.work().then(&["work.completed", "job.delivered"]);
}

#[test]
fn a_grant_runs_out_and_a_signature_cannot_be_revoked() {
    let (mut ledger, job) = given_steps(&[&ask("may", GRANT), &ask("sign", "to = 'sign'"), WORK]);
    ledger.act(job).done();
    ledger.act(job).done();
    assert_eq!(ledger.job(job).people.grants["may"], ledger.now + HOUR);
    ledger.wait(HOUR);
    for link in ledger.links(job) {
        ledger.revoke(&link).then_refused(Code::WrongStatus);
    }
}
