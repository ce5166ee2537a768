//! From the channel that a post names to the destination that receives it.

mod check;
mod destination;
pub mod fit;
pub mod kind;

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use http::HeaderValue;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::channel::destination::Options;
pub use crate::model::channel::destination::{Destination, request_target};
use crate::model::channel::kind::Kind;
use crate::model::config::settings::{ChannelSettings, Settings};
use crate::model::delivery::retry::Policy;
use crate::model::error::{ContentError, Error, Result};
use crate::model::secret::{Scrubber, Secret, SecretError, SecretUrl, hide_urls};
use crate::model::text::{excerpt, suggest};

const DEFAULT_CONCURRENCY: usize = 32;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MAX_ATTEMPTS: u32 = 3;
/// How much of a URL's digest a lane's key holds.
const KEY_DIGEST_BYTES: usize = 16;

/// Where a post goes: a configured channel, or a kind with a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub channel: String,
    pub url: Option<SecretUrl>,
}

impl Target {
    /// Names this target's lane without giving its URL away.
    pub fn lane_key(&self) -> String {
        let mut key = self.channel.clone();
        if let Some(url) = &self.url {
            let digest = aws_lc_rs::digest::digest(
                &aws_lc_rs::digest::SHA256,
                url.expose().as_str().as_bytes(),
            );
            key.push(':');
            for byte in &digest.as_ref()[..KEY_DIGEST_BYTES] {
                let _ = write!(key, "{byte:02x}");
            }
        }
        key
    }
}

/// Validated settings, with the kinds that give their channels meaning.
#[derive(Debug)]
pub struct Channels {
    pub settings: Settings,
    kinds: &'static [&'static dyn Kind],
    /// The configured names, by their lower case.
    names: HashMap<String, String>,
}

impl Channels {
    /// Checks all that can be checked without this process's variables and files.
    pub fn new(settings: Settings, kinds: &'static [&'static dyn Kind]) -> Result<Self> {
        let mut names = HashMap::new();
        for name in settings.channels.keys() {
            names
                .entry(name.to_ascii_lowercase())
                .or_insert_with(|| name.clone());
        }
        let this = Self {
            settings,
            kinds,
            names,
        };
        this.check_settings()?;
        Ok(this)
    }

    fn kind(&self, name: &str) -> Option<&'static dyn Kind> {
        self.kinds
            .iter()
            .copied()
            .find(|kind| kind.profile().name.eq_ignore_ascii_case(name))
    }

    pub fn kind_names(&self) -> impl Iterator<Item = &'static str> {
        self.kinds.iter().map(|kind| kind.profile().name)
    }

    /// The kind that `url` plainly belongs to.
    pub fn recognise(&self, url: &SecretUrl) -> Option<&'static str> {
        self.kinds
            .iter()
            .find(|kind| kind.recognises(url.expose()))
            .map(|kind| kind.profile().name)
    }

    /// The configured channel called `name`, in that letter case or else in another.
    fn named(&self, name: &str) -> Option<(&String, &ChannelSettings)> {
        let channels = &self.settings.channels;
        channels
            .get_key_value(name)
            .or_else(|| channels.get_key_value(self.names.get(&name.to_ascii_lowercase())?))
    }

    pub fn max_length(&self, target: &Target) -> Option<usize> {
        if target.url.is_some() {
            return None;
        }
        let (_, settings) = self.named(&target.channel)?;
        Some(settings.max_length?.get() as usize)
    }

    pub fn kind_of(&self, target: &Target) -> Option<&'static dyn Kind> {
        if target.url.is_some() {
            return self.kind(&target.channel);
        }
        let (_, settings) = self.named(&target.channel)?;
        self.kind(&settings.kind)
    }

    /// Where a post for `channel` goes, and its kind. No secret needs to be at hand.
    pub fn target(&self, channel: &str, url: Option<&str>) -> Result<(Target, &'static dyn Kind)> {
        let channel = channel.trim();
        let url = url.filter(|url| !url.trim().is_empty());
        if let Some(url) = url
            && let Some(kind) = self.kind(channel)
        {
            return Ok((target_with_url(kind, url)?, kind));
        }
        if let Some((name, settings)) = self.named(channel)
            && let Some(kind) = self.kind(&settings.kind)
        {
            if url.is_some() {
                return Err(Error::ChannelHasUrl(name.clone()));
            }
            let target = Target {
                channel: name.clone(),
                url: None,
            };
            return Ok((target, kind));
        }
        if self.kind(channel).is_some() {
            return Err(ContentError::NoUrl(channel.to_owned()).into());
        }
        Err(self.unknown_channel(channel))
    }

    fn unknown_channel(&self, channel: &str) -> Error {
        let mut names: Vec<&str> = self.settings.channels.keys().map(String::as_str).collect();
        for kind in self.kind_names() {
            names.push(kind);
        }
        Error::UnknownChannel {
            name: excerpt(&hide_urls(channel), 60),
            hint: suggest(channel, &names),
        }
    }

    /// Reveals what is needed to send to `target` now, so that a rotated URL reaches posts already queued.
    pub fn resolve(&self, target: &Target) -> Result<Destination> {
        let settings = match &target.url {
            // A post with a URL of its own has three attempts, whatever goes wrong.
            Some(url) => Some(&ChannelSettings {
                patience: Some(Duration::ZERO),
                ..ChannelSettings::new(&target.channel, Secret::Literal(url.expose().to_string()))
            }),
            None => self.named(&target.channel).map(|(_, settings)| settings),
        };
        let destination = settings
            .ok_or(SecretError::NotConfigured)
            .and_then(|settings| self.destination(&target.channel, settings));
        destination.map_err(|source| Error::Unresolved {
            channel: target.channel.clone(),
            source,
        })
    }

    fn reveal(&self, secret: Option<&Secret>) -> Result<Option<String>, SecretError> {
        secret
            .map(|secret| secret.reveal(&self.settings.folder))
            .transpose()
    }

    fn destination(
        &self,
        channel: &str,
        settings: &ChannelSettings,
    ) -> Result<Destination, SecretError> {
        let unusable = |what| move |problem| SecretError::Unusable { what, problem };
        let kind = self
            .kind(&settings.kind)
            .ok_or(SecretError::NotConfigured)?;
        let url = SecretUrl::parse(&settings.url.reveal(&self.settings.folder)?)
            .map_err(unusable("url"))?;
        let secret = self.reveal(settings.secret.as_ref())?;
        let signing_key = match &secret {
            Some(secret) => Some(kind.signing_key(secret).map_err(unusable("secret"))?),
            None => None,
        };
        let token = self.reveal(settings.token.as_ref())?;
        let (endpoint, options) = read_options(kind, &url, configured_options(settings, token))?;
        let (endpoint, authorization) =
            request_target(kind.endpoint(endpoint)).map_err(unusable("url"))?;
        let scrubber = scrubber_for(&url, secret.as_deref(), &options, authorization.as_ref());

        let default_concurrency = if kind.profile().chat {
            1
        } else {
            DEFAULT_CONCURRENCY
        };
        Ok(Destination {
            channel: channel.to_owned(),
            kind,
            url,
            endpoint,
            authorization,
            signing_key,
            concurrency: settings
                .concurrency
                .map_or(default_concurrency, |n| n.get() as usize),
            timeout: settings.timeout.unwrap_or(DEFAULT_TIMEOUT),
            max_length: settings.max_length.map(|length| length.get() as usize),
            policy: Policy {
                max_attempts: settings
                    .max_attempts
                    .map_or(DEFAULT_MAX_ATTEMPTS, Into::into),
                backoff: settings.backoff,
                unknown_outcome: settings.unknown_outcome,
                patience: settings.patience(),
            },
            scrubber,
            options,
        })
    }
}

/// The target of a post that brings its own URL.
fn target_with_url(kind: &dyn Kind, url: &str) -> Result<Target> {
    let channel = kind.profile().name.to_owned();
    let url = SecretUrl::parse(url).map_err(Error::BadUrl)?;
    if let Err(source) = read_options(kind, &url, Options::new()) {
        return Err(Error::Unresolved { channel, source });
    }
    Ok(Target {
        channel,
        url: Some(url),
    })
}

fn configured_options(settings: &ChannelSettings, token: Option<String>) -> Options {
    let mut options: Options = settings
        .options()
        .map(|(key, value)| (key, value.to_owned()))
        .collect();
    if let Some(token) = token {
        options.insert("token", token);
    }
    options
}

/// A scrubber that knows every secret which a destination could echo in a reply.
fn scrubber_for(
    url: &SecretUrl,
    signing_secret: Option<&str>,
    options: &Options,
    authorization: Option<&HeaderValue>,
) -> Scrubber {
    let mut scrubber = Scrubber::default();
    scrubber.add_webhook(url.expose());
    if let Some(secret) = signing_secret {
        scrubber.add(secret);
    }
    if let Some(token) = options.get("token") {
        scrubber.add(token);
    }
    if let Some(header) = authorization
        && let Ok(header) = header.to_str()
        && let Some(credentials) = header.strip_prefix("Basic ")
    {
        scrubber.add(credentials);
    }
    scrubber
}

/// Moves the kind's own keys from the query of `url` into `options`, and checks them. Returns the URL without them.
fn read_options(
    kind: &dyn Kind,
    url: &SecretUrl,
    mut options: Options,
) -> Result<(Url, Options), SecretError> {
    let mut url = url.expose().clone();
    for (name, value) in url.query_pairs() {
        if let Some(key) = own_key(kind, &name) {
            options.entry(key).or_insert(value.into_owned());
        }
    }
    let is_foreign =
        |pair: &&str| own_key(kind, pair.split('=').next().unwrap_or_default()).is_none();
    let pairs = url.query().unwrap_or_default().split('&');
    let other_pairs = pairs.filter(is_foreign).collect::<Vec<_>>().join("&");
    if other_pairs.is_empty() {
        url.set_query(None);
    } else {
        url.set_query(Some(&other_pairs));
    }
    check_options(kind, &url, &options)?;
    Ok((url, options))
}

/// The key of `kind` that a query parameter called `name` stands for. `access_token` stands for `token`.
fn own_key(kind: &dyn Kind, name: &str) -> Option<&'static str> {
    let profile = kind.profile();
    let name = name.trim_start_matches("access_");
    let keys = profile.required.iter().chain(profile.optional);
    keys.copied().find(|key| *key == name)
}

fn check_options(kind: &dyn Kind, url: &Url, options: &Options) -> Result<(), SecretError> {
    let required = kind
        .profile()
        .required
        .iter()
        .copied()
        .chain(kind.also_requires(url));
    let missing: Vec<_> = required.filter(|key| !options.contains_key(key)).collect();
    if !missing.is_empty() {
        return Err(SecretError::Missing(missing));
    }
    if let Some(problem) = kind.mistake(url, &|key| options.get(key).map(String::as_str)) {
        return Err(SecretError::Unusable {
            what: "set-up",
            problem,
        });
    }
    Ok(())
}
