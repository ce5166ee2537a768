//! Refusing what a route does not take. The OpenAPI document says what that is, so no handler can forget to check.

use std::collections::{BTreeMap, HashMap};

use ak::model::text::{excerpt, suggest};
use http::Method;
use serde::de::IgnoredAny;
use serde_json::Value;
use utoipa::openapi::OpenApi;

use crate::handling::{Problem, parse_json};

/// What a route takes as its body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BodyKind {
    None,
    Json,
    File,
}

/// One method of one path.
pub struct Operation {
    method: String,
    query_names: Vec<String>,
    pub body: BodyKind,
}

/// The operations under `/v1`, by their paths as routes spell them.
pub struct Operations(HashMap<String, Vec<Operation>>);

impl Operations {
    pub fn of(document: &OpenApi) -> Self {
        let mut by_path = HashMap::new();
        for (path, item) in &document.paths.paths {
            if path.starts_with("/v1/")
                && let Ok(Value::Object(methods)) = serde_json::to_value(item)
            {
                let operations = methods
                    .iter()
                    .map(|(method, spec)| Operation::of(method, spec));
                by_path.insert(path.clone(), operations.collect());
            }
        }
        Self(by_path)
    }

    pub fn find(&self, route: &str, method: &Method) -> Option<&Operation> {
        let method = if method == Method::HEAD {
            &Method::GET
        } else {
            method
        };
        let operations = self.0.get(route)?;
        operations
            .iter()
            .find(|operation| operation.method == method.as_str())
    }
}

impl Operation {
    fn of(method: &str, spec: &Value) -> Self {
        let mut query_names = Vec::new();
        for parameter in spec["parameters"].as_array().into_iter().flatten() {
            if parameter["in"] == "query"
                && let Some(name) = parameter["name"].as_str()
            {
                query_names.push(name.to_owned());
            }
        }
        let body = match spec["requestBody"]["content"].as_object() {
            Some(types) if types.contains_key("application/json") => BodyKind::Json,
            Some(_) => BodyKind::File,
            None => BodyKind::None,
        };
        Self {
            method: method.to_uppercase(),
            query_names,
            body,
        }
    }

    /// Refuses a query that has a parameter which this operation would ignore.
    pub fn check_query(&self, query: &str) -> Result<(), Problem> {
        let known: Vec<&str> = self.query_names.iter().map(String::as_str).collect();
        for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
            if !known.contains(&&*name) {
                let name = excerpt(&name, 60);
                let hint = suggest(&name, &known);
                return Err(Problem::invalid(format!(
                    "unknown query parameter `{name}`; {hint}"
                )));
            }
        }
        Ok(())
    }

    /// Refuses a body that has any field, if this operation takes none. Other bodies are checked as they are parsed.
    pub fn check_body(&self, body: &[u8]) -> Result<(), Problem> {
        if self.body != BodyKind::None || body.is_empty() {
            return Ok(());
        }
        let fields: Option<BTreeMap<String, IgnoredAny>> = parse_json(body)?;
        match fields.unwrap_or_default().pop_first() {
            Some((name, _)) => Err(Problem::invalid(format!(
                "unknown key `{}`; this route takes no body",
                excerpt(&name, 60)
            ))),
            None => Ok(()),
        }
    }
}
