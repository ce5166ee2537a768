//! What is asked, and of whom.

use serde::Deserialize;
use serde_json::Value;

use crate::host;
use crate::model::config::settings::{Model, Settings};
use crate::model::secret::{Secret, SecretUrl};
use crate::model::text::suggest;

#[derive(Deserialize)]
pub(super) struct Prompt {
    pub model: String,
    pub prompt: String,
    pub system: Option<String>,
    pub max_tokens: Option<u64>,
    /// What the API is to enforce.
    pub schema: Option<Value>,
}

impl Prompt {
    /// Asks for the schema in the prompt's text, and no longer of the API.
    pub fn put_schema_in_words(&mut self, schema: &Value) {
        self.schema = None;
        self.prompt += &format!("\n\nAnswer with JSON alone, matching this JSON Schema: {schema}");
    }
}

/// A configured model with its secrets revealed.
pub(super) struct Endpoint<'a> {
    pub model: &'a Model,
    pub url: Option<SecretUrl>,
    pub api_key: Option<String>,
}

pub(super) fn resolve<'a>(name: &str, settings: &'a Settings) -> Result<Endpoint<'a>, String> {
    let names: Vec<&str> = settings.models.keys().map(String::as_str).collect();
    let model = settings.models.get(name).ok_or_else(|| {
        format!(
            "the config has no [models.{name}]; {}",
            suggest(name, &names)
        )
    })?;
    let reveal = |secret: &Option<Secret>| {
        secret
            .as_ref()
            .map(|secret| host::reveal(secret, &settings.folder))
            .transpose()
            .map_err(|error| format!("model {name:?}: {error}"))
    };
    let url = reveal(&model.url)?
        .map(|url| SecretUrl::parse(&url))
        .transpose()
        .map_err(|problem| format!("the url of model {name:?} is not usable: {problem}"))?;
    Ok(Endpoint {
        model,
        url,
        api_key: reveal(&model.api_key)?,
    })
}
