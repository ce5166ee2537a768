//! A job's secrets: revealed for its templates, and masked in what it gives.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use tokio::sync::OnceCell;

use crate::host;
use crate::model::job::{Spec, credential_urls};
use crate::model::json::Json;
use crate::model::secret::{Scrubber, SecretError};

/// A shorter line of a secret with several lines is not masked by itself.
const MIN_LINE_BYTES: usize = 8;

/// A job's declared secrets, revealed.
#[derive(Default)]
pub struct Secrets {
    /// `None` if there are none.
    pub values: Option<Json>,
    /// For logs and errors. It also knows the credentials in the job's context.
    pub scrubber: Scrubber,
    /// For results, in which a URL from the context must still work for the nodes downstream.
    declared: Scrubber,
    /// The variables that the job's commands do not inherit. Its first command works them out.
    pub withheld: OnceCell<BTreeSet<String>>,
}

impl Secrets {
    pub fn reveal(spec: &Spec, context: &Json) -> Result<Self, SecretError> {
        let mut values = IndexMap::new();
        let mut secrets = Self::default();
        for (name, secret) in &spec.secrets {
            let value = host::reveal(secret, &spec.folder)?;
            add_secret(&mut secrets.scrubber, &value);
            add_secret(&mut secrets.declared, &value);
            values.insert(name, value);
        }
        for url in credential_urls(context) {
            secrets.scrubber.add_url(&url);
        }
        if !values.is_empty() {
            secrets.values = Some(Json::of(&values));
        }
        Ok(secrets)
    }

    /// `result` without the secrets.
    pub fn mask(&self, result: Json) -> serde_json::Result<Json> {
        if self.values.is_none() {
            Ok(result)
        } else {
            result.scrubbed(&self.declared)
        }
    }
}

fn add_secret(scrubber: &mut Scrubber, value: &str) {
    scrubber.add(value);
    // Output is logged line by line.
    for line in value.lines().map(str::trim) {
        if line.len() >= MIN_LINE_BYTES {
            scrubber.add(line);
        }
    }
    if let Ok(url) = url::Url::parse(value)
        && url.has_host()
    {
        scrubber.add_url(&url);
    }
}
