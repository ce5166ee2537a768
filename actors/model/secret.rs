//! Values that must not be shown, and the means to keep them out of what is.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Deserializer, Serialize, de};
use url::Url;

use super::text;

pub const REDACTED: &str = "[redacted]";

/// Everything that is escaped inside one component of a URL.
pub const URL_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Where a secret comes from: a string, `{ env = "NAME" }` or `{ file = "PATH" }`.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Secret {
    Env(String),
    File(PathBuf),
    #[serde(untagged)]
    Literal(String),
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the variable {0} is not set in this process; export it")]
    Unset(String),
    #[error("the file {} cannot be read ({source}); check its path and permissions", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("its {what} is not usable: {problem}")]
    Unusable { what: &'static str, problem: &'static str },
    #[error("it is not in this process's config; add it with `ak content channel add`")]
    NotConfigured,
    #[error("this kind also needs `{}`; give `channel add` --{}, or put that in the config", .0.join("` and `"), .0.join(" and --").replace('_', "-"))]
    Missing(Vec<&'static str>),
}

impl Secret {
    /// The secret's value now. A relative file is looked for in `folder`.
    pub fn reveal(&self, folder: &Path) -> Result<String, SecretError> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Env(name) => {
                let value = std::env::var(name).ok().map(|value| value.trim().to_owned());
                value.filter(|value| !value.is_empty()).ok_or_else(|| SecretError::Unset(name.clone()))
            }
            Self::File(path) => {
                let path = folder.join(path);
                let read = |bytes: Vec<u8>| Ok(text::decode(&bytes).map_err(std::io::Error::other)?.trim().to_owned());
                std::fs::read(&path).and_then(read).map_err(|source| SecretError::Unreadable { path, source })
            }
        }
    }
}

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
                    Reference { env: Some(name), file: None } => Ok(Secret::Env(name)),
                    Reference { env: None, file: Some(path) } => Ok(Secret::File(path)),
                    _ => Err(de::Error::custom("give exactly one of `env` and `file`")),
                }
            }
        }
        deserializer.deserialize_any(Forms)
    }
}

/// A webhook's URL. Whoever has it can post, so it prints as its origin alone.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SecretUrl(Url);

impl SecretUrl {
    const MAX_BYTES: usize = 8192;

    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains(REDACTED) {
            return Err("it was redacted; export again with --with-secrets");
        }
        if text.len() > Self::MAX_BYTES {
            return Err("it is longer than 8192 bytes");
        }
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or("it must be a whole URL that starts with http:// or https://")?;
        url.set_fragment(None);
        Ok(Self(url))
    }

    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{REDACTED}", self.0.origin().ascii_serialization())
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `message` with every URL in it reduced to its scheme, for errors that quote what a user typed.
pub fn hide_urls(message: &str) -> String {
    let mut pieces = message.split("://");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| c.is_whitespace() || "'\"`".contains(c)).unwrap_or(piece.len());
        out.extend(["://", if end == 0 { "" } else { REDACTED }, &piece[end..]]);
    }
    out
}

/// Removes known secrets from text that came from outside, in the spellings that echoes use.
#[derive(Clone, Default)]
pub struct Scrubber {
    /// In lower case, and longest first, so that a whole URL goes before its parts do.
    needles: Vec<String>,
}

impl Scrubber {
    /// A shorter piece of a URL is a route or a version, and masking it would garble replies.
    const MIN_URL_PIECE: usize = 5;

    pub fn add(&mut self, secret: &str) {
        let decoded = percent_decode_str(secret).decode_utf8_lossy();
        for form in [secret, &decoded] {
            let quoted = serde_json::Value::from(form).to_string();
            let in_json = &quoted[1..quoted.len() - 1];
            let in_url = utf8_percent_encode(form, URL_COMPONENT).to_string();
            self.needles.extend([form.to_owned(), in_json.to_owned(), in_json.replace('/', "\\/"), in_url]);
        }
        self.needles.iter_mut().for_each(|needle| needle.make_ascii_lowercase());
        self.needles.retain(|needle| !needle.is_empty());
        self.needles.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        self.needles.dedup();
    }

    pub fn add_url(&mut self, url: &Url) {
        let values = url.query().unwrap_or_default().split('&').map(|pair| pair.split_once('=').map_or(pair, |p| p.1));
        let pieces = url.path().split('/').chain(values).chain([url.path(), url.query().unwrap_or_default()]);
        let pieces = pieces.chain([url.as_str(), url.username()]);
        for piece in pieces.filter(|piece| piece.len() >= Self::MIN_URL_PIECE && !piece.starts_with("webhook")) {
            self.add(piece);
        }
        self.add(url.password().unwrap_or_default());
    }

    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        let mut lower = if self.needles.is_empty() { String::new() } else { text.to_ascii_lowercase() };
        for needle in &self.needles {
            if lower.contains(needle) {
                let mut start = 0;
                let between = lower.split(needle).map(|piece| {
                    let kept = &text[start..start + piece.len()];
                    start += piece.len() + needle.len();
                    kept
                });
                text = between.collect::<Vec<_>>().join(REDACTED).into();
                lower = text.to_ascii_lowercase();
            }
        }
        text
    }
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrubber")
    }
}
