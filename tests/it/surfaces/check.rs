//! `check`, `diff` and `sdk`, none of which needs a database.

use std::fs;

use serde_json::{Value, json};

use super::write_settings;
use crate::support::{Ran, Setup};

const NOTE: &str = "name = 'Note'\nprice = 10\n[input]\ntopic = 'text'\n";
const RENAMED: &str = "name = 'Note'\nprice = 12\n[input]\ntitle = 'text'\n";

fn brand() -> Setup {
    Setup::without_database().service("note", NOTE)
}

async fn check(setup: &Setup, more: &[&str]) -> Ran {
    setup.run(&[&["check", "--brand", "brand"], more].concat()).await
}

/// Asserts that the check fails with `code` alone, and gives its findings.
async fn fails(setup: &Setup, more: &[&str], code: &str) -> String {
    let ran = check(setup, more).await;
    assert_eq!(ran.status.code(), Some(1), "{ran:?}");
    assert_eq!(ran.stderr, format!("error: the check failed: {code}\n"));
    assert!(ran.stdout.starts_with(&format!("{code}: ")), "{ran:?}");
    ran.stdout
}

#[tokio::test]
async fn every_example_brand_passes_and_so_does_a_new_one() {
    let setup = Setup::without_database();
    setup.run(&["init", "fresh"]).await.succeeded();
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/brands")).unwrap();
    let folders = examples.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    for folder in folders.chain([setup.dir().join("fresh")]) {
        let printed = setup.run(&["check", "--brand", folder.to_str().unwrap()]).await.succeeded();
        assert!(printed.contains(" passes: "), "{printed}");
    }
}

#[tokio::test]
async fn a_mistake_is_brand_invalid() {
    let setup = brand().service("note", &NOTE.replace("price", "prise"));
    assert!(fails(&setup, &[], "brand_invalid").await.contains("note.toml:2"));
}

#[tokio::test]
async fn a_signature_by_link_alone_is_a_warning() {
    let steps = "[[steps]]\nid = 'agree'\ndo = 'ask'\nto = 'sign'\nparty = 'buyer'\nverify = 'link'\n\
                 [[steps]]\nid = 'write'\ndo = 'work'";
    let setup = brand().service("note", &format!("{NOTE}{steps}"));
    assert!(check(&setup, &[]).await.succeeded().starts_with("warning: services/note.toml"));
}

#[tokio::test]
async fn many_ways_to_charge_are_instructions_too_long() {
    let charged = |at: usize| ["", "charged = 'on acceptance'\n"][at % 2];
    let add =
        |setup: Setup, at| setup.service(&format!("s{at}"), &format!("{}{NOTE}", charged(at)));
    fails(&(0..60).fold(brand(), add), &[], "instructions_too_long").await;
}

#[tokio::test]
async fn a_crowd_of_long_names_is_toolset_too_large() {
    let add = |setup: Setup, _| setup.service(&format!("s{:032x}", rand::random::<u128>()), NOTE);
    fails(&(0..500).fold(brand(), add), &[], "toolset_too_large").await;
}

#[tokio::test]
async fn a_noun_that_gives_two_rows_one_tool_is_surface_drift() {
    let setup = brand();
    write_settings(&setup, "2026-10-25", "noun = 'event'");
    assert!(fails(&setup, &[], "surface_drift").await.contains("list_events"));
}

#[tokio::test]
async fn a_stale_sdk_is_surface_drift() {
    let (setup, sdk) = (brand(), ["--sdk", "sdk"]);
    assert!(fails(&setup, &sdk, "surface_drift").await.contains("cannot be read"));
    let write = async || setup.run(&["sdk", "--brand", "brand", "--out", "sdk"]).await.succeeded();
    write().await;
    let file = setup.dir().join("sdk/index.ts");
    let source = fs::read_to_string(&file).unwrap();
    fs::write(&file, format!("\u{feff}{}", source.replace('\n', "\r\n"))).unwrap();
    check(&setup, &sdk).await.succeeded();

    fs::write(&file, source.replace("\"job.accept\"", "\"job.bless\"")).unwrap();
    let found = fails(&setup, &sdk, "surface_drift").await;
    assert!(
        found.contains("no call for job.accept") && found.contains("calls job.bless"),
        "{found}"
    );

    write().await;
    setup.write_brand_file("services/note.toml", RENAMED);
    assert!(fails(&setup, &sdk, "surface_drift").await.contains("jobledger sdk --out sdk"));
    write().await;
    check(&setup, &sdk).await.succeeded();
}

#[tokio::test]
async fn the_sdk_is_not_written_over_another_package() {
    let setup = brand();
    fs::write(setup.dir().join("package.json"), "mine").unwrap();
    assert!(setup.run(&["sdk", "--out", "."]).await.failed().contains("nothing was written"));
    assert_eq!(fs::read_to_string(setup.dir().join("package.json")).unwrap(), "mine");
    assert!(!setup.dir().join("index.ts").exists());
}

#[tokio::test]
async fn a_breaking_change_fails_against_a_folder_a_server_and_live_until_the_version_is_new() {
    let node = Setup::new().service("note", NOTE).start().await;
    let (setup, folder) = (brand().service("note", RENAMED), node.setup.brand_dir());
    assert!(check(&setup, &["--against", "live"]).await.failed().contains("live_url"));
    let live_url = format!("live_url = '{}'", node.url);
    for against in [folder.to_str().unwrap(), &node.url, "live"] {
        write_settings(&setup, "2026-10-25", &live_url);
        let found = fails(&setup, &["--against", against], "breaking_change").await;
        assert!(found.contains("note: input.topic was removed") && !found.contains("price"));
        assert_eq!(
            setup.run(&["diff", "--brand", "brand", "--against", against]).await.succeeded(),
            "breaking  note: input.topic was removed\n\
             breaking  note: input.title is new, and required\n\
             safe      note: price changed from $10 to $12\n\
             This needs a version later than 2026-10-25 in brand.toml.\n"
        );
    }
    write_settings(&setup, "2026-10-26", &live_url);
    check(&setup, &["--against", "live"]).await.succeeded();
    let listed = setup.run(&["diff", "--brand", "brand", "--against", "live", "--json"]).await;
    assert_eq!(
        listed.succeeded().parse::<Value>().unwrap()["changes"][0],
        json!({"service": "note", "breaking": true, "change": "input.topic was removed"})
    );
    assert!(setup.run(&["diff", "--against", &node.url]).await.failed().contains("not lingua"));
}
