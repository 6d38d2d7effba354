//! Values against fields.

use serde_json::json;

use super::*;

fn check(kind: &str, value: &str) -> Result<(), Misfit> {
    let fields = service(&file("", &format!("a = {kind}"))).input;
    fields.check(&object(&format!("{{\"a\":{value}}}")), &[])
}

#[test]
fn each_type_takes_its_own_values_and_no_others() {
    let types: &[(&str, &[&str], &[&str])] = &[
        ("'text'", &[r#""""#, r#""\u0000 é 🙂""#], &["1", "[]"]),
        ("'number'", &["0", "-2.5", "1e3"], &[r#""1""#, "1e999"]),
        ("'integer'", &["-3", "3.0", "1e2"], &["2.5", "1e-2", "1e999", "9223372036854775808"]),
        ("'boolean'", &["false"], &[r#""true""#, "0"]),
        ("'date'", &[r#""2028-02-29""#], &[r#""2026-02-29""#, r#""2026-1-5""#, r#""01/02/2026""#]),
        (
            "'email'",
            &[r#""a.b+c@example.com""#],
            &[r#""a@b""#, r#""A<a@example.com>""#, r#""a@example.com\n""#],
        ),
        (
            "'url'",
            &[r#""https://example.com/a?b#c""#, r#""HTTP://[::1]:80/r%C3%A9sum%C3%A9""#],
            &[
                r#""javascript://a""#,
                r#""example.com""#,
                r#""https://""#,
                r#""http://a/b c""#,
                r#""http://a/\"""#,
                r#""http://a/<b>""#,
                r#""http://a\\b""#,
                r#""http://a/%6G""#,
                r#""http://a/é""#,
                r#""http://a/?b=[1]""#,
                r#""http:///a""#,
            ],
        ),
        (
            "'language'",
            &[r#""de""#, r#""FR-ca""#, r#""zh-Hant-TW""#, r#""es-419""#],
            &[r#""french""#, r#""fr_CA""#, r#""""#, r#""é""#],
        ),
        ("'file'", &[r#"{"name":"a","url":"https://example.com/a"}"#], &[r#""a.pdf""#]),
        ("'person'", &[r#"{"name":"A","email":"a@example.com"}"#], &[r#""a@example.com""#]),
        ("{ type = 'enum', values = ['x', 'y'] }", &[r#""y""#], &[r#""Y""#, r#""z""#]),
        ("{ type = 'list', of = 'integer' }", &["[]", "[1,2]"], &["1"]),
    ];
    for (kind, fitting, misfitting) in types {
        for value in *fitting {
            assert_eq!(check(kind, value), Ok(()), "{kind} {value}");
        }
        for value in *misfitting {
            let misfit = check(kind, value).expect_err(value);
            assert!(misfit.param == "a" && misfit.reason.starts_with("a must be "), "{misfit:?}");
        }
    }
}

#[test]
fn a_misfit_names_its_place_inside_a_value() {
    let people = "{ type = 'list', of = 'person' }";
    for (kind, value, param, cause) in [
        ("'file'", r#"{"url":"a","name":"a"}"#, "a.url", "must be an http or https URL"),
        ("'file'", r#"{"url":"https://example.com"}"#, "a.name", "is required."),
        (
            "'url'",
            r#""https://example.com/a|b""#,
            "a",
            "must be an http or https URL with no spaces, such as https://example.com/a.pdf: percent-encode",
        ),
        ("'integer'", r#""3""#, "a", "must be a whole number: drop the quotes."),
        ("'integer'", r#""3.5""#, "a", "must be a whole number."),
        ("'file'", r#"{"uri":"a"}"#, "a.uri", "is not a known field. The nearest is url."),
        ("{ type = 'list', of = 'text' }", r#"["a","b",null]"#, "a[2]", "must be text."),
        (people, r#"[{"name":"A","email":"a"}]"#, "a[0].email", "must be an email address"),
    ] {
        let misfit = check(kind, value).unwrap_err();
        assert_eq!((misfit.param.as_str(), misfit.missing.len()), (param, 0));
        assert!(misfit.reason.starts_with(&format!("{param} {cause}")), "{misfit}");
    }
}

#[test]
fn null_is_absent_and_every_missing_field_is_listed() {
    assert_eq!(check("{ type = 'text', required = false }", "null"), Ok(()));
    let misfit = service(EVERYTHING).input.check(&object(r#"{"pages":1,"to":null}"#), &[]);
    let missing = vec!["document".into(), "to".into()];
    let reason = "document is required.".into();
    assert_eq!(misfit, Err(Misfit { param: "document".into(), reason, missing }));
}

#[test]
fn an_unknown_field_is_refused_with_the_nearest_name() {
    let input = service(EVERYTHING).input;
    let refuse = |name: &str| {
        input.check(&Map::from_iter([(name.into(), json!(1))]), ORDER_FIELDS).unwrap_err()
    };
    assert_eq!(
        refuse("documnet").reason,
        "documnet is not a known field. The nearest is document."
    );
    assert_eq!(refuse("maxUsd").reason, "maxUsd is not a known field. The nearest is max_usd.");
    assert_eq!(refuse("max_usd").param, "max_usd");
    assert_eq!(refuse(&"é".repeat(100_000)).param, "é".repeat(100));
}

#[test]
fn a_sample_fills_every_field_and_can_be_ordered() {
    let service = service(EVERYTHING);
    for fields in [&service.input, service.output.as_ref().unwrap()] {
        assert_eq!(fields.check(&fields.sample(), &[]), Ok(()));
        assert!(fields.sample().keys().eq(fields.iter().map(|field| &field.name)));
    }
    assert_eq!(service.amount(&service.input.sample()), Ok(service.price));
}

#[test]
fn the_schema_stands_alone_and_keeps_the_order_of_the_file() {
    let expected = json!({
        "type": "object",
        "properties": {
            "pages": { "type": "integer" },
            "document": {
                "type": "object",
                "properties": {
                    "url": { "type": "string", "format": "uri" },
                    "name": { "type": "string" },
                },
                "required": ["url", "name"],
                "additionalProperties": false,
            },
            "to": { "type": "string", "description": "a BCP 47 tag, such as fr-CA" },
            "tone": { "type": "string", "enum": ["plain", "formal"] },
            "tags": {
                "type": "array",
                "items": { "type": "string" },
                "description": "For your own search.",
            },
        },
        "required": ["pages", "document", "to"],
        "additionalProperties": false,
    });
    assert_eq!(service(EVERYTHING).input.json_schema().to_string(), expected.to_string());
}
