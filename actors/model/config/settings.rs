//! What a user configures, as it is written in `ak.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::Value;

use crate::model::delivery::policy::{Backoff, UnknownOutcome};
use crate::model::error::{Error, Result};
use crate::model::secret::{Reveal, Secret, SecretError};
use crate::model::time::when;

const DEFAULT_MAX_IN_FLIGHT: usize = 2048;

/// The contents of `config.toml`, checked and with the defaults filled in.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// A PostgreSQL URL. Default: the SQLite file in the home.
    pub database: Option<Secret>,
    /// How long a daemon keeps ended posts and jobs. Default: for ever.
    #[serde(with = "when::optional_duration")]
    pub retention: Option<Duration>,
    /// The zone for times that name none. Default: the system's.
    pub timezone: Option<String>,
    /// The channel that is told when a post or job fails for good.
    pub alert_channel: Option<String>,
    /// PEM certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// Networks that a URL from an API caller may reach, besides the public internet.
    pub allow_addresses: Vec<ipnet::IpNet>,
    /// The most deliveries that one process has under way.
    pub max_in_flight: Option<NonZeroU32>,
    pub channels: BTreeMap<String, ChannelSettings>,
    pub models: BTreeMap<String, Model>,
    /// Limits per category of node, over all the jobs of one process.
    pub concurrency: BTreeMap<String, NonZeroU32>,
    /// Where relative paths in these settings start.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Settings {
    pub fn max_in_flight(&self) -> usize {
        self.max_in_flight
            .map_or(DEFAULT_MAX_IN_FLIGHT, |limit| limit.get() as usize)
    }

    /// Every secret that the settings hold or name.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let channels = self.channels.values().flat_map(|channel| {
            let own_keys = channel.keys.values().map(KeyValue::as_secret);
            own_keys.chain([Some(&channel.url)])
        });
        let models = self
            .models
            .values()
            .flat_map(|model| [model.url.as_ref(), model.api_key.as_ref()]);
        channels
            .chain(models)
            .chain([self.database.as_ref()])
            .flatten()
    }

    /// The environment variables that hold these settings' secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        self.secrets().filter_map(|secret| match secret {
            Secret::Env(name) => Some(name.as_str()),
            Secret::File(_) | Secret::Literal(_) => None,
        })
    }

    /// The zone named `chosen`, else the configured one, else the system's.
    pub fn zone(&self, chosen: Option<&str>) -> Result<TimeZone> {
        match (chosen, &self.timezone) {
            (Some(name), _) => Ok(when::zone(name)?),
            (None, Some(name)) => {
                when::zone(name).map_err(|error| Error::setting("timezone", error))
            }
            (None, None) => Ok(TimeZone::system()),
        }
    }
}

/// One `[channels.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
pub struct ChannelSettings {
    pub kind: String,
    pub url: Secret,
    /// The longest message, for a server that takes more or less than its kind usually does.
    pub max_length: Option<NonZeroU32>,
    pub concurrency: Option<NonZeroU32>,
    #[serde(default, with = "when::optional_duration")]
    pub timeout: Option<Duration>,
    pub max_attempts: Option<NonZeroU32>,
    /// How long the channel may be down before its posts fail.
    #[serde(default, with = "when::optional_duration")]
    pub patience: Option<Duration>,
    #[serde(default)]
    pub backoff: Backoff,
    #[serde(default)]
    pub unknown_outcome: UnknownOutcome,
    /// All other keys, which must be those that the kind declares.
    #[serde(flatten)]
    pub keys: BTreeMap<String, KeyValue>,
}

/// The value of a key that only some kinds have.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Value")]
pub enum KeyValue {
    /// Every value is taken for a secret until its kind has said otherwise.
    Secret(Secret),
    Plain(String),
    /// A list of texts, joined by commas.
    List(String),
    /// The value has none of the forms that a key may have. That is reported once the key is known to exist.
    Invalid,
}

impl From<Value> for KeyValue {
    fn from(value: Value) -> Self {
        if value.is_number() {
            return Self::Secret(Secret::Literal(value.to_string()));
        }
        if value.is_array() {
            return match Vec::<String>::deserialize(value) {
                Ok(items) => Self::List(items.join(", ")),
                Err(_) => Self::Invalid,
            };
        }
        match Secret::deserialize(value) {
            Ok(secret) => Self::Secret(secret),
            Err(_) => Self::Invalid,
        }
    }
}

impl KeyValue {
    pub(crate) const FORMS: &str =
        "it must be text, or a table with exactly one of `env` and `file`";

    fn as_secret(&self) -> Option<&Secret> {
        match self {
            Self::Secret(secret) => Some(secret),
            Self::Plain(_) | Self::List(_) | Self::Invalid => None,
        }
    }

    /// The value, if it stands in the config itself.
    pub(crate) fn as_written(&self) -> Option<&str> {
        match self {
            Self::Plain(text) | Self::List(text) | Self::Secret(Secret::Literal(text)) => {
                Some(text)
            }
            Self::Secret(_) | Self::Invalid => None,
        }
    }

    /// The value now. A relative file is looked for in `folder`.
    pub(crate) fn reveal(&self, reveal: Reveal, folder: &Path) -> Result<String, SecretError> {
        match self {
            Self::Secret(secret) => reveal(secret, folder),
            Self::Plain(text) | Self::List(text) => Ok(text.clone()),
            Self::Invalid => Err(SecretError::Unusable {
                what: "key",
                problem: Self::FORMS,
            }),
        }
    }
}

impl ChannelSettings {
    /// The keys that every kind has, from which one is suggested for a misspelt key.
    pub(crate) const COMMON_KEYS: &[&str] = &[
        "kind",
        "url",
        "max_length",
        "concurrency",
        "timeout",
        "max_attempts",
        "patience",
        "backoff",
        "unknown_outcome",
    ];

    /// How long the channel may be down. It is zero if only `max_attempts` is set, since that user wants every error to count.
    pub fn patience(&self) -> Duration {
        match (self.patience, self.max_attempts) {
            (Some(patience), _) => patience,
            (None, Some(_)) => Duration::ZERO,
            (None, None) => crate::model::delivery::outage::DEFAULT_PATIENCE,
        }
    }

    /// A channel with the defaults of its kind.
    pub fn new(kind: &str, url: Secret) -> Self {
        Self {
            kind: kind.to_owned(),
            url,
            keys: BTreeMap::new(),
            max_length: None,
            concurrency: None,
            timeout: None,
            max_attempts: None,
            patience: None,
            backoff: Backoff::default(),
            unknown_outcome: UnknownOutcome::default(),
        }
    }
}

/// A language model that `llm` nodes can name.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub api: Api,
    /// Default: the provider's own.
    pub url: Option<Secret>,
    /// The provider's name for it. Only the `claude` command can do without.
    pub model: Option<String>,
    pub api_key: Option<Secret>,
}

/// How a [`Model`] is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Openai,
    Anthropic,
    ClaudeCli,
}
