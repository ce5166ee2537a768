//! The checks on settings that need none of this process's variables and files.

use super::{Channels, open};
use crate::model::channel::keys::{Setup, unusable_url};
use crate::model::channel::kind::Kind;
use crate::model::config::settings::{Api, ChannelSettings, KeyValue};
use crate::model::error::{Error, Result};
use crate::model::secret::{Secret, SecretError, SecretUrl, hide_urls};
use crate::model::text::{check_name, excerpt, suggest};

impl Channels {
    pub(super) fn check_settings(&self) -> Result<()> {
        if self.settings.timezone.is_some() {
            self.settings.zone(None)?;
        }
        for (name, channel) in &self.settings.channels {
            self.check_channel(name, channel)?;
        }
        self.check_alert_channel()?;
        self.check_models()
    }

    fn check_alert_channel(&self) -> Result<()> {
        let channels = &self.settings.channels;
        if let Some(name) = &self.settings.alert_channel
            && !channels.contains_key(name)
        {
            let names: Vec<&str> = channels.keys().map(String::as_str).collect();
            let problem = format!("no channel is named {name:?}; {}", suggest(name, &names));
            return Err(Error::setting("alert_channel", problem));
        }
        Ok(())
    }

    fn check_models(&self) -> Result<()> {
        for (name, model) in &self.settings.models {
            if model.model.is_none() && model.api != Api::ClaudeCli {
                return Err(Error::setting(
                    format!("models.{name}.api"),
                    "this API needs `model` too",
                ));
            }
        }
        Ok(())
    }

    fn check_channel(&self, name: &str, channel: &ChannelSettings) -> Result<()> {
        let invalid = |key: &str, problem: &str| {
            Err(Error::setting(format!("channels.{name}.{key}"), problem))
        };
        check_name(name).map_err(|problem| Error::setting("channels", problem))?;
        let Some(kind) = self.kind(&channel.kind) else {
            let names: Vec<&str> = self.kind_names().collect();
            let hint = suggest(&channel.kind, &names);
            return invalid("kind", &format!("unknown kind; {hint}"));
        };
        let profile = kind.profile();

        for (key, value) in &channel.keys {
            let shown = excerpt(&hide_urls(key), 60);
            if profile.key(key).is_none() {
                return invalid(&shown, &self.explain_foreign_key(kind, &shown));
            }
            let is_unwanted_list =
                matches!(value, KeyValue::List(_)) && !profile.list_keys.contains(&key.as_str());
            if is_unwanted_list || matches!(value, KeyValue::Invalid) {
                return invalid(key, KeyValue::FORMS);
            }
        }
        match check_setup(kind, channel) {
            Ok(()) => {}
            Err(SecretError::Unusable { what, problem })
                if channel.keys.contains_key(what) || what == "url" =>
            {
                return invalid(what, problem);
            }
            Err(error @ SecretError::UnusableItem { what, .. }) => {
                return invalid(what, &error.to_string());
            }
            // The key is missing, or stands in the URL's query.
            Err(error) => return invalid("url", &error.to_string()),
        }
        if profile.chat && channel.concurrency.is_some_and(|n| n.get() > 1) {
            return invalid(
                "concurrency",
                "a chat takes one post at a time, to keep their order; remove it",
            );
        }
        if channel.timeout.is_some_and(|timeout| timeout.is_zero()) {
            return invalid("timeout", "it must be longer than zero");
        }
        Ok(())
    }

    /// Why a channel of `kind` cannot have the key `name`.
    fn explain_foreign_key(&self, kind: &dyn Kind, name: &str) -> String {
        let profile = kind.profile();
        if self
            .kinds
            .iter()
            .any(|other| other.profile().key(name).is_some())
        {
            return format!("{} has no such key; remove it", profile.name);
        }
        let mut known = ChannelSettings::COMMON_KEYS.to_vec();
        known.extend(profile.keys.iter().map(|key| key.name));
        format!("unknown key `{name}`; {}", suggest(name, &known))
    }
}

/// Opens `channel`, with its kind's examples in place of whatever is in a variable or a file.
fn check_setup(kind: &dyn Kind, channel: &ChannelSettings) -> Result<(), SecretError> {
    let profile = kind.profile();
    let written_url = match &channel.url {
        Secret::Literal(url) => Some(url.as_str()),
        Secret::Env(_) | Secret::File(_) => None,
    };
    let url = written_url.unwrap_or(profile.example_url);
    let url = SecretUrl::parse_for(url, profile.schemes).map_err(unusable_url)?;
    let mut setup = Setup::new(url.expose().clone());
    for key in profile.keys {
        match channel.keys.get(key.name) {
            Some(value) => setup.set(key, value.as_written().unwrap_or(key.example)),
            // The key may be in the query of the URL that is not at hand.
            None if written_url.is_none() => setup.set(key, key.example),
            None => {}
        }
    }
    open(kind, &mut setup).map(drop)
}
