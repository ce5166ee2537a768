//! From the channel that a post names to the destination that receives it.

mod check;
mod destination;
#[doc(hidden)]
pub mod fit;
#[doc(hidden)]
pub mod keys;
#[doc(hidden)]
pub mod kind;
mod target;

use std::collections::HashMap;
use std::time::Duration;

pub use self::destination::Destination;
pub use self::target::Target;
use crate::model::channel::keys::{Role, Setup, unusable_url};
use crate::model::channel::kind::{DriverHandle, Kind};
use crate::model::config::settings::{ChannelSettings, KeyValue, Settings};
use crate::model::delivery::policy::Policy;
use crate::model::error::{ContentError, Error, Result};
use crate::model::secret::Reveal;
use crate::model::secret::{
    Scrubber, Secret, SecretError, SecretUrl, basic_credentials, hide_urls,
};
use crate::model::text::{excerpt, suggest};

const DEFAULT_CONCURRENCY: usize = 32;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MAX_ATTEMPTS: u32 = 3;

/// Validated settings, with the kinds that give their channels meaning.
#[derive(Debug)]
pub struct Channels {
    pub settings: Settings,
    kinds: &'static [&'static dyn Kind],
    reveal: Reveal,
    /// The configured names, by their lower case.
    names: HashMap<String, String>,
}

impl Channels {
    /// Checks all that can be checked without this process's variables and files, which `reveal` reads later.
    pub fn new(
        settings: Settings,
        kinds: &'static [&'static dyn Kind],
        reveal: Reveal,
    ) -> Result<Self> {
        let mut names = HashMap::new();
        for name in settings.channels.keys() {
            names
                .entry(name.to_ascii_lowercase())
                .or_insert_with(|| name.clone());
        }
        let mut this = Self {
            settings,
            kinds,
            reveal,
            names,
        };
        this.check_settings()?;
        this.mark_plain_keys();
        Ok(this)
    }

    /// Notes which of the channels' keys are no secrets. Only their kinds know that.
    fn mark_plain_keys(&mut self) {
        let mut channels = std::mem::take(&mut self.settings.channels);
        for channel in channels.values_mut() {
            let Some(kind) = self.kind(&channel.kind) else {
                continue;
            };
            for key in kind.profile().keys {
                if key.role != Role::Secret
                    && let Some(value) = channel.keys.get_mut(key.name)
                    && let KeyValue::Secret(Secret::Literal(text)) = value
                {
                    *value = KeyValue::Plain(std::mem::take(text));
                }
            }
        }
        self.settings.channels = channels;
    }

    /// Every kind that a channel may have.
    pub fn kinds(&self) -> &'static [&'static dyn Kind] {
        self.kinds
    }

    /// The kind called `name`, in any letter case.
    pub fn kind(&self, name: &str) -> Option<&'static dyn Kind> {
        self.kinds
            .iter()
            .copied()
            .find(|kind| kind.profile().name.eq_ignore_ascii_case(name))
    }

    /// The names of all kinds of channel.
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

    /// The longest message that the destination takes, if it has a limit.
    pub fn max_length(&self, target: &Target) -> Option<usize> {
        if target.url.is_some() {
            return None;
        }
        let (_, settings) = self.named(&target.channel)?;
        Some(settings.max_length?.get() as usize)
    }

    /// The destination's kind. It is `None` for a channel that is not configured.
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
            if !names.contains(&kind) {
                names.push(kind);
            }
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

    fn destination(
        &self,
        channel: &str,
        settings: &ChannelSettings,
    ) -> Result<Destination, SecretError> {
        let folder = &self.settings.folder;
        let kind = self
            .kind(&settings.kind)
            .ok_or(SecretError::NotConfigured)?;
        let url = (self.reveal)(&settings.url, folder)?;
        let url = SecretUrl::parse_for(&url, kind.profile().schemes).map_err(unusable_url)?;
        let mut setup = Setup::new(url.expose().clone());
        for key in kind.profile().keys {
            if let Some(value) = settings.keys.get(key.name) {
                setup.set(key, value.reveal(self.reveal, folder)?);
            }
        }
        destination(channel, kind, url, setup, settings)
    }

    /// A destination of `kind` that is made of its examples. It holds no secret, and is for preparing what is not sent.
    pub fn example(kind: &'static dyn Kind) -> Result<Destination, SecretError> {
        let profile = kind.profile();
        let url =
            SecretUrl::parse_for(profile.example_url, profile.schemes).map_err(unusable_url)?;
        let mut setup = Setup::new(url.expose().clone());
        for key in profile.keys {
            setup.set(key, key.example);
        }
        let settings =
            ChannelSettings::new(profile.name, Secret::Literal(profile.example_url.into()));
        destination(profile.name, kind, url, setup, &settings)
    }
}

fn destination(
    channel: &str,
    kind: &'static dyn Kind,
    url: SecretUrl,
    mut setup: Setup,
    settings: &ChannelSettings,
) -> Result<Destination, SecretError> {
    let driver = open(kind, &mut setup)?;
    let default_concurrency = if kind.profile().chat {
        1
    } else {
        DEFAULT_CONCURRENCY
    };
    Ok(Destination {
        channel: channel.to_owned(),
        kind,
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
        scrubber: scrubber_for(kind, &url, &setup),
        url,
        driver,
        setup,
    })
}

/// The target of a post that brings its own URL.
fn target_with_url(kind: &dyn Kind, url: &str) -> Result<Target> {
    let channel = kind.profile().name.to_owned();
    let url = SecretUrl::parse(url).map_err(Error::BadUrl)?;
    if let Err(source) = open(kind, &mut Setup::new(url.expose().clone())) {
        return Err(Error::Unresolved { channel, source });
    }
    Ok(Target {
        channel,
        url: Some(url),
    })
}

/// A scrubber that knows every secret which a destination could echo in a reply.
fn scrubber_for(kind: &dyn Kind, url: &SecretUrl, setup: &Setup) -> Scrubber {
    let mut scrubber = Scrubber::default();
    scrubber.add_webhook(url.expose());
    for key in kind.profile().keys {
        if key.role == Role::Secret
            && let Some(secret) = setup.get(key)
        {
            scrubber.add(secret);
        }
    }
    if let Some(credentials) = basic_credentials(url.expose()) {
        scrubber.add(&credentials);
    }
    scrubber
}

/// Completes `setup` with the keys in its URL's query, and makes its driver.
fn open(kind: &dyn Kind, setup: &mut Setup) -> Result<DriverHandle, SecretError> {
    let keys = kind.profile().keys;
    setup.take_from_query(keys);
    setup.url = kind.endpoint(setup.url.clone());
    let missing: Vec<&str> = keys
        .iter()
        .filter(|key| key.is_required && setup.get(key).is_none())
        .map(|key| key.name)
        .collect();
    if !missing.is_empty() {
        return Err(SecretError::Missing(missing));
    }
    kind.open(setup)
}
