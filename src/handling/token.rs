//! Who is let in: a caller with the token, or a browser that has signed in with it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ak::Error;
use ak::model::time::clock::Moment;
use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderMap;
use jiff::Timestamp;
use tracing::{info, warn};

use super::token_file::{self, FileVersion};

const SESSION_LIFETIME: Duration = Duration::from_hours(30 * 24);
/// This much of a signature goes into the name of the cookie.
const COOKIE_NAME_BYTES: usize = 6;

/// The API's token. It is kept only as a signing key, so that every comparison is one of
/// signatures and takes constant time.
pub struct Token(hmac::Key);

/// Where the token comes from.
pub enum TokenSource {
    Variable(Arc<Token>),
    File {
        path: PathBuf,
        last_read: Mutex<Reading>,
    },
}

/// What the token's file held when it was last read.
#[derive(Default)]
pub struct Reading {
    version: Option<FileVersion>,
    token: Option<Arc<Token>>,
}

impl TokenSource {
    /// `AK_API_TOKEN`, or else `content/api-token`, which is made at the first need.
    pub fn find(home: &Path) -> ak::Result<Self> {
        if let Ok(text) = std::env::var("AK_API_TOKEN")
            && let Some(token) = Token::new(&text)
        {
            return Ok(Self::Variable(Arc::new(token)));
        }
        let path = home.join("content/api-token");
        let reading = token_file::create_if_empty(&path)
            .and_then(|()| Reading::of(&path))
            .map_err(Error::file("use the token in", &path))?;
        Ok(Self::File {
            path,
            last_read: Mutex::new(reading),
        })
    }

    /// The token as it is now. While its file is missing or empty there is none, and nobody is let in.
    pub fn current(&self) -> Option<Arc<Token>> {
        let (path, last_read) = match self {
            Self::Variable(token) => return Some(token.clone()),
            Self::File { path, last_read } => (path, last_read),
        };
        let mut last_read = last_read.lock().unwrap_or_else(PoisonError::into_inner);
        if FileVersion::of(path).ok() != last_read.version {
            let had_token = last_read.token.is_some();
            *last_read = Reading::of(path).unwrap_or_default();
            if last_read.token.is_some() {
                info!("the API's token was read again");
            } else if had_token {
                warn!(file = %path.display(), "the API's token cannot be read; nobody is let in until one is written there");
            }
        }
        last_read.token.clone()
    }
}

impl Reading {
    fn of(path: &Path) -> io::Result<Self> {
        // The version comes first, so that a write in between leads to another reading.
        let version = FileVersion::of(path)?;
        let text = std::fs::read_to_string(path)?;
        Ok(Self {
            version: Some(version),
            token: Token::new(&text).map(Arc::new),
        })
    }
}

fn signing_key(token: &str) -> hmac::Key {
    let hash = digest::digest(&digest::SHA256, token.trim().as_bytes());
    hmac::Key::new(hmac::HMAC_SHA256, hash.as_ref())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

impl Token {
    /// `None` if `text` is blank.
    fn new(text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            None
        } else {
            Some(Self(signing_key(text)))
        }
    }

    pub fn matches(&self, offered: &str) -> bool {
        let signature = hmac::sign(&signing_key(offered), b"");
        hmac::verify(&self.0, b"", signature.as_ref()).is_ok()
    }

    pub fn is_bearer(&self, headers: &HeaderMap) -> bool {
        let credentials = header(headers, "authorization").and_then(|value| value.split_once(' '));
        let Some((scheme, token)) = credentials else {
            return false;
        };
        scheme.eq_ignore_ascii_case("bearer") && self.matches(token)
    }

    pub fn is_signed_in(&self, headers: &HeaderMap, now: Timestamp) -> bool {
        let has_session = cookies(headers)
            .filter_map(|cookie| self.session_expiry(cookie))
            .any(|expiry| expiry > now.as_second());
        has_session || self.is_bearer(headers)
    }

    /// When the session in `cookie` ends, in Unix seconds. `None` unless this token signed it.
    fn session_expiry(&self, cookie: &str) -> Option<i64> {
        let value = cookie
            .trim()
            .strip_prefix(&self.cookie_name())?
            .strip_prefix('=')?;
        let (expiry, signature) = value.split_once('.')?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        hmac::verify(&self.0, expiry.as_bytes(), &signature).ok()?;
        expiry.parse().ok()
    }

    /// The cookie that starts a session, in answer to a request with these `headers`.
    ///
    /// It holds a signed time and not the token, and is good for every daemon that has the token.
    pub fn sign_in_cookie(&self, headers: &HeaderMap, now: Timestamp) -> String {
        let expiry = now.plus(SESSION_LIFETIME).as_second().to_string();
        let signature = BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, expiry.as_bytes()));
        self.session_cookie(headers, &format!("{expiry}.{signature}"), SESSION_LIFETIME)
    }

    /// The cookie that ends a session, in answer to a request with these `headers`.
    pub fn sign_out_cookie(&self, headers: &HeaderMap) -> String {
        self.session_cookie(headers, "", Duration::ZERO)
    }

    /// Browsers share cookies between the ports of a host, so each token has a cookie of its own.
    fn cookie_name(&self) -> String {
        let signature = hmac::sign(&self.0, b"cookie name");
        let suffix = BASE64_URL_SAFE_NO_PAD.encode(&signature.as_ref()[..COOKIE_NAME_BYTES]);
        format!("ak_session_{suffix}")
    }

    /// `SameSite=Lax` lets a link from a chat open signed in. No GET changes anything.
    fn session_cookie(&self, headers: &HeaderMap, value: &str, lifetime: Duration) -> String {
        let is_https = header(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
        let secure = if is_https { "; Secure" } else { "" };
        let max_age = lifetime.as_secs();
        let name = self.cookie_name();
        format!("{name}={value}; Path=/; Max-Age={max_age}; HttpOnly; SameSite=Lax{secure}")
    }
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers
        .get_all("cookie")
        .iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'))
        .filter_map(|cookie| str::from_utf8(cookie).ok())
}

/// Whether a browser says that another site, or another port of this host, made the request.
pub fn is_cross_site(headers: &HeaderMap) -> bool {
    if let Some(site) = header(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let Some(origin) = header(headers, "origin") else {
        return false;
    };
    match origin.split_once("://") {
        Some((_, host)) => Some(host) != header(headers, "host"),
        None => true,
    }
}
