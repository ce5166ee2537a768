//! `ak content channel add`.

use std::path::Path;

use ak::model::channel::kind::Profile;
use ak::model::channel::{Channels, Target};
use ak::model::config::settings::{ChannelSettings, Settings};
use ak::model::secret::SecretUrl;
use serde_json::json;

use crate::cli::{Session, input};
use crate::config::IfExists;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct AddArgs {
    /// The channel's name, as --channel takes it
    name: String,
    /// The webhook's URL; - reads it from standard input, which keeps it out of your shell's
    /// history
    url: String,
    /// The kind of destination [default: recognised from the URL, else webhook]
    #[arg(long)]
    kind: Option<String>,
    #[command(flatten)]
    keys: Keys,
    /// Change the channel if it exists
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
struct Keys {
    /// webhook: sign each request with this whsec_ secret
    #[arg(long)]
    secret: Option<String>,
    /// telegram, mastodon, matrix, ntfy: the access token
    #[arg(long)]
    token: Option<String>,
    /// telegram: the chat's number or @name
    #[arg(long, allow_hyphen_values = true)]
    chat_id: Option<String>,
    /// matrix: the room's id, which starts with !
    #[arg(long)]
    room: Option<String>,
    /// discord, telegram: post in this thread or topic
    #[arg(long)]
    thread_id: Option<String>,
    /// discord: the name to post under
    #[arg(long)]
    username: Option<String>,
    /// discord: the picture to post under
    #[arg(long, value_name = "URL")]
    avatar_url: Option<String>,
    /// mastodon: public, unlisted, private or direct
    #[arg(long)]
    visibility: Option<String>,
}

impl Keys {
    /// The keys that were given, by their names in the config.
    fn into_pairs(self) -> impl Iterator<Item = (&'static str, String)> {
        let all = [
            ("secret", self.secret),
            ("token", self.token),
            ("chat_id", self.chat_id),
            ("room", self.room),
            ("thread_id", self.thread_id),
            ("username", self.username),
            ("avatar_url", self.avatar_url),
            ("visibility", self.visibility),
        ];
        all.into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
    }
}

pub fn run(args: AddArgs, session: &Session) -> Result {
    let name = &args.name;
    let url_text = if args.url == "-" {
        input::text(Path::new("-"))?
    } else {
        args.url.clone()
    };
    let url = SecretUrl::parse(&url_text)
        .map_err(|problem| Failure::Usage(format!("the URL is not usable: {problem}")))?;
    let kinds = ak::channels(Settings::default())?;
    let kind = choose_kind(&args, &url, &kinds, session);

    let mut keys = vec![("kind", kind.clone()), ("url", url_text.trim().to_owned())];
    keys.extend(args.keys.into_pairs());
    let if_exists = if args.replace {
        IfExists::Replace
    } else {
        IfExists::Fail
    };
    let new_kind = kinds.kind_of(&Target {
        channel: kind.clone(),
        url: Some(url.clone()),
    });
    let outdated = |old: &ChannelSettings, settings: &Settings| match new_kind {
        Some(new_kind) => outdated_keys(old, settings, new_kind.profile(), &url),
        None => Vec::new(),
    };
    let removed = session
        .home
        .save_channel(name, &keys, if_exists, outdated)?;
    if !removed.is_empty() {
        let keys = removed.join("`, `");
        session.out.warn(format!(
            "removed what belonged to the channel's old host or kind: `{keys}`"
        ));
    }

    let data = json!({ "name": name, "kind": kind });
    session.out.done("content.channel_add", data, || {
        let config = session.home.config.display();
        format!(
            "Saved the {kind} channel {name} in {config}.\n\
             Try it with `ak content channel test {name}`."
        )
    })
}

/// The kind that was given, else the one that the URL shows, else the one that the channel has.
fn choose_kind(args: &AddArgs, url: &SecretUrl, kinds: &Channels, session: &Session) -> String {
    if let Some(kind) = args.kind.as_deref().or(kinds.recognise(url)) {
        return kind.to_lowercase();
    }
    if let Ok(settings) = session.home.settings()
        && let Some(existing) = settings.channels.get(&args.name)
    {
        return existing.kind.to_lowercase();
    }
    "webhook".to_owned()
}

/// The keys of the channel `old` that must be removed when it gets a `new` kind and `url`.
fn outdated_keys(
    old: &ChannelSettings,
    settings: &Settings,
    new: &Profile,
    url: &SecretUrl,
) -> Vec<&'static str> {
    // An old URL that this process cannot read counts as another host.
    let old_url = old
        .url
        .reveal(&settings.folder)
        .ok()
        .and_then(|text| SecretUrl::parse(&text).ok());
    let is_same_host =
        old_url.is_some_and(|old_url| old_url.expose().origin() == url.expose().origin());
    let keeps_credentials = is_same_host && old.kind.eq_ignore_ascii_case(new.name);

    let mut outdated = Vec::new();
    if old.token.is_some() && !keeps_credentials {
        outdated.push("token");
    }
    if old.secret.is_some() && !keeps_credentials {
        outdated.push("secret");
    }
    if new.chat && old.concurrency.is_some_and(|at_once| at_once.get() > 1) {
        outdated.push("concurrency");
    }
    for (key, _) in old.options() {
        if !new.required.contains(&key) && !new.optional.contains(&key) {
            outdated.push(key);
        }
    }
    outdated
}
