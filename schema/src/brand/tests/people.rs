//! Asks, tasks and submit steps: their mistakes, their warnings and their words.

use super::{mistakes::assert_mistake, *};
use crate::Act;

/// An input with two people, and then steps. The last of them is on line 12.
fn ending_with(step: &str) -> String {
    let input = "input = { client = 'person', heir = { type = 'person', required = false } }";
    format!(
        "name = 'A'\nprice = 49\n{input}\noutput = {{ document = 'file' }}\n\nsteps = [
        {{ id = 'go', do = 'ask', to = 'decide', choices = ['yes', 'no'] }},
        {{ id = 'who', do = 'ask', to = 'direct', when = {{ go = 'yes' }} }},
        {{ id = 'facts', do = 'ask', to = 'answer', items = [{{ id = 'a', label = 'A?' }}] }},
        {{ id = 'draft', do = 'work' }},\n
        {{ id = 'z', {step} }},\n]"
    )
}

#[test]
fn mistakes_in_asks_and_tasks() {
    for (step, cause) in [
        ("do = 'ask'", "`to` is missing"),
        ("do = 'ask', to = 'attest'", "\"direct\" or \"grant\""),
        ("do = 'task', to = 'review'", "\"attest\", \"sign\" or \"work\""),
        ("do = 'ask', to = 'answer'", "`items` is missing"),
        ("do = 'ask', to = 'upload', items = [{ id = 'a' }]", "`label` is missing"),
        (
            "do = 'ask', to = 'sign', items = [{ id = 'a', label = 'A' }, { id = 'a', label = 'B' }]",
            "also has the id",
        ),
        ("do = 'ask', to = 'decide', choices = ['yes']", "at least two"),
        ("do = 'ask', to = 'sign', choices = ['a', 'b']", "`choices` is not a known key"),
        ("do = 'ask', to = 'grant', scope = 'File it'", "`lasts` is missing"),
        ("do = 'ask', to = 'sign', verify = 'sms'", "\"known_email\""),
        ("do = 'ask', to = 'sign', party = 'draft'", "an input of type person"),
        ("do = 'ask', to = 'sign', party = 'heir'", "Make it required"),
        ("do = 'ask', to = 'sign', party = 'who'", "the same `when`"),
        ("do = 'work', when = { draft = 'yes' }", "earlier step that decides"),
        ("do = 'work', when = { go = 'maybe' }", "Its choices are: yes, no"),
        ("do = 'work', shows = ['draft']", "`shows` is not a known key"),
        ("do = 'task', to = 'sign', shows = ['z.document']", "an earlier step"),
        ("do = 'task', to = 'sign', shows = ['input.cleint']", "are: client, heir"),
        ("do = 'task', to = 'sign', shows = ['facts.b']", "are: a"),
        ("do = 'task', to = 'sign', shows = ['draft.documnet']", "[output] has no `documnet`"),
    ] {
        assert_mistake(&ending_with(step), 12, cause);
    }
    let sound = ending_with("do = 'submit'");
    assert_mistake(&sound.replace("'z'", "'input'"), 12, "the order's input");
    assert_mistake(&format!("charged = 'on receipt'\ncharged_on = 'draft'\n{sound}"), 2, "submit");
    let idle = ending_with("do = 'signal'").replace("'work'", "'work', when = { go = 'no' }");
    assert_mistake(&idle, 6, "pass over all the work");
}

#[test]
fn the_paths_through_a_service_are_bounded() {
    let fork = |n| {
        format!(
            "{{ id = 'd{n}', do = 'ask', to = 'decide', choices = ['a', 'b'] }}, \
             {{ id = 'w{n}', do = 'work', when = {{ d{n} = 'a' }} }},"
        )
    };
    let steps = format!("steps = [{}]", (0..40).map(fork).collect::<String>());
    assert_mistake(&file(&steps, ""), 3, "over 256 paths");
}

#[test]
fn a_persons_act_that_is_left_to_the_link_is_warned_of() {
    let warnings =
        |step: &str| Brand::parse(SETTINGS, &[("a", &ending_with(step))]).unwrap().warnings();
    for act in ["'sign'", "'consent'", "'direct'", "'grant', scope = 'File it', lasts = '1d'"] {
        let step = format!("do = 'ask', to = {act}");
        assert!(warnings(&step).is_empty());
        let warned = warnings(&format!("{step}, verify = 'link'"));
        assert!(matches!(&warned[..], [one] if one.starts_with("services/a.toml: At the step z")));
        for level in ["email", "Known_Email"] {
            assert!(warnings(&format!("{step}, verify = '{level}'")).is_empty());
        }
    }
}

#[test]
fn the_words_tell_of_parties_receipts_and_review() {
    let filed = service(&file(
        "charged = 'on receipt'\nreview = 'person'\nsteps = [{ id = 'draft', do = 'work' }, \
         { id = 'ok', do = 'ask', to = 'sign', party = 'client' }, { id = 'file', do = 'submit' }]",
        "client = 'person'",
    ));
    assert_eq!(
        filed.sentence(),
        "$49 per job, within 48 hours plus any wait for you or a party, charged on file's receipt."
    );
    assert_eq!(
        filed.terms(),
        "Charged on file's receipt. Cancel at $0 until submitting starts. It waits up to 7 days for \
         the client to sign, or ends. A person reviews it before delivery. It cannot be sent back. \
         Final 7 days after delivery."
    );
    let maybe = ending_with("do = 'submit', when = { go = 'yes' }");
    let terms = service(&format!("charged = 'on receipt'\n{maybe}")).terms();
    for term in [
        "or on acceptance if there is none",
        "may wait",
        "Unless it has a receipt",
        "Accepted for you",
    ] {
        assert!(terms.contains(term), "{terms}");
    }
}

#[test]
fn an_asks_stored_form_is_pinned_and_reads_back() {
    let service = service(&ending_with(
        "do = 'ask', to = 'grant', party = 'who', when = { go = 'yes' }, shows = ['draft.document'], \
         scope = 'File it', lasts = '30d'",
    ));
    let stored = concat!(
        r#"{"id":"z","do":"ask","to":"grant","party":{"directed":"who"},"expires":"7d","#,
        r#""verify":"link","live_verify":"email","#,
        r#""shows":[{"source":"draft","field":"document"}],"items":[],"#,
        r#""choices":[],"permission":{"scope":"File it","lasts":"30d"},"when":{"go":"yes"}}"#,
    );
    assert_eq!(serde_json::to_string(&service.steps[4]).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Step>(stored).unwrap(), service.steps[4]);
    assert_eq!(service.requests().last().unwrap().1.to, Act::Grant);
    let released: Step =
        serde_json::from_str(&stored.replace(r#""live_verify":"email","#, "")).unwrap();
    assert!(released.action.request().unwrap().trusts_the_link());
}
