//! A schema for each type of event, from its declaration, and their union on `type`.
//!
//! An operation's own schema keeps `data` as any object, since it must stand alone in an agent's
//! list of tools. Only here is there room to spell out every type.

use std::borrow::Cow;

use jobledger_schema::{
    BuyerId, Cents, Dollars, JobId, JobStatus, SubjectId, SubscriptionId, TestClockId, Timestamp,
    event::{
        By, EventType, Member, Object, Part,
        facts::{JobDelivered, JobOrdered},
    },
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::{Description, names::pascal_case, properties, reference_to, without_null};
use crate::{handlers::views::job::PaymentView, operations::schemas};

const EVENT: &str = "Event";
const ENVELOPE: &str = "EventEnvelope";

/// Such as `JobSentBackEvent`.
pub fn name_of(kind: EventType) -> String {
    pascal_case(&kind.as_str().replace('.', "_")) + EVENT
}

impl Description<'_> {
    /// The named objects, with `Event` as the union of a schema for each type.
    pub fn schemas(&self) -> Map<String, Value> {
        let mut envelope = OpenObject::default();
        for it in properties(&self.objects[EVENT]).filter(|it| !["type", "data"].contains(&it.name))
        {
            envelope.add(it.name, it.schema.clone(), it.is_required);
        }
        let mut schemas = self.objects.clone();
        schemas.insert(ENVELOPE.into(), envelope.into());
        let (mut choices, mut mapping) = (Vec::new(), Map::new());
        for (kind, own) in &self.events {
            let (name, whole) = (name_of(*kind), [&reference_to(ENVELOPE), own]);
            choices.push(reference_to(&name));
            mapping.insert(kind.to_string(), reference_to(&name)["$ref"].take());
            schemas.insert(name, json!({ "description": kind.meaning(), "allOf": whole }));
        }
        schemas[EVENT] = json!({
            "description": "Later releases add types and fields: ignore those that you do not know.",
            "oneOf": choices,
            "discriminator": { "propertyName": "type", "mapping": mapping },
        });
        schemas
    }
}

/// For each type, the properties of an event that depend on it.
pub fn by_type() -> Vec<(EventType, Value)> {
    let mut all = Value::from(schemas::of_output::<EveryType>());
    EventType::ALL.iter().map(|&kind| (kind, all["properties"][kind.as_str()].take())).collect()
}

/// Has a property for each type, so that their schemas are written just as an answer's are.
struct EveryType;

impl JsonSchema for EveryType {
    fn schema_name() -> Cow<'static, str> {
        "EveryType".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let types = EventType::ALL.iter().map(|&kind| (kind.as_str(), event(kind, generator)));
        json_schema!({ "properties": types.collect::<Value>() })
    }
}

/// What `views::event` shows of this type.
fn event(kind: EventType, generator: &mut SchemaGenerator) -> Value {
    let (declared, mut event, mut data) =
        (kind.shape(), OpenObject::default(), OpenObject::default());
    macro_rules! schema {
        ($kind:ty) => {
            Value::from(generator.subschema_for::<$kind>())
        };
    }
    event.add("type", json!({ "type": "string", "const": kind }), true);
    data.add("by", schema!(By), true);
    for member in declared.record.iter().filter(|it| it.is_shown) {
        // What is left out while it has its default is never null.
        let schema = described(member, generator);
        let schema = if member.may_be_absent { without_null(&schema) } else { schema };
        data.add(member.name, schema, !member.may_be_absent);
    }
    // An erasure takes these away.
    for member in declared.content.iter().filter(|it| it.is_shown) {
        data.add(member.name, described(member, generator), false);
    }
    match kind {
        EventType::JobOrdered => data.required.push("policy".into()),
        EventType::JobDelivered => {
            data.add(JobDelivered::OUTPUT.name, schema!(Option<Object>), true)
        }
        _ => {}
    }
    for &(part, may_be_absent) in declared.parts {
        let always = !may_be_absent;
        match part {
            Part::Job => {
                if always {
                    event.add("job", schema!(JobId), true);
                    event.add("service", schema!(String), true);
                    event.add("buyer", schema!(BuyerId), true);
                    event.add("job_version", schema!(u32), true);
                }
                data.add(JobOrdered::METADATA.name, schema!(Option<Object>), always);
                data.add("status", schema!(JobStatus), always);
                data.add("payment", schema!(PaymentView), always);
            }
            Part::Money => {
                data.add("amount_usd", schema!(Dollars), always);
                data.add("amount_cents", schema!(Cents), always);
            }
            Part::Subscription => data.add("subscription", schema!(SubscriptionId), always),
            Part::Subject => data.add("subject", schema!(SubjectId), always),
        }
    }
    if declared.parts.iter().any(|(part, _)| *part != Part::Money) {
        data.add("test_clock", schema!(TestClockId), false);
        data.add("clock_time", schema!(Timestamp), false);
    }
    event.add("data", data.into(), true);
    event.into()
}

fn described(member: &Member, generator: &mut SchemaGenerator) -> Value {
    let mut schema = (member.schema)(generator);
    if !member.doc.is_empty() {
        schema.insert("description".into(), member.doc.into());
    }
    schema.ensure_object().clone().into()
}

/// An object's schema, which stays open because events gain fields.
#[derive(Default)]
struct OpenObject {
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl OpenObject {
    fn add(&mut self, name: &str, schema: Value, is_required: bool) {
        self.properties.insert(name.into(), schema);
        self.required.extend(is_required.then(|| name.into()));
    }
}

impl From<OpenObject> for Value {
    fn from(OpenObject { properties, required }: OpenObject) -> Self {
        json!({ "type": "object", "properties": properties, "required": required })
    }
}
