//! Email to a list of people, through an SMTP server.

mod letter;
mod session;

use std::collections::HashSet;

use lettre::Address;
use lettre::message::Mailbox;
use lettre::transport::smtp::authentication::Credentials;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use self::letter::Letter;
use self::session::Account;
use super::common::check_limit;
use crate::markdown;
use crate::model::channel::keys::{Key, Role, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::error::ContentError;
use crate::model::post::Details;
use crate::model::secret::{Schemes, SecretError};
use crate::model::text::excerpt;
use crate::model::text::split::Unit;
use crate::outbound::mail::{Encryption, MailServer};
use crate::publisher::driver::{Answer, Driver, Message, Step, Unsendable};

/// In base64 this is 25 MB, which is the most that the large providers take.
const MAX_BYTES_OF_ALL_ATTACHMENTS: usize = 18_000_000;
const MAX_RECIPIENTS: usize = 5000;
const TLS_PORT: u16 = 465;
const SUBMISSION_PORT: u16 = 587;

const SCHEMES: Schemes = Schemes {
    names: &["smtps", "smtp"],
    problem: "it must be the mail server's, such as smtps://smtp.example.com",
};

const FROM: Key = Key {
    name: "from",
    help: "the sender, such as 'News <news@example.com>'",
    role: Role::Preference,
    is_required: true,
    query_names: &[],
    example: "ak@service.invalid",
};
const TO: Key = Key {
    name: "to",
    help: "a recipient; may be repeated",
    role: Role::Place,
    example: "reader@service.invalid",
    ..FROM
};
const USERNAME: Key = Key {
    name: "username",
    help: "the name to log in with, if it is not the sender's address",
    is_required: false,
    example: "ak",
    ..FROM
};
const PASSWORD: Key = Key {
    name: "password",
    help: "the password to log in with",
    role: Role::Secret,
    example: "example-password",
    ..USERNAME
};

#[derive(Debug)]
pub struct Email;

impl Kind for Email {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "email",
            example_url: "smtps://service.invalid",
            schemes: SCHEMES,
            limit: 1 << 20,
            unit: Unit::Bytes,
            keys: &[FROM, TO, USERNAME, PASSWORD],
            list_keys: &[TO.name],
            takes_attachments: true,
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        let server = server(&setup.url)?;
        let problem =
            "it must be one address, such as news@example.com or 'News <news@example.com>'";
        let from: Mailbox = setup
            .require(&FROM)?
            .parse()
            .map_err(|_| FROM.unusable(problem))?;
        let list = MailingList {
            to: recipients(setup.require(&TO)?)?,
            account: Account {
                server,
                credentials: credentials(setup, &from),
                sender: from.email.clone(),
            },
            from,
        };
        Ok(list.into())
    }

    fn recognises(&self, url: &Url) -> bool {
        SCHEMES.names.contains(&url.scheme())
    }

    fn title_length(&self, _: &str) -> usize {
        0
    }

    fn check(&self, details: &Details, payload: Option<&Value>) -> Result<(), ContentError> {
        if payload.is_some() {
            return Err(ContentError::Payload(
                "an email has no JSON form; give a body".into(),
            ));
        }
        let bytes = details.attachments.iter().map(|file| file.size).sum();
        check_limit(
            "sum of the attachments",
            bytes,
            MAX_BYTES_OF_ALL_ATTACHMENTS,
            "bytes",
        )
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        markdown::check(markdown)
    }
}

fn server(url: &Url) -> Result<MailServer, SecretError> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host.is_empty() || !SCHEMES.names.contains(&url.scheme()) {
        return Err(unusable_url(SCHEMES.problem));
    }
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback());
    let (encryption, usual_port) = match (url.scheme(), url.query()) {
        (_, Some(query)) if query != "tls=required" => {
            return Err(unusable_url("its query can only be `tls=required`"));
        }
        ("smtps", _) => (Encryption::FromTheStart, TLS_PORT),
        (_, None) if is_loopback => (Encryption::None, SUBMISSION_PORT),
        _ => (Encryption::StartTls, SUBMISSION_PORT),
    };
    Ok(MailServer {
        host: host.to_owned(),
        port: url.port().unwrap_or(usual_port),
        encryption,
    })
}

/// The login from the keys, or else from the URL.
fn credentials(setup: &Setup, from: &Mailbox) -> Option<Credentials> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let password = match setup.get(&PASSWORD) {
        Some(password) => password.to_owned(),
        None => decoded(setup.url.password()?),
    };
    let username = match (setup.get(&USERNAME), setup.url.username()) {
        (Some(username), _) => username.to_owned(),
        (None, "") => from.email.to_string(),
        (None, in_url) => decoded(in_url),
    };
    Some(Credentials::new(username, password))
}

/// The entries of `list`, which may have several lines and comments, as a file has. A quoted name may hold a comma.
fn entries(list: &str) -> Vec<&str> {
    let mut entries = Vec::new();
    for line in list
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
    {
        let mut is_quoted = false;
        let is_separator = |c: char| {
            is_quoted ^= c == '"';
            !is_quoted && matches!(c, ',' | ';')
        };
        entries.extend(
            line.split(is_separator)
                .map(str::trim)
                .filter(|entry| !entry.is_empty()),
        );
    }
    entries
}

/// The distinct addresses in `list`. Names are not needed, since no header lists the recipients.
fn recipients(list: &str) -> Result<Vec<Address>, SecretError> {
    let problem = "it must be a list of addresses, such as ann@example.com, bob@example.com";
    let mut seen = HashSet::new();
    let mut addresses = Vec::new();
    for entry in entries(list) {
        let in_brackets = entry
            .strip_suffix('>')
            .and_then(|rest| rest.rsplit_once('<'));
        let text = in_brackets
            .map_or(entry, |(_, address)| address)
            .trim_start_matches("mailto:");
        let address: Address = text.parse().map_err(|_| SecretError::UnusableItem {
            what: TO.name,
            item: excerpt(entry, 60),
            problem,
        })?;
        let is_new = seen.insert(text.to_lowercase());
        if is_new {
            addresses.push(address);
        }
    }
    match addresses.len() {
        0 => Err(TO.unusable(problem)),
        1..=MAX_RECIPIENTS => Ok(addresses),
        _ => Err(TO.unusable("it is over the limit of 5000 addresses; use several channels")),
    }
}

struct MailingList {
    account: Account,
    from: Mailbox,
    to: Vec<Address>,
}

impl Driver for MailingList {
    type Prepared = Letter;

    fn prepare(&self, message: &Message<'_>) -> Result<Letter, Unsendable> {
        Letter::write(message, &self.from, &self.to)
    }

    async fn send(&self, letter: Letter, step: &Step) -> Answer {
        self.account.send(&letter, step).await
    }
}
