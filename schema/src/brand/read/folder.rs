//! Finds a brand's files on disk. Names match in any letter case, as on macOS and Windows.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    Brand, FILE_BYTES_MAX, File, Mistakes, SERVICES_FOLDER, SERVICES_MAX, SETTINGS_FILE,
    check_count, document::too_large, read_brand,
};

pub fn load(folder: &Path) -> Result<Brand, Mistakes> {
    let mut mistakes = Mistakes::default();
    let Some(entries) = list(folder, &mut mistakes) else { return Err(mistakes) };
    let find = |wanted| entries.iter().find(|(name, _)| name == wanted).map(|(_, path)| path);

    let Some(settings) = find(SETTINGS_FILE) else {
        let advice =
            "There is no such file. Name a brand's folder, or make one: jobledger init DIR";
        mistakes.in_file(folder.join(SETTINGS_FILE).display(), advice);
        return Err(mistakes);
    };
    let settings = open(settings, &mut mistakes);

    let services = find(SERVICES_FOLDER).map(|path| service_paths(path, &mut mistakes));
    let services = services.unwrap_or_default();
    check_count(folder.join(SERVICES_FOLDER).display(), services.len(), &mut mistakes);
    let files: Vec<_> = (services.into_iter().take(SERVICES_MAX))
        .filter_map(|(id, path)| Some((id, open(&path, &mut mistakes)?)))
        .collect();
    read_brand(settings, files.into_iter(), mistakes)
}

/// Each Service's id and path. Other files, such as notes and editors' backups, are passed over.
fn service_paths(folder: &Path, mistakes: &mut Mistakes) -> Vec<(String, PathBuf)> {
    let mut services = Vec::new();
    for (name, path) in list(folder, mistakes).unwrap_or_default() {
        if let Some(id) = name.strip_suffix(".toml") {
            services.push((id.into(), path));
        } else if name.ends_with(".toml.txt") {
            mistakes.in_file(path.display(), "An editor added .txt to its name. Take that off.");
        }
    }
    services
}

/// The entries of `folder` that are not hidden, sorted, each with its name in lower case.
fn list(folder: &Path, mistakes: &mut Mistakes) -> Option<Vec<(String, PathBuf)>> {
    let named =
        |entry: fs::DirEntry| (entry.file_name().to_string_lossy().to_lowercase(), entry.path());
    let entries = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| entry.map(named)).collect::<io::Result<Vec<_>>>());
    let mut entries = entries
        .map_err(|error| mistakes.in_file(folder.display(), unreadable("folder", &error)))
        .ok()?;
    entries.retain(|(name, _)| !name.starts_with('.'));
    entries.sort();
    Some(entries)
}

fn open(path: &Path, mistakes: &mut Mistakes) -> Option<File> {
    let text = read_text(path).map_err(|advice| mistakes.in_file(path.display(), advice)).ok()?;
    Some(File { path: path.display().to_string(), text })
}

fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable("file", &error))?;
    if bytes.len() > FILE_BYTES_MAX {
        return Err(too_large());
    }
    String::from_utf8(bytes).or(Err("It is not UTF-8 text. Save it as UTF-8.".into()))
}

fn unreadable(thing: &str, error: &io::Error) -> String {
    format!("The {thing} cannot be read: {error}. Check its path and its permissions.")
}
