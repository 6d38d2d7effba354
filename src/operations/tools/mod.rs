//! The operations as tools for agents: which ones a brand has, what they are called, and what they cost.
//!
//! This is below the MCP surface because every answer's `next` names a tool, and an order's name
//! depends on how large the whole list is.

mod definition;

use std::sync::{Arc, RwLock};

use indexmap::IndexMap;
use jobledger_schema::{Mode, Seq, brand::Brand};
use serde_json::Value;

use super::{AnyOperation, Node, Tool, Toolset, call::edition};
use crate::rules::{Code, Error, Result};

/// What the buyer's toolset may take of an agent's context.
pub const TOKENS_MAX: usize = 8_000;
const ORDER_TOOLS_MAX: usize = 12;
const TOKENS_WITH_ORDER_TOOLS_MAX: usize = TOKENS_MAX / 4 * 3;
/// A list of tools is mostly the registry's own schemas, whose bytes per token lie between these.
const BYTES_PER_TOKEN: (usize, usize) = (3, 6);

/// A brand's tools, by name, in the order of the operations.
pub struct Tools {
    operations: &'static [&'static AnyOperation],
    pub brand: Brand,
    pub mode: Mode,
    /// Whether one tool orders every Service, rather than one for each.
    pub has_one_order_tool: bool,
    by_name: IndexMap<String, Entry>,
}

pub struct Entry {
    pub operation: &'static AnyOperation,
    pub toolset: Toolset,
    /// The Service that its name stands for.
    pub service: Option<String>,
}

impl Tools {
    pub fn new(
        operations: &'static [&'static AnyOperation],
        brand: Brand,
        mode: Mode,
    ) -> Result<Self> {
        let must_share = brand.settings.one_order_tool || brand.services.len() > ORDER_TOOLS_MAX;
        let tools = Self::arranged(operations, brand, mode, must_share);
        if must_share || !tools.is_past(TOKENS_WITH_ORDER_TOOLS_MAX)? {
            return Ok(tools);
        }
        Ok(Self::arranged(operations, tools.brand, mode, true))
    }

    fn arranged(
        operations: &'static [&'static AnyOperation],
        brand: Brand,
        mode: Mode,
        has_one_order_tool: bool,
    ) -> Self {
        let mut tools =
            Self { operations, brand, mode, has_one_order_tool, by_name: IndexMap::new() };
        for operation in operations {
            let Some(toolset) = tools.toolset_of(operation) else { continue };
            let services = match tools.is_named_for_a_service(operation) {
                true => tools.brand.services.keys().cloned().map(Some).collect(),
                false => vec![None],
            };
            for service in services {
                if let Some(name) = tools.name(operation, service.as_deref()) {
                    tools.by_name.entry(name).or_insert(Entry { operation, toolset, service });
                }
            }
        }
        tools
    }

    /// A brand can move a noun's sandbox tools to the buyer, apart from those that live mode refuses.
    fn toolset_of(&self, operation: &AnyOperation) -> Option<Toolset> {
        let Tool::Named(_, toolset) = operation.for_agents() else { return None };
        let mut groups = self.brand.settings.tools.iter();
        let is_moved = groups
            .any(|group| group.as_str().strip_suffix('s') == Some(operation.noun()))
            && (self.mode == Mode::Test || !operation.codes().contains(&Code::NotLive));
        Some(if is_moved { Toolset::Buyer } else { toolset })
    }

    pub fn is_named_for_a_service(&self, operation: &AnyOperation) -> bool {
        operation.takes_service_fields && !self.has_one_order_tool
    }

    /// The tool that calls `operation`, for `service` if it orders one.
    pub fn name(&self, operation: &AnyOperation, service: Option<&str>) -> Option<String> {
        let Tool::Named(name, _) = operation.for_agents() else { return None };
        if !self.is_named_for_a_service(operation) {
            return Some(self.with_noun(name));
        }
        let id = service.filter(|id| self.brand.services.contains_key(*id))?;
        Some(name.replace("{noun}", &id.replace('-', "_")))
    }

    /// The tool that orders a Service.
    pub fn order_name(&self, service: &str) -> Option<String> {
        self.name(self.operations.iter().find(|it| it.takes_service_fields)?, Some(service))
    }

    /// Every tool that orders a Service.
    pub fn order_names(&self) -> Vec<&str> {
        let orders =
            self.listed(Toolset::Buyer).filter(|(_, it)| it.operation.takes_service_fields);
        orders.map(|(name, _)| name).collect()
    }

    pub fn with_noun(&self, text: &str) -> String {
        text.replace("{noun}", &self.brand.settings.noun)
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name)
    }

    /// Whether a caller that asked for `toolset` has this tool.
    pub fn offers(&self, entry: &Entry, toolset: Toolset) -> bool {
        entry.toolset == Toolset::Buyer || (toolset == Toolset::Sandbox && self.mode == Mode::Test)
    }

    pub fn listed(&self, toolset: Toolset) -> impl Iterator<Item = (&str, &Entry)> {
        let all = self.by_name.iter().map(|(name, entry)| (name.as_str(), entry));
        all.filter(move |(_, entry)| self.offers(entry, toolset))
    }

    /// The `tools` of `tools/list`.
    pub fn definitions(&self, toolset: Toolset) -> Value {
        self.listed(toolset).map(|(name, entry)| self.definition(name, entry)).collect()
    }

    /// The buyer's toolset in `cl100k_base` tokens. The vocabulary takes tens of megabytes, so it is
    /// loaded for this count alone.
    pub fn token_count(&self) -> Result<usize> {
        let vocabulary = tiktoken_rs::cl100k_base().map_err(Error::fault)?;
        Ok(vocabulary.encode_ordinary(&self.definitions(Toolset::Buyer).to_string()).len())
    }

    /// Counts only when the length leaves the answer in doubt.
    fn is_past(&self, tokens: usize) -> Result<bool> {
        let bytes = self.definitions(Toolset::Buyer).to_string().len();
        let (fewest, most) = BYTES_PER_TOKEN;
        Ok(bytes > tokens * most || (bytes > tokens * fewest && self.token_count()? > tokens))
    }
}

/// The tools of the edition on sale, and its seq.
#[derive(Default)]
pub struct ToolsCache(RwLock<Option<(Seq, Arc<Tools>)>>);

impl Node {
    /// The tools of the edition on sale.
    pub fn tools(&self) -> Result<Arc<Tools>> {
        let catalog = self.log.catalog.get();
        let current = catalog.current()?;
        if let Ok(cached) = self.tools.0.read()
            && let Some((_, tools)) = cached.as_ref().filter(|(seq, _)| *seq >= current.seq)
        {
            return Ok(tools.clone());
        }
        let tools = Arc::new(Tools::new(
            self.registry.operations,
            catalog.brand_as_sold(current),
            catalog.identity()?.mode,
        )?);
        if let Ok(mut cached) = self.tools.0.write() {
            *cached = Some((current.seq, tools.clone()));
        }
        Ok(tools)
    }

    /// Today's tools as the log has them now, with the fields of `version` if one is pinned.
    pub async fn tools_at(&self, version: Option<&str>) -> Result<Arc<Tools>> {
        let (catalog, today) = (self.fresh_catalog().await?, self.tools()?);
        if version.is_none() {
            return Ok(today);
        }
        let brand = catalog.brand_as_sold(edition(&catalog, version)?);
        Ok(Arc::new(Tools::arranged(today.operations, brand, today.mode, today.has_one_order_tool)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A brand of `count` Services, each with `fields` inputs.
    fn tools(count: usize, fields: usize) -> Tools {
        let inputs: String = (0..fields).map(|at| format!("field_{at} = \"file\"\n")).collect();
        let service = format!("name = \"A\"\nprice = 1\n[input]\n{inputs}");
        let ids: Vec<_> = (0..count).map(|at| format!("s{at}")).collect();
        let services: Vec<_> = ids.iter().map(|id| (id.as_str(), service.as_str())).collect();
        let brand = Brand::parse("name = \"a\"\nversion = \"2026-10-25\"", &services).unwrap();
        Tools::new(crate::handlers::all(), brand, Mode::Test).unwrap()
    }

    #[test]
    fn order_tools_become_one_exactly_past_their_share_of_the_budget() {
        let mut sizes = (1..).map(|steps| tools(2, steps * 4));
        let last_apart = sizes.by_ref().take_while(|it| !it.has_one_order_tool).last().unwrap();
        let fields = last_apart.brand.services["s0"].input.iter().count();
        let kept_apart =
            Tools::arranged(crate::handlers::all(), tools(2, fields + 4).brand, Mode::Test, false);
        assert!(last_apart.token_count().unwrap() <= TOKENS_WITH_ORDER_TOOLS_MAX);
        assert!(kept_apart.token_count().unwrap() > TOKENS_WITH_ORDER_TOOLS_MAX);
    }

    #[test]
    fn a_token_is_as_many_bytes_as_the_shortcut_assumes() {
        let tools = tools(2, 2);
        let bytes = tools.definitions(Toolset::Buyer).to_string().len();
        let bytes_per_token = bytes / tools.token_count().unwrap();
        assert!((BYTES_PER_TOKEN.0..BYTES_PER_TOKEN.1).contains(&bytes_per_token));
    }

    #[test]
    fn the_one_order_tool_stays_in_budget_with_hundreds_of_services() {
        assert!(tools(300, 5).token_count().unwrap() < TOKENS_MAX);
    }
}
