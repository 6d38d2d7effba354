//! What is on sale: the list of Services and each one's manifest.

use jobledger_projections::catalog::{Catalog, Definition, Edition};
use jobledger_schema::{
    Cents, Dollars, Exact, Mode,
    brand::{Brand, Charged, Percent, Service, Span},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    log::Head,
    operations::{
        Call, Context, List,
        arguments::{excerpt, suggestion},
        input::{ById, Nothing},
        next::tool_name,
        operations,
    },
    rules::{Code, Error, Result},
};

const IN_THE_TOOLS: &str =
    "an agent finds each Service in its order tool, and its terms in an OFFER";

operations! {
    LIST = list(Nothing) -> Storefront, "service.list", Get "/"
        .reads("Lists the Services on sale.")
        .public_by_version()
        .no_tool(IN_THE_TOOLS);
    GET = get(ById<String>) -> Manifest, "service.get", Get "/{id}.json"
        .reads("Reads a Service's manifest: its price, terms, input and output.")
        .public_by_version()
        .no_tool(IN_THE_TOOLS);
    DEFINITIONS = definitions(Nothing) -> Definitions, "service.definitions", Get "/definitions"
        .reads("Reads every Service's whole definition, and the versions that are served.")
        .public_by_version()
        .no_tool(IN_THE_TOOLS);
}

pub(super) fn find_service<'e>(edition: &'e Edition, id: &str) -> Result<&'e Definition> {
    edition.services.get(id).ok_or_else(|| {
        let advice = suggestion(id, edition.services.keys().map(String::as_str));
        let reason = format!("{} has no Service {}.{advice}", edition.settings.name, excerpt(id));
        Error::refused(Code::NotFound, reason).param("service")
    })
}

/// A Service as an order would meet it: the pinned version's definition, at today's price.
pub(super) fn as_sold(call: &Context, catalog: &Catalog, id: &str) -> Result<Service> {
    Ok(catalog.as_sold(&find_service(call.edition(catalog)?, id)?.service))
}

#[derive(Serialize, JsonSchema)]
pub struct Manifest {
    pub id: String,
    pub name: String,
    description: Option<String>,
    price: Price,
    surfaces: Surfaces,
    /// JSON Schemas. With no `output`, any object is delivered.
    #[schemars(with = "Map<String, Value>")]
    input: Value,
    #[schemars(with = "Option<Map<String, Value>>")]
    output: Option<Value>,
    terms: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Price {
    per: String,
    /// To the nearest cent.
    cents: Cents,
    /// Exactly: a price per unit may have six decimals.
    usd: Exact,
    /// The least that a job costs.
    minimum_usd: Dollars,
    #[schemars(with = "String")]
    within: Span,
    #[schemars(with = "Option<String>")]
    ai_cap: Option<Percent>,
    #[schemars(with = "String")]
    final_after: Span,
    charged: Charged,
    sentence: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Surfaces {
    route: String,
    tool: Option<String>,
}

impl Manifest {
    fn new(call: &Context, service: Service) -> Self {
        Self {
            surfaces: Surfaces {
                route: format!(r#"POST /jobs {{"service":"{}"}}"#, service.id),
                tool: tool_name(&call.node, &super::orders::ORDER, Some(&service.id)),
            },
            input: service.input_schema(),
            output: service.output.as_ref().map(|fields| fields.json_schema()),
            terms: service.terms(),
            price: Price {
                per: service.per.word().into(),
                cents: service.price,
                usd: service.exact_price(),
                minimum_usd: Dollars(service.least()),
                sentence: service.sentence(),
                within: service.within,
                ai_cap: service.ai_cap,
                final_after: service.final_after,
                charged: service.charged,
            },
            id: service.id,
            name: service.name,
            description: service.description,
        }
    }
}

async fn get(call: Call, input: ById<String>) -> Result<Manifest> {
    let service = as_sold(&call, &*call.node.fresh_catalog().await?, &input.id);
    Ok(Manifest::new(&call, service.map_err(|refusal| refusal.param("id"))?))
}

#[derive(Serialize, JsonSchema)]
pub struct Storefront {
    brand: String,
    version: String,
    pub mode: Mode,
    #[serde(flatten)]
    pub services: List<Manifest>,
}

async fn list(call: Call, _: Nothing) -> Result<Storefront> {
    let head_seq = Head::read(&call.log().db).await?.seq;
    let catalog = call.node.fresh_catalog().await?;
    let Brand { settings, services } = catalog.brand_as_sold(call.edition(&catalog)?);
    let data = services.into_values().map(|service| Manifest::new(&call, service)).collect();
    Ok(Storefront {
        brand: settings.name,
        version: settings.version,
        mode: catalog.identity()?.mode,
        services: call.list(data, head_seq),
    })
}

#[derive(Serialize, JsonSchema)]
pub struct Definitions {
    brand: String,
    version: String,
    /// The versions that a request, a key or a watch may pin.
    versions: Vec<String>,
    /// As `service.published` records them.
    #[schemars(with = "Vec<Map<String, Value>>")]
    services: Vec<Service>,
}

async fn definitions(call: Call, _: Nothing) -> Result<Definitions> {
    let catalog = call.node.fresh_catalog().await?;
    let Brand { settings, services } = catalog.brand_as_sold(call.edition(&catalog)?);
    Ok(Definitions {
        brand: settings.name,
        version: settings.version,
        versions: catalog.versions().into_iter().map(String::from).collect(),
        services: services.into_values().collect(),
    })
}
