//! Which changes to a Service break.

use super::*;

/// The changes from one file to another, with `!` before those that break.
fn changes(old: &str, new: &str) -> Vec<String> {
    let marked = |it: Change| format!("{}{}", if it.breaking { "!" } else { "" }, it.change);
    diff([&service(old)], [&service(new)]).into_iter().map(marked).collect()
}

#[test]
fn a_field_breaks_when_removed_newly_required_retyped_or_short_of_a_value() {
    let optional = "a = { type = 'text', required = false }";
    let list = |of| format!("a = {{ type = 'list', of = '{of}' }}");
    let one_of = |values| format!("a = {{ type = 'enum', values = {values} }}");
    for (old, new, expected) in [
        ("a = 'text'", "", "!input.a was removed"),
        (optional, "", "!input.a was removed"),
        ("", "a = 'text'", "!input.a is new, and required"),
        ("", optional, "input.a is new, and optional"),
        (optional, "a = 'text'", "!input.a is now required"),
        ("a = 'integer'", "a = 'number'", "!input.a changed type from integer to number"),
        ("a = 'text'", &list("text"), "!input.a changed type from text to list"),
        (&list("text"), &list("url"), "!input.a[] changed type from text to url"),
        (&one_of("['x', 'y']"), &one_of("['x']"), "!input.a lost the value y"),
        (&one_of("['x']"), &one_of("['y', 'x']"), "input.a gained the value y"),
    ] {
        assert_eq!(changes(&file("", old), &file("", new)), [expected]);
        let output = |fields| file("", &format!("[output]\nb = 'text'\n{fields}"));
        assert_eq!(changes(&output(old), &output(new)), [expected.replace("input", "output")]);
    }
}

#[test]
fn a_field_made_optional_breaks_only_those_who_read_it() {
    let both = |field| file("", &format!("{field}\n[output]\n{field}"));
    assert_eq!(
        changes(&both("a = 'text'"), &both("a = { type = 'text', required = false }")),
        ["input.a is now optional", "!output.a is now optional"]
    );
}

#[test]
fn declaring_an_output_breaks_and_so_does_dropping_it() {
    let (any, declared) = (file("", ""), file("", "[output]\na = 'text'"));
    assert_eq!(changes(&any, &declared), ["!output is now limited to its fields"]);
    assert_eq!(changes(&declared, &any), ["!output is no longer declared"]);
}

#[test]
fn terms_and_steps_are_listed_and_do_not_break() {
    let steps = |ids: [&str; 3]| ids.map(|id| format!("[[steps]]\nid = '{id}'\ndo = 'work'\n"));
    let old = file("", &steps(["a", "b", "c"]).concat());
    let new = file("revisions = 2", &(steps(["d", "b", "a"]).concat() + "attempts = 9"));
    assert_eq!(
        changes(&old, &new.replace("49", "50")),
        [
            "price changed from $49 to $50",
            "revisions changed from none to 2",
            "the step a changed",
            "the step c was removed",
            "the step d is new",
            "the steps are in a different order",
        ]
    );
    assert!(changes(EVERYTHING, EVERYTHING).is_empty());
}

#[test]
fn a_removed_service_breaks_and_a_new_one_does_not() {
    let one = service(EVERYTHING);
    let breaks = |changes: Vec<Change>| changes.iter().map(|it| it.breaking).collect::<Vec<_>>();
    assert_eq!((breaks(diff([&one], [])), breaks(diff([], [&one]))), (vec![true], vec![false]));
}
