//! Who is let in: a caller with the token, or a browser that has signed in with it.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use ak::Error;
use ak::model::time::clock::Moment;
use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderMap;
use jiff::Timestamp;

const COOKIE: &str = "ak_session";
const SESSION_LIFETIME: Duration = Duration::from_hours(30 * 24);
const TOKEN_BYTES: usize = 32;

/// The API's token. It is kept only as a signing key, so that every comparison is one of
/// signatures and takes constant time.
pub struct Token(hmac::Key);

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
    /// `AK_API_TOKEN`, or else the one in `content/api-token`, which is made at the first need.
    pub fn find(home: &Path) -> ak::Result<Self> {
        if let Ok(token) = std::env::var("AK_API_TOKEN")
            && !token.trim().is_empty()
        {
            return Ok(Self(signing_key(&token)));
        }
        let path = home.join("content/api-token");
        let token = read_or_create_token(&path).map_err(Error::file("use the token in", &path))?;
        Ok(Self(signing_key(&token)))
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
        let value = cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')?;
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
        session_cookie(headers, &format!("{expiry}.{signature}"), SESSION_LIFETIME)
    }

    /// The cookie that ends a session, in answer to a request with these `headers`.
    pub fn sign_out_cookie(headers: &HeaderMap) -> String {
        session_cookie(headers, "", Duration::ZERO)
    }
}

fn read_or_create_token(path: &Path) -> io::Result<String> {
    let mut file = ak::queue::files::open_private(path)?;
    file.lock()?;
    let stored = io::read_to_string(&file)?;
    if !stored.trim().is_empty() {
        return Ok(stored);
    }
    let mut random = [0; TOKEN_BYTES];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| ErrorKind::Other)?;
    let token = BASE64_URL_SAFE_NO_PAD.encode(random);
    writeln!(file, "{token}")?;
    file.sync_all()?;
    Ok(token)
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers
        .get_all("cookie")
        .iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'))
        .filter_map(|cookie| str::from_utf8(cookie).ok())
}

fn session_cookie(headers: &HeaderMap, value: &str, lifetime: Duration) -> String {
    let is_https = header(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
    let secure = if is_https { "; Secure" } else { "" };
    let max_age = lifetime.as_secs();
    format!("{COOKIE}={value}; Path=/; Max-Age={max_age}; HttpOnly; SameSite=Strict{secure}")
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
