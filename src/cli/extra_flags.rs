//! The flags for what only some kinds of channel take with a post. The kinds declare them.

use std::collections::BTreeMap;

use ak::model::channel::keys::{Extra, Form};
use ak::publisher::channels::KINDS;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};
use indexmap::IndexMap;
use serde_json::Value;

use super::input;
use crate::failure::Result;

/// The name of the group that these flags are in.
pub const GROUP: &str = "extras";

/// The flags that were given, each with its values.
pub struct ExtraFlags(Vec<(Extra, Vec<String>)>);

/// An extra, and the names of the kinds that take it.
struct Declared {
    extra: Extra,
    kinds: Vec<&'static str>,
}

fn declared_extras() -> Vec<Declared> {
    let mut by_name = IndexMap::new();
    for kind in KINDS {
        for &extra in kind.profile().extras {
            let declared = by_name.entry(extra.name).or_insert(Declared {
                extra,
                kinds: Vec::new(),
            });
            declared.kinds.push(kind.profile().name);
        }
    }
    by_name.into_values().collect()
}

impl ExtraFlags {
    /// The post's `extras`, with any files that the flags name read.
    pub fn read(self) -> Result<BTreeMap<&'static str, Value>> {
        let mut extras = BTreeMap::new();
        for (extra, mut texts) in self.0 {
            let value = match extra.form {
                Form::Text => texts.pop().into(),
                Form::JsonList => read_list(extra.flag, &texts)?.into(),
            };
            extras.insert(extra.name, value);
        }
        Ok(extras)
    }
}

/// The values of a flag that may be repeated, and that takes one JSON value or a list of them.
fn read_list(flag: &str, texts: &[String]) -> Result<Vec<Value>> {
    let mut list = Vec::new();
    for text in texts {
        match input::json(&format!("--{flag}"), text)? {
            Value::Array(several) => list.extend(several),
            one => list.push(one),
        }
    }
    Ok(list)
}

impl clap::Args for ExtraFlags {
    fn augment_args(mut command: Command) -> Command {
        command = command.group(ArgGroup::new(GROUP).multiple(true));
        for Declared { extra, kinds } in declared_extras() {
            let action = match extra.form {
                Form::Text => ArgAction::Set,
                Form::JsonList => ArgAction::Append,
            };
            let arg = Arg::new(extra.name)
                .long(extra.flag)
                .value_name(extra.value_name)
                .help(format!("{}: {}", kinds.join(", "), extra.help))
                .action(action)
                .group(GROUP);
            command = command.arg(arg);
        }
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ExtraFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for Declared { extra, .. } in declared_extras() {
            if let Some(texts) = matches.get_many::<String>(extra.name) {
                given.push((extra, texts.cloned().collect()));
            }
        }
        Ok(Self(given))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
