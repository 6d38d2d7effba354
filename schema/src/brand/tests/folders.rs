//! Brands on disk.

use std::fs;

use super::*;

fn load(files: &[(&str, &[u8])]) -> Result<Brand, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    Brand::load(folder.path()).map_err(|mistakes| mistakes.to_string())
}

#[test]
fn names_match_in_any_case_and_stray_files_are_passed_over() {
    let loaded = load(&[
        ("Brand.TOML", SETTINGS.as_bytes()),
        ("Services/Translation.TOML", EVERYTHING.as_bytes()),
        ("Services/._translation.toml", b"\x00\x05\x16\x07"),
        ("Services/translation.toml~", b"an editor's backup"),
        ("Services/README.md", b"Notes"),
    ]);
    assert_eq!(loaded.unwrap(), Brand::parse(SETTINGS, &[("translation", EVERYTHING)]).unwrap());
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let large = "é".repeat(64 * 1024);
    for (name, bytes, cause) in [
        ("services/b.toml", &b"\xff\xfen\x00"[..], "b.toml: It is not UTF-8"),
        ("services/b.toml", large.as_bytes(), "b.toml: It is larger than 64 KiB"),
        ("services/b.toml", b"\nname = ", "b.toml:2: This is not valid TOML"),
        ("services/b.toml.txt", b"", "b.toml.txt: An editor added .txt"),
        ("services/b.toml/c", b"", "b.toml: The file cannot be read"),
    ] {
        let good = ("services/a.toml", EVERYTHING.as_bytes());
        let report = load(&[("brand.toml", SETTINGS.as_bytes()), good, (name, bytes)]).unwrap_err();
        assert!(
            report.starts_with("the brand has a mistake") && report.contains(cause),
            "{report}"
        );
    }
}

#[test]
fn a_folder_that_is_not_a_brand_says_what_it_lacks() {
    assert!(load(&[]).unwrap_err().contains("brand.toml: There is no such file"));
    assert!(load(&[("brand.toml", SETTINGS.as_bytes())]).unwrap_err().contains("no Services"));
    let absent = Brand::load("no/such/folder".as_ref()).unwrap_err().to_string();
    assert!(absent.contains("no/such/folder: The folder cannot be read"), "{absent}");
}
