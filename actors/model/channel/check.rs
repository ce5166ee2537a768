//! The checks on settings that need none of this process's variables and files.

use super::{Channels, configured_options, read_options};
use crate::model::channel::destination::Options;
use crate::model::channel::kind::Kind;
use crate::model::config::settings::{Api, ChannelSettings};
use crate::model::error::{Error, Result};
use crate::model::secret::{Secret, SecretUrl};
use crate::model::text::{check_name, suggest};

const VISIBILITIES: [&str; 4] = ["public", "unlisted", "private", "direct"];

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

        // The token may not be at hand, so only its presence is checked.
        let options = configured_options(channel, channel.token.as_ref().map(|_| String::new()));
        for key in options.keys() {
            if !profile.required.contains(key) && !profile.optional.contains(key) {
                return invalid(key, &format!("{} has no such key; remove it", profile.name));
            }
        }
        if let Secret::Literal(url) = &channel.url
            && let Err(problem) = check_url(kind, url, options)
        {
            return invalid("url", &problem);
        }
        if let Some(visibility) = &channel.visibility
            && !VISIBILITIES.contains(&visibility.as_str())
        {
            return invalid(
                "visibility",
                "it must be public, unlisted, private or direct",
            );
        }
        if let Some(Secret::Literal(secret)) = &channel.secret
            && let Err(problem) = kind.signing_key(secret)
        {
            return invalid("secret", problem);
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
}

fn check_url(kind: &dyn Kind, url: &str, options: Options) -> Result<(), String> {
    let url = SecretUrl::parse(url)?;
    read_options(kind, &url, options).map_err(|error| error.to_string())?;
    Ok(())
}
