//! JSON Schemas, within what each API takes. A reply is always checked against the original.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

/// What both APIs understand.
const STRUCTURE: &str = "type description title enum const properties required additionalProperties items anyOf $ref $defs definitions";
const OPENAI_BOUNDS: &str = "pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems minLength maxLength";

fn is_among(key: &str, keys: &str) -> bool {
    keys.split(' ').any(|known| known == key)
}

fn is_object(schema: &Value) -> bool {
    schema["type"] == "object"
        || schema["type"]
            .as_array()
            .is_some_and(|kinds| kinds.contains(&"object".into()))
}

/// The schemas directly inside `schema`.
fn inner_schemas(schema: &mut Value) -> Vec<&mut Value> {
    let mut inner = Vec::new();
    let Value::Object(keywords) = schema else {
        return inner;
    };
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                inner.extend(named.values_mut())
            }
            ("anyOf", Value::Array(options)) => inner.extend(options),
            ("items", item) => inner.push(item),
            _ => {}
        }
    }
    inner
}

/// Whether OpenAI's strict mode takes it: it has only known keywords, and its objects require all their properties
/// and allow no others.
pub fn is_strict(schema: &Value) -> bool {
    schema["type"] == "object" && is_strict_throughout(&mut schema.clone())
}

fn is_strict_throughout(schema: &mut Value) -> bool {
    let Some(keywords) = schema.as_object() else {
        return false;
    };
    let is_known =
        |keyword: &String| is_among(keyword, STRUCTURE) || is_among(keyword, OPENAI_BOUNDS);
    let required = schema["required"].as_array().map_or(0, Vec::len);
    let requires_all = schema["properties"].as_object().map(Map::len) == Some(required);
    let is_closed = requires_all && schema["additionalProperties"] == false;
    let fits = keywords.keys().all(is_known) && (is_closed || !is_object(schema));
    fits && !has_reference_with_siblings(schema)
        && inner_schemas(schema).into_iter().all(is_strict_throughout)
}

/// `schema` for Anthropic, with its objects closed and its other keywords in words. `None` if closing would empty an
/// object, or if the API would refuse its references.
pub fn closed(schema: &Value) -> Option<Value> {
    if is_recursive(schema) {
        return None;
    }
    let mut schema = schema.clone();
    close(&mut schema)?;
    Some(schema)
}

fn close(schema: &mut Value) -> Option<()> {
    let Value::Object(keywords) = schema.take() else {
        return None;
    };
    *schema = with_other_keywords_in_words(keywords);
    if is_object(schema) {
        if schema.get("properties").is_none() || schema["additionalProperties"].is_object() {
            return None;
        }
        schema["additionalProperties"] = false.into();
    }
    let is_typed = ["type", "anyOf", "$ref", "enum", "const"]
        .iter()
        .any(|keyword| schema.get(keyword).is_some());
    if !is_typed || has_reference_with_siblings(schema) {
        return None;
    }
    for inner in inner_schemas(schema) {
        close(inner)?;
    }
    Some(())
}

/// Keeps the keywords that give the structure, and moves the others into the description.
fn with_other_keywords_in_words(keywords: Map<String, Value>) -> Value {
    let mut kept = Map::new();
    let mut others = Map::new();
    for (keyword, value) in keywords {
        if keyword == "oneOf" {
            kept.insert("anyOf".to_owned(), value);
        } else if is_among(&keyword, STRUCTURE) {
            kept.insert(keyword, value);
        } else {
            others.insert(keyword, value);
        }
    }
    let mut schema = Value::from(kept);
    if !others.is_empty() {
        let description = schema["description"].as_str().unwrap_or_default();
        schema["description"] = format!("{description} {}", Value::from(others))
            .trim()
            .into();
    }
    schema
}

/// `schema` without `$schema`, which says nothing about the answer and which several APIs refuse.
pub fn without_dialect(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Value::Object(keywords) = &mut schema {
        keywords.shift_remove("$schema");
    }
    schema
}

/// Neither API lets other keywords stand beside `$ref`.
fn has_reference_with_siblings(schema: &Value) -> bool {
    schema
        .as_object()
        .is_some_and(|keywords| keywords.contains_key("$ref") && keywords.len() > 1)
}

/// Whether following the references in `schema` can lead round in a circle.
fn is_recursive(schema: &Value) -> bool {
    let mut leads_to = HashMap::new();
    for reference in references_in(schema) {
        let target = schema.pointer(reference.trim_start_matches('#'));
        leads_to.insert(reference, target.map(references_in).unwrap_or_default());
    }
    // A reference that leads to no other is in no circle, and taking it away may free more.
    loop {
        let remaining: HashSet<&str> = leads_to.keys().copied().collect();
        leads_to.retain(|_, targets| !targets.is_disjoint(&remaining));
        if leads_to.len() == remaining.len() {
            return !remaining.is_empty();
        }
    }
}

fn references_in(schema: &Value) -> HashSet<&str> {
    let mut references = HashSet::new();
    let mut unvisited = vec![schema];
    while let Some(part) = unvisited.pop() {
        if let Some(reference) = part["$ref"].as_str() {
            references.insert(reference);
        }
        match part {
            Value::Object(keywords) => unvisited.extend(keywords.values()),
            Value::Array(options) => unvisited.extend(options),
            _ => {}
        }
    }
    references
}
