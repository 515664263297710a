//! The OpenAPI document, from the table of routes and the protocol's types.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::routes::{Endpoint, Purpose};
use super::{alertmanager, door};
use crate::domain::protocol::{Fields, Intake, LoggedEvent, OutsideAlert, Role};

const JSON: &str = "application/json";

pub fn document(endpoints: &[Endpoint]) -> Value {
    let mut schemas = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let offered = endpoints.iter().filter(|endpoint| endpoint.role != Role::Owner);
    let mut paths = Fields::new();
    for endpoint in offered {
        let method = endpoint.method.as_str().to_lowercase();
        paths.insert(endpoint.path.clone(), json!({method: operation(endpoint, &mut schemas)}));
    }
    let health = json!({"200": {"description": "This process can do its work."}, "503": {"$ref": "#/components/responses/Refusal"}});
    paths.insert(
        door::HEALTH.to_owned(),
        json!({"get": {"operationId": "healthz", "security": [], "responses": health}}),
    );
    let error = json!({"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}});
    let refusal = "400 a body that does not fit, 401 no valid token, 403 too low a role, \
                   413 too large, 422 the engine's refusal, 429 too many, \
                   500 a failure of Signalbox's own, such as a full disk, \
                   503 a database is out of reach or Signalbox is closing.";
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Signalbox", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Refusal": {"description": refusal, "content": {JSON: {"schema": error}}}},
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn operation(endpoint: &Endpoint, schemas: &mut SchemaGenerator) -> Value {
    let object = || json!({"type": "object"});
    let (summary, request, reply): (&str, Option<Value>, Value) = match endpoint.purpose {
        Purpose::Protocol(route) => {
            let [request, reply] = (route.schemas)(schemas);
            (route.name, Some(request.into()), reply.into())
        }
        Purpose::Events => {
            let description = "Server-sent events. Each of a logged kind has this as its data.";
            let data = json!({"type": "string", "description": description, "x-data": schemas.subschema_for::<LoggedEvent>()});
            ("Follow the event log", None, data)
        }
        Purpose::Alertmanager => {
            let request = schemas.subschema_for::<alertmanager::Notification>().into();
            ("Alertmanager's webhook", Some(request), schemas.subschema_for::<Intake>().into())
        }
        Purpose::PlainAlert => {
            let request = schemas.subschema_for::<OutsideAlert>().into();
            ("Raise or resolve one alert", Some(request), schemas.subschema_for::<Intake>().into())
        }
        Purpose::Mcp => ("MCP over streamable HTTP", Some(object()), object()),
        Purpose::Metrics => ("Prometheus metrics", None, json!({"type": "string"})),
        Purpose::OpenApi => ("This document", None, object()),
    };
    let media = match endpoint.purpose {
        Purpose::Events => "text/event-stream",
        Purpose::Metrics => "text/plain",
        _ => JSON,
    };
    let mut operation = json!({
        "operationId": endpoint.path.trim_start_matches("/v1").trim_start_matches('/').replace(['/', '.', '-'], "_"),
        "summary": summary,
        "x-role": endpoint.role,
        "responses": {
            "200": {"description": "Done.", "content": {media: {"schema": reply}}},
            "default": {"$ref": "#/components/responses/Refusal"},
        },
    });
    if let Some(schema) = request {
        operation["requestBody"] = json!({"content": {JSON: {"schema": schema}}});
    }
    if matches!(endpoint.purpose, Purpose::Events) {
        let parameter =
            |name, place, kind| json!({"name": name, "in": place, "schema": {"type": kind}});
        operation["parameters"] = json!([
            parameter("after", "query", "integer"),
            parameter("Last-Event-ID", "header", "integer"),
            parameter("logged", "query", "boolean"),
        ]);
    }
    operation
}
