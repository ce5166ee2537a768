//! The OpenAPI document, made from the table of routes.

use http::StatusCode;
use serde_json::{Map, Value, json};

use super::Api;
use super::problem::{Answer, json as answer};
use super::routes::{Call, ROUTES, Route};

/// A name, with `!` after it if it is required; its type; and what it is.
pub type Field = (&'static str, Type, &'static str);

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Count,
    Flag,
    Object,
    Word(&'static [&'static str]),
    ListOf(&'static [Field]),
}

fn schema(kind: Type) -> Value {
    match kind {
        Type::Text => json!({ "type": "string" }),
        Type::Count => json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX }),
        Type::Flag => json!({ "type": "boolean" }),
        Type::Object => json!({ "type": "object" }),
        Type::Word(words) => json!({ "type": "string", "enum": words }),
        Type::ListOf(fields) => json!({ "type": "array", "items": object(fields) }),
    }
}

fn object(fields: &[Field]) -> Value {
    let property = |(name, kind, about): &Field| {
        let mut schema = schema(*kind);
        schema["description"] = (*about).into();
        (name.trim_end_matches('!').to_owned(), schema)
    };
    let required: Vec<_> = fields.iter().filter_map(|(name, ..)| name.strip_suffix('!')).collect();
    json!({ "type": "object", "properties": fields.iter().map(property).collect::<Map<_, _>>(), "required": required })
}

fn operation(route: &Route) -> Value {
    let in_path = route
        .path
        .split(['{', '}'])
        .nth(1)
        .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": schema(Type::Text) }));
    let in_query = route.query.iter().map(
        |(name, kind, about)| json!({ "name": name, "in": "query", "description": about, "schema": schema(*kind) }),
    );
    let problem = object(&[
        ("title!", Type::Text, "The status in words"),
        ("status!", Type::Count, "The status"),
        ("detail!", Type::Text, "The cause"),
    ]);
    let mut responses = json!({ "default": { "description": "A problem", "content": { "application/problem+json": { "schema": problem } } } });
    for status in route.answers {
        let mut response =
            json!({ "description": StatusCode::from_u16(*status).ok().and_then(|status| status.canonical_reason()) });
        if *status != 204 && route.path != "/metrics" {
            response["content"] = json!({ "application/json": { "schema": schema(Type::Object) } });
        }
        responses[status.to_string()] = response;
    }
    let mut operation = json!({ "summary": route.summary, "parameters": in_path.into_iter().chain(in_query).collect::<Value>(), "responses": responses });
    route.body.into_iter().for_each(|fields| {
        operation["requestBody"] = json!({ "content": { "application/json": { "schema": object(fields) } } })
    });
    if route.is_public {
        operation["security"] = json!([]);
    }
    operation
}

pub async fn document(_: &Api, _: Call) -> Answer {
    let mut document = json!({
        "openapi": "3.1.0",
        "info": { "title": "ak", "version": env!("CARGO_PKG_VERSION") },
        "components": { "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
        "security": [{ "token": [] }],
    });
    ROUTES.iter().for_each(|route| document["paths"][route.path][route.method.to_lowercase()] = operation(route));
    answer(StatusCode::OK, document)
}
