//! From a brand's files to a [`Brand`].
//!
//! The TOML is walked by hand instead of deserialized. That costs a line per key, and buys every
//! mistake at once, each with its line and its fix, and prices read from their digits.

mod document;
mod fields;
mod folder;
mod names;
mod people;
mod references;
mod service;
mod steps;
mod subject;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use self::document::{File, Node, Table};
use super::{
    Brand, Mistakes, Service, Settings, ToolGroup,
    check::{is_date, is_web_address},
};

const FILE_BYTES_MAX: usize = 64 * 1024;
const SERVICES_MAX: usize = 1000;
const NOUN_DEFAULT: &str = "job";
const SETTINGS_FILE: &str = "brand.toml";
const SERVICES_FOLDER: &str = "services";

impl Brand {
    /// Reads `brand.toml` and `services/*.toml` in `folder`.
    pub fn load(folder: &Path) -> Result<Self, Mistakes> {
        folder::load(folder)
    }

    /// Reads a brand from the text of `brand.toml`, and each Service's id and text.
    pub fn parse(brand_toml: &str, services: &[(&str, &str)]) -> Result<Self, Mistakes> {
        let settings = File { path: SETTINGS_FILE.into(), text: brand_toml.into() };
        let services = services.iter().map(|&(id, text)| {
            (id.into(), File { path: format!("{SERVICES_FOLDER}/{id}.toml"), text: text.into() })
        });
        let mut mistakes = Mistakes::default();
        check_count(SERVICES_FOLDER, services.len(), &mut mistakes);
        read_brand(Some(settings), services, mistakes)
    }
}

fn check_count(folder: impl std::fmt::Display, services: usize, mistakes: &mut Mistakes) {
    if services == 0 {
        mistakes.in_file(folder, "There are no Services. Add one, such as translation.toml.");
    } else if services > SERVICES_MAX {
        let advice = format!("A brand has at most {SERVICES_MAX} Services. Split it in two.");
        mistakes.in_file(folder, advice);
    }
}

/// `mistakes` has those found so far, such as why there is no `settings` file.
fn read_brand(
    settings: Option<File>,
    files: impl Iterator<Item = (String, File)>,
    mut mistakes: Mistakes,
) -> Result<Brand, Mistakes> {
    let settings = settings.and_then(|file| file.read(&mut mistakes, read_settings));
    let mut services: BTreeMap<String, Service> = BTreeMap::new();
    let mut paths_by_tool = BTreeMap::new();
    for (id, file) in files {
        let id = id.to_lowercase();
        if let Err(advice) = names::check_service_id(&id) {
            mistakes.in_file(&file.path, advice);
        }
        if let Some(other) = paths_by_tool.insert(id.replace('-', "_"), file.path.clone()) {
            let advice = format!("Its id and {other}'s give the same tool name. Rename one file.");
            mistakes.in_file(&file.path, advice);
        }
        let service = file.read(&mut mistakes, |table| service::read(&id, table));
        let omits_ai = settings.as_ref().is_some_and(|it| it.omits_ai);
        services.extend(service.map(|service| (id, Service { omits_ai, ..service })));
    }
    match settings {
        Some(settings) if mistakes.0.is_empty() => Ok(Brand { settings, services }),
        _ => Err(mistakes),
    }
}

fn read_settings(table: &mut Table<'_>) -> Option<Settings> {
    let name = table.require("name", "\"lingua\"").and_then(names::title);
    let version = table.require("version", "\"2026-10-25\"").and_then(version);
    let noun = table.get("noun").and_then(names::noun).unwrap_or_else(|| NOUN_DEFAULT.into());
    let one_order_tool = table.get("one_order_tool").and_then(Node::boolean).unwrap_or(false);
    let tools = table.get("tools").and_then(tool_groups).unwrap_or_default();
    let retired = table.get("retired").and_then(|node| retired(node, version.as_deref()));
    let (retired, live_url) = (retired.unwrap_or_default(), table.get("live_url").and_then(server));
    let omits_ai = table.get("ai_wording").and_then(Node::boolean) == Some(false);
    let topup_url = table.get("topup_url").and_then(page);
    let open_signup = table.get("signup").and_then(is_open).unwrap_or(false);
    Some(Settings {
        open_signup,
        omits_ai,
        topup_url,
        name: name?,
        version: version?,
        noun,
        retired,
        live_url,
        one_order_tool,
        tools,
    })
}

fn is_open(node: Node<'_>) -> Option<bool> {
    match node.value.as_str().map(|word| word.trim().to_lowercase()).as_deref() {
        Some("open") => Some(true),
        Some("closed") => Some(false),
        _ => node.refuse("Write \"open\" to let anyone become a buyer, or \"closed\"."),
    }
}

fn tool_groups(node: Node<'_>) -> Option<BTreeSet<ToolGroup>> {
    const FIX: &str = "Write a list of any of \"clocks\", \"subscriptions\" and \"events\".";
    if node.value.as_array().is_some_and(|groups| groups.is_empty()) {
        return Some(BTreeSet::new());
    }
    let group = |item: Node<'_>| ToolGroup::from_word(&item.phrase()?).or_else(|| item.refuse(FIX));
    Some(node.items(FIX)?.into_iter().filter_map(group).collect())
}

fn retired(node: Node<'_>, current: Option<&str>) -> Option<Vec<String>> {
    if node.value.as_array().is_some_and(|items| items.is_empty()) {
        return Some(Vec::new());
    }
    let items = node.items("Write a list of versions, such as [\"2026-10-25\"].")?;
    let earlier = |item| match version(item)? {
        own if Some(own.as_str()) == current => item.refuse("That is the version on sale."),
        other => Some(other),
    };
    Some(items.into_iter().filter_map(earlier).collect())
}

/// It goes into the log, so it may hold no password.
fn server(node: Node<'_>) -> Option<String> {
    let text = node.text()?;
    let is_bare = |url: url::Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none()
    };
    if text.parse().is_ok_and(is_bare) {
        return Some(text.into());
    }
    node.refuse("Write your server's address, such as \"https://api.example.com\".")
}

fn page(node: Node<'_>) -> Option<String> {
    let text = Some(node.text()?).filter(|text| is_web_address(text)).map(String::from);
    text.or_else(|| node.refuse("Write a page's address, such as \"https://example.com/billing\"."))
}

fn version(node: Node<'_>) -> Option<String> {
    let date = node.value.as_datetime().map(ToString::to_string);
    let date = date.or_else(|| node.value.as_str().map(|text| text.trim().into()));
    date.filter(|date| is_date(date))
        .or_else(|| node.refuse("Write a date as year-month-day, such as \"2026-10-25\"."))
}
