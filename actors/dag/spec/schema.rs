//! The JSON Schema of DAG files.

use serde_json::{Map, Value, json};

use super::shape::{DAG, Field, NODE, SECRET, Shape, shorthand};
use crate::dag::nodes;

/// JSON Schema for DAG files, for editors.
pub fn json_schema() -> Value {
    let kinds = nodes::kinds_in_files();
    let mut node = object(
        NODE.iter()
            .chain(kinds.clone().flat_map(|kind| kind.fields)),
    );
    node["required"] = json!([]);
    node["oneOf"] = kinds
        .map(|kind| json!({ "required": [kind.name] }))
        .collect();
    let mut schema = object(DAG);
    schema["patternProperties"] = json!({ "^x-": {} });
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "ak DAG".into();
    schema["$defs"] = json!({ "node": node });
    schema
}

fn object<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for field in fields {
        let mut schema = schema_of(field.shape);
        schema["description"] = field.about.into();
        properties.insert(field.name.to_owned(), schema);
        if field.required {
            required.push(field.name);
        }
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn schema_of(shape: Shape) -> Value {
    let text = json!({ "type": "string" });
    match shape {
        Shape::Text | Shape::Markdown | Shape::Literal | Shape::Condition => {
            json!({ "type": ["string", "number", "boolean"] })
        }
        Shape::Url | Shape::PerItem | Shape::Duration => text,
        Shape::Value | Shape::MarkdownOrValue | Shape::Data => json!({}),
        Shape::AsTyped(inner) => schema_of(*inner),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Count => json!({ "type": "integer", "minimum": 1 }),
        Shape::Word(words) => json!({ "enum": words }),
        Shape::Names => json!({ "type": ["string", "array"], "items": text }),
        Shape::Secret => json!({ "anyOf": [text, object(SECRET)] }),
        Shape::Node => json!({ "$ref": "#/$defs/node" }),
        Shape::List(item) => json!({ "type": "array", "items": schema_of(*item) }),
        Shape::Map(value) => json!({ "type": "object", "additionalProperties": schema_of(*value) }),
        Shape::Fields(fields) => match shorthand(fields) {
            Some(field) => json!({ "anyOf": [object(fields), schema_of(field.shape)] }),
            None => object(fields),
        },
    }
}
