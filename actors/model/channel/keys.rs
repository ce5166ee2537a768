//! The keys that a kind adds to a channel's config, and to a post's `extras`.

use std::collections::BTreeMap;

use url::Url;

use crate::model::secret::SecretError;

/// One of a kind's own keys in a channel's config. It is also a flag of `channel add`.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    /// What the value is, as a phrase for the flag's help.
    pub help: &'static str,
    pub role: Role,
    pub is_required: bool,
    /// The parameters of the URL's query that may stand for the key. A post with a URL of its own has no other keys.
    pub query_names: &'static [&'static str],
    /// A value that the kind accepts. It stands in wherever the real one is not at hand.
    pub example: &'static str,
}

/// What a key's value is to the code that does not know its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is kept out of logs and records, and is not carried over to another host.
    Secret,
    /// It says where posts land, so the id of a message holds only as long as it stays the same.
    Place,
    /// It is neither.
    Preference,
}

/// A key that a post's `extras` may have. It is also a flag of `publish`.
#[derive(Clone, Copy, Debug)]
pub struct Extra {
    pub name: &'static str,
    /// The flag, without its dashes.
    pub flag: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    pub form: Form,
    pub purpose: Purpose,
}

/// What an extra's value looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    /// A list of JSON values. Its flag may be repeated.
    JsonList,
}

/// What an extra does to its post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Readers see it, so a post that has it needs no body.
    Content,
    /// It is no part of the message, so it may go with a payload.
    Routing,
    /// It changes how the message appears.
    Appearance,
}

/// A channel's URL and its kind's own keys, with their secrets revealed.
#[derive(Clone)]
pub struct Setup {
    pub url: Url,
    values: BTreeMap<&'static str, String>,
}

impl Setup {
    /// A set-up that has no keys yet.
    pub fn new(url: Url) -> Self {
        Self {
            url,
            values: BTreeMap::new(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<&str> {
        self.values.get(key.name).map(String::as_str)
    }

    pub fn set(&mut self, key: &Key, value: impl Into<String>) {
        self.values.insert(key.name, value.into());
    }

    /// The value of a key that the channel cannot do without.
    pub fn require(&self, key: &Key) -> Result<&str, SecretError> {
        self.get(key)
            .ok_or_else(|| SecretError::Missing(vec![key.name]))
    }

    /// The value of `key` as a `T`, if it is set. `problem` says what it must be.
    pub fn parse<T: std::str::FromStr>(
        &self,
        key: &Key,
        problem: &'static str,
    ) -> Result<Option<T>, SecretError> {
        let parsed = self.get(key).map(str::parse).transpose();
        parsed.map_err(|_| key.unusable(problem))
    }

    /// Moves `keys` out of the URL's query. A value that is set already wins over one in the query.
    pub(super) fn take_from_query(&mut self, keys: &[Key]) {
        let key_for = |name: &str| keys.iter().find(|key| key.query_names.contains(&name));
        for (name, value) in self.url.query_pairs() {
            if let Some(key) = key_for(&name) {
                self.values.entry(key.name).or_insert(value.into_owned());
            }
        }
        let is_foreign =
            |pair: &&str| key_for(pair.split('=').next().unwrap_or_default()).is_none();
        let pairs = self.url.query().unwrap_or_default().split('&');
        let other_pairs = pairs.filter(is_foreign).collect::<Vec<_>>().join("&");
        if other_pairs.is_empty() {
            self.url.set_query(None);
        } else {
            self.url.set_query(Some(&other_pairs));
        }
    }

    /// The URL's scheme, host and path, with no slash at the end.
    pub fn base(&self) -> String {
        self.base_before("?")
    }

    /// Like [`base`](Self::base), with the path cut off where `marker` starts.
    pub fn base_before(&self, marker: &str) -> String {
        let scheme = self.url.scheme();
        let host = &self.url[url::Position::BeforeHost..url::Position::AfterPort];
        let path = self.url.path().split(marker).next().unwrap_or_default();
        format!("{scheme}://{host}{}", path.trim_end_matches('/'))
    }
}

impl Key {
    /// The error for a value of this key that cannot work. `problem` says what to give instead.
    pub fn unusable(&self, problem: &'static str) -> SecretError {
        SecretError::Unusable {
            what: self.name,
            problem,
        }
    }
}

/// The error for a URL that cannot work. `problem` says what to give instead.
pub fn unusable_url(problem: &'static str) -> SecretError {
    SecretError::Unusable {
        what: "url",
        problem,
    }
}
