//! A client that holds every request and reply against the daemon's own OpenAPI document.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{Client, Home};

pub struct CheckedClient {
    pub client: Client,
    document: Value,
    /// The ids of the operations that have answered with a success.
    succeeded: RefCell<BTreeSet<String>>,
}

impl CheckedClient {
    pub fn start(home: &Home) -> Self {
        let client = Client::start(home);
        let mut document = client.get("/openapi.json");
        forbid_undescribed_fields(&mut document);
        Self {
            client,
            document,
            succeeded: RefCell::default(),
        }
    }

    /// Each operation, with its method in capitals and its path.
    pub fn operations(&self) -> Vec<(String, &str, &Value)> {
        let mut operations = Vec::new();
        for (path, methods) in self.document["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                operations.push((method.to_uppercase(), path.as_str(), operation));
            }
        }
        operations
    }

    /// The ids of the operations that have not yet succeeded.
    pub fn untried(&self) -> Vec<&str> {
        let ids = self
            .operations()
            .into_iter()
            .map(|(.., operation)| operation["operationId"].as_str().unwrap());
        ids.filter(|id| !self.succeeded.borrow().contains(*id))
            .collect()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), Value::Null, 200)
    }

    /// Sends `body` as JSON, or as it is if it is a string. A reply that is not JSON comes back as a string.
    #[track_caller]
    pub fn call(&self, line: &str, body: Value, wanted: u16) -> Value {
        let operation = self.operation_for(line);
        let is_success = wanted < 300;
        let text = match &body {
            Value::Null => String::new(),
            Value::String(file) => file.clone(),
            body => body.to_string(),
        };
        if is_success && body.is_object() {
            self.validate(
                &operation["requestBody"]["content"]["application/json"]["schema"],
                &body,
                line,
            );
        }
        let (status, text) = self.client.send(line, "", &text);
        assert_eq!(status, wanted, "{line}: {text}");

        let described = if is_success {
            self.succeeded
                .borrow_mut()
                .insert(operation["operationId"].as_str().unwrap().to_owned());
            &operation["responses"][status.to_string()]
        } else {
            &operation["responses"]["default"]
        };
        assert!(described.is_object(), "{line} does not describe a {status}");
        let Some((media_type, content)) = described["content"]
            .as_object()
            .and_then(|types| types.iter().next())
        else {
            assert_eq!(text, "", "{line}");
            return Value::Null;
        };
        if !media_type.ends_with("json") {
            return text.into();
        }
        let reply = serde_json::from_str(&text).unwrap();
        self.validate(&content["schema"], &reply, line);
        reply
    }

    fn operation_for(&self, line: &str) -> &Value {
        let (wanted_method, target) = line.split_once(' ').unwrap();
        let segments: Vec<&str> = target.split('?').next().unwrap().split('/').collect();
        let fits = |path: &str| {
            let patterns: Vec<&str> = path.split('/').collect();
            patterns.len() == segments.len()
                && patterns
                    .iter()
                    .zip(&segments)
                    .all(|(pattern, segment)| pattern == segment || pattern.starts_with('{'))
        };
        let fitting = self
            .operations()
            .into_iter()
            .filter(|(method, path, _)| method == wanted_method && fits(path));
        let (.., operation) = fitting
            .min_by_key(|(_, path, _)| path.contains('{'))
            .expect("the document has the route");
        operation
    }

    #[track_caller]
    fn validate(&self, schema: &Value, value: &Value, line: &str) {
        assert!(schema.is_object(), "{line} has no schema");
        let whole = json!({ "allOf": [schema], "components": self.document["components"] });
        let validator = jsonschema::draft202012::options()
            .should_validate_formats(true)
            .build(&whole)
            .unwrap();
        if let Err(error) = validator.validate(value) {
            panic!("{line}: {error} at {}", error.instance_path());
        }
    }
}

/// Makes it an error for a reply to have a field that its schema lacks. Clients are told to allow new ones.
fn forbid_undescribed_fields(part: &mut Value) {
    match part {
        Value::Object(fields) => {
            if fields.contains_key("$ref") {
                fields.insert("unevaluatedProperties".to_owned(), false.into());
            }
            for (name, value) in fields {
                // The members of an `allOf` each describe only some of the fields.
                if name == "allOf" {
                    for member in value.as_array_mut().unwrap() {
                        if let Some(properties) = member.get_mut("properties") {
                            forbid_undescribed_fields(properties);
                        }
                    }
                } else {
                    forbid_undescribed_fields(value);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                forbid_undescribed_fields(item);
            }
        }
        _ => {}
    }
}

#[test]
fn embedded_every_reference_in_the_document_leads_to_a_schema() {
    let document = Client::start(&crate::home()).get("/openapi.json");
    let text = document.to_string();
    let names: BTreeSet<&str> = text
        .split("#/components/schemas/")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    let defined: BTreeSet<&str> = document["components"]["schemas"]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect();
    assert_eq!(names, defined);
    assert!(names.contains("Post") && names.contains("Job"));
}
