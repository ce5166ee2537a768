//! `ak content channel add`.

use std::path::Path;

use ak::model::channel::Channels;
use ak::model::channel::keys::{Key, Role, Setup};
use ak::model::channel::kind::{Kind, Profile};
use ak::model::config::settings::{ChannelSettings, Settings};
use ak::model::secret::{SecretError, SecretUrl};
use ak::publisher::channels::{DEFAULT_KIND, KINDS};
use clap::ArgAction;
use indexmap::IndexMap;
use serde_json::json;

use crate::cli::{Session, input};
use crate::config::IfExists;
use crate::failure::{Failure, Result};

/// The characters of no width that chats and web pages put into what is copied from them.
const INVISIBLE: [char; 10] = [
    '\u{ad}', '\u{200b}', '\u{200c}', '\u{200d}', '\u{200e}', '\u{200f}', '\u{202a}', '\u{202c}',
    '\u{2060}', '\u{feff}',
];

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
    keys: KeyFlags,
    /// Change the channel if it exists
    #[arg(long)]
    replace: bool,
}

/// The kinds' own keys that were given, by their names in the config. There is a flag for each key of any kind.
struct KeyFlags(IndexMap<&'static str, String>);

/// For each key's name, the kinds that have it, grouped by what they say about it.
fn kinds_by_key() -> IndexMap<&'static str, IndexMap<&'static str, Vec<&'static str>>> {
    let mut keys: IndexMap<_, IndexMap<_, Vec<_>>> = IndexMap::new();
    for kind in KINDS {
        let profile = kind.profile();
        for key in profile.keys {
            let helps = keys.entry(key.name).or_default();
            helps.entry(key.help).or_default().push(profile.name);
        }
    }
    keys
}

fn is_list(key_name: &str) -> bool {
    KINDS
        .iter()
        .any(|kind| kind.profile().list_keys.contains(&key_name))
}

fn flag_of(key_name: &str) -> String {
    key_name.replace('_', "-")
}

impl clap::Args for KeyFlags {
    fn augment_args(mut command: clap::Command) -> clap::Command {
        for (name, helps) in kinds_by_key() {
            let helps: Vec<String> = helps
                .iter()
                .map(|(help, kinds)| format!("{}: {help}", kinds.join(", ")))
                .collect();
            // The names of flags must last as long as the process.
            let flag: &str = flag_of(name).leak();
            let value_name: &str = name.to_uppercase().leak();
            let arg = clap::Arg::new(name)
                .long(flag)
                .value_name(value_name)
                .help(helps.join("; "))
                .action(if is_list(name) {
                    ArgAction::Append
                } else {
                    ArgAction::Set
                })
                .allow_negative_numbers(true);
            command = command.arg(arg);
        }
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for KeyFlags {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let mut given = IndexMap::new();
        for name in kinds_by_key().into_keys() {
            if let Some(values) = matches.get_many::<String>(name) {
                let value = values.cloned().collect::<Vec<_>>().join(", ");
                given.insert(name, value.replace(INVISIBLE, "").trim().to_owned());
            }
        }
        Ok(Self(given))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

pub fn run(args: AddArgs, session: &Session) -> Result {
    let name = &args.name;
    let pasted_url = if args.url == "-" {
        input::text(Path::new("-"))?
    } else {
        args.url.clone()
    };
    let url_text = without_wrapping(once(pasted_url.replace(INVISIBLE, "").trim()));
    let kinds = ak::channels(Settings::default())?;
    let parsed = match args.kind.as_deref().and_then(|name| kinds.kind(name)) {
        Some(kind) => SecretUrl::parse_for(&url_text, kind.profile().schemes),
        None => parse_for_any_kind(&url_text),
    };
    let url =
        parsed.map_err(|problem| Failure::Usage(format!("the URL is not usable: {problem}")))?;
    let kind = choose_kind(&args, &url, &kinds, session);
    check_is_no_other_kinds(&url, &kind)?;
    // An unknown kind is reported with the other flaws of the edited config.
    let new_kind = kinds.kind(&kind);

    let mut keys = IndexMap::from([("kind", kind.clone()), ("url", url_text)]);
    keys.extend(args.keys.0);
    let mut corrected = Vec::new();
    if let Some(new_kind) = new_kind {
        corrected =
            correct(new_kind, &url, &mut keys).map_err(|error| Failure::Usage(explain(error)))?;
    }
    let if_exists = if args.replace {
        IfExists::Replace
    } else {
        IfExists::Fail
    };
    let mut is_secret_dropped = false;
    let outdated = |old: &ChannelSettings, settings: &Settings| {
        let Some(profile) = new_kind.map(Kind::profile) else {
            return Vec::new();
        };
        let outdated = outdated_keys(old, settings, profile, &url);
        is_secret_dropped = outdated.iter().any(|name| is_secret(profile.key(name)));
        outdated
    };
    let saved = session
        .home
        .save_channel(name, &Vec::from_iter(keys), if_exists, outdated);
    let removed = saved.map_err(|failure| with_advice(failure, is_secret_dropped))?;
    if !corrected.is_empty() {
        let keys = corrected.join("`, `");
        session
            .out
            .warn(format!("corrected what was given for `{keys}`"));
    }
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

/// Reads a URL whose kind is not known yet.
fn parse_for_any_kind(text: &str) -> Result<SecretUrl, &'static str> {
    for kind in KINDS {
        if let Ok(url) = SecretUrl::parse_for(text, kind.profile().schemes) {
            return Ok(url);
        }
    }
    SecretUrl::parse_for(text, DEFAULT_KIND.profile().schemes)
}

/// One copy of `url`, if it was pasted twice.
fn once(url: &str) -> &str {
    match url.split_at_checked(url.len() / 2) {
        Some((first, second)) if first.trim() == second.trim() => first.trim(),
        _ => url,
    }
}

/// Refuses the URL of one service for the `kind` of another. The default kind sends a payload to any URL.
fn check_is_no_other_kinds(url: &SecretUrl, kind: &str) -> Result {
    let Some(owner) = KINDS.iter().find(|owner| owner.owns(url.expose())) else {
        return Ok(());
    };
    let owner = owner.profile().name;
    if kind == owner || kind == DEFAULT_KIND.profile().name {
        return Ok(());
    }
    Err(Failure::Usage(format!(
        "the URL is one of {owner}, and not of {kind}; leave --kind out, or give another URL"
    )))
}

/// A URL without the brackets, quotes and escapes that it gets in a chat, a mail or a web page.
fn without_wrapping(url: &str) -> String {
    let mut url = url.trim();
    for (opening, closing) in [('<', '>'), ('"', '"'), ('\'', '\''), ('`', '`')] {
        if let Some(inner) = url
            .strip_prefix(opening)
            .and_then(|rest| rest.strip_suffix(closing))
        {
            url = inner;
        }
    }
    url.replace("&amp;", "&")
}

/// Lets `kind` correct the `keys` that were given with `url`. Returns the names of those that it changed.
fn correct(
    kind: &dyn Kind,
    url: &SecretUrl,
    keys: &mut IndexMap<&'static str, String>,
) -> Result<Vec<&'static str>, SecretError> {
    let own_keys = kind.profile().keys;
    let mut pasted = Setup::new(url.expose().clone());
    for key in own_keys {
        if let Some(value) = keys.get(key.name) {
            pasted.set(key, value);
        }
    }
    kind.correct(&mut pasted)?;

    let mut corrected = Vec::new();
    if pasted.url != *url.expose() {
        keys.insert("url", pasted.url.to_string());
        corrected.push("url");
    }
    for key in own_keys {
        if let Some(value) = pasted.get(key)
            && keys.get(key.name).is_none_or(|given| given != value)
        {
            keys.insert(key.name, value.to_owned());
            corrected.push(key.name);
        }
    }
    Ok(corrected)
}

fn explain(error: SecretError) -> String {
    match error {
        SecretError::Unusable {
            what: "url",
            problem,
        } => format!("the URL is not usable: {problem}"),
        SecretError::Unusable { what, problem } => {
            format!("--{} is not usable: {problem}", flag_of(what))
        }
        other => other.to_string(),
    }
}

/// Adds the flags to give, if `failure` says that the edited channel lacks keys.
fn with_advice(failure: Failure, is_secret_dropped: bool) -> Failure {
    let Failure::Usage(mut problem) = failure else {
        return failure;
    };
    let flags: Vec<String> = kinds_by_key()
        .into_keys()
        .filter(|name| problem.contains(&format!("the key `{name}`")))
        .map(|name| format!("--{}", flag_of(name)))
        .collect();
    if !flags.is_empty() {
        problem += &format!("; give {}", flags.join(" and "));
        if is_secret_dropped {
            problem += ". The old one is not carried over to another host or kind";
        }
    }
    Failure::Usage(problem)
}

fn is_secret(key: Option<&Key>) -> bool {
    key.is_some_and(|key| key.role == Role::Secret)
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
    DEFAULT_KIND.profile().name.to_owned()
}

/// The keys of the channel `old` that must be removed when it gets a `new` kind and `url`.
fn outdated_keys(
    old: &ChannelSettings,
    settings: &Settings,
    new: &Profile,
    url: &SecretUrl,
) -> Vec<String> {
    // An old URL that this process cannot read counts as another host.
    let old_url = ak::host::reveal(&old.url, &settings.folder)
        .ok()
        .and_then(|text| parse_for_any_kind(&text).ok());
    // A URL is shown as its scheme, host and port.
    let is_same_host = old_url.is_some_and(|old_url| old_url.to_string() == url.to_string());
    let is_same_kind = old.kind.eq_ignore_ascii_case(new.name);

    let mut outdated = Vec::new();
    for name in old.keys.keys() {
        // Two kinds may have a key of the same name, but one's value is of no use to the other.
        if !is_same_kind || (is_secret(new.key(name)) && !is_same_host) {
            outdated.push(name.clone());
        }
    }
    if !is_same_kind && old.max_length.is_some() {
        outdated.push("max_length".to_owned());
    }
    if new.chat && old.concurrency.is_some_and(|at_once| at_once.get() > 1) {
        outdated.push("concurrency".to_owned());
    }
    outdated
}
