//! Values that must not be shown, and the means to keep them out of what is.

mod credentials;
mod escapes;
mod hiding;
mod scrubber;

use std::fmt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str};
use serde::{Deserialize, Deserializer, Serialize, de};
use url::{Position, Url};

pub use self::credentials::{hide_credentials, hide_credentials_in_json};
pub use self::hiding::{REDACTED, hide_urls};
pub use self::scrubber::Scrubber;

/// Everything that is escaped inside one component of a URL.
pub const URL_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// Where a secret comes from: a string, `{ env = "NAME" }` or `{ file = "PATH" }`.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Secret {
    Env(String),
    File(PathBuf),
    #[serde(untagged)]
    Literal(String),
}

/// Why a secret's value could not be had.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the variable {0} is not set in this process; export it")]
    Unset(String),
    #[error("the file {} cannot be read ({source}); check its path and permissions", path.display())]
    Unreadable {
        path: PathBuf,
        source: std::io::Error,
    },
    #[error("its {what} is not usable: {problem}")]
    Unusable {
        what: &'static str,
        problem: &'static str,
    },
    #[error("its {what} has the entry {item:?}, which is not usable: {problem}")]
    UnusableItem {
        what: &'static str,
        item: String,
        problem: &'static str,
    },
    #[error("it is not in this process's config; add it there")]
    NotConfigured,
    #[error("this kind also needs the key `{}`", .0.join("` and the key `"))]
    Missing(Vec<&'static str>),
}

/// Reads a secret's value. A relative file is looked for in the folder.
pub type Reveal = fn(&Secret, &Path) -> Result<String, SecretError>;

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(_) => f.write_str(REDACTED),
            Self::Env(name) => write!(f, "env {name}"),
            Self::File(path) => write!(f, "file {}", path.display()),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Reference {
            env: Option<String>,
            file: Option<PathBuf>,
        }

        struct Forms;
        impl<'de> de::Visitor<'de> for Forms {
            type Value = Secret;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, or a table with `env` or `file`")
            }

            fn visit_str<E>(self, value: &str) -> Result<Secret, E> {
                Ok(Secret::Literal(value.to_owned()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
                match Reference::deserialize(de::value::MapAccessDeserializer::new(map))? {
                    Reference {
                        env: Some(name),
                        file: None,
                    } => Ok(Secret::Env(name)),
                    Reference {
                        env: None,
                        file: Some(path),
                    } => Ok(Secret::File(path)),
                    _ => Err(de::Error::custom("give exactly one of `env` and `file`")),
                }
            }
        }
        deserializer.deserialize_any(Forms)
    }
}

/// The schemes that a URL may have.
#[derive(Clone, Copy, Debug)]
pub struct Schemes {
    pub names: &'static [&'static str],
    /// What is said of a URL that has none of them.
    pub problem: &'static str,
}

impl Schemes {
    pub const HTTP: Self = Self {
        names: &["http", "https"],
        problem: "it must be a whole URL that starts with http:// or https://",
    };
}

/// A webhook's URL. Whoever has it can post, so it prints as its origin alone.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SecretUrl(Url);

impl SecretUrl {
    const MAX_BYTES: usize = 8192;

    /// Reads an HTTP or HTTPS URL.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::parse_for(text, Schemes::HTTP)
    }

    /// Reads a URL that has one of `schemes`.
    pub fn parse_for(text: &str, schemes: Schemes) -> Result<Self, &'static str> {
        if text.contains(REDACTED) {
            return Err("it was redacted; use an export that was made with its secrets");
        }
        if text.len() > Self::MAX_BYTES {
            return Err("it is longer than 8192 bytes");
        }
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| schemes.names.contains(&url.scheme()));
        let mut url = url.ok_or(schemes.problem)?;
        url.set_fragment(None);
        Ok(Self(url))
    }

    /// The whole URL. It must not be logged or shown.
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = &self.0[Position::BeforeHost..Position::AfterPort];
        write!(f, "{}://{host}/{REDACTED}", self.0.scheme())
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The user name and password in `url`, encoded as basic authentication sends them.
pub(crate) fn basic_credentials(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded: Vec<u8> = percent_decode_str(&pair).collect();
    Some(BASE64_STANDARD.encode(decoded))
}
