//! A URL as the target of a request.

use http::uri::{Authority, Scheme};
use http::{HeaderValue, Uri};
use url::Url;

/// `url` as HTTP wants it: a user name and password travel in a header.
pub fn request_target(mut url: Url) -> Result<(Uri, Option<HeaderValue>), &'static str> {
    let authorization = basic_authorization(&url);
    // These fail only for a URL that cannot have credentials.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    let uri = url
        .as_str()
        .parse()
        .map_err(|_| "it holds a character that must be percent-encoded")?;
    Ok((uri, authorization))
}

fn basic_authorization(url: &Url) -> Option<HeaderValue> {
    let credentials = crate::model::secret::basic_credentials(url)?;
    HeaderValue::try_from(format!("Basic {credentials}")).ok()
}

/// The scheme, host and port of a URL. Requests to one origin can share connections.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Origin(Option<Scheme>, Option<Authority>);

impl Origin {
    pub fn of(uri: &Uri) -> Self {
        Self(uri.scheme().cloned(), uri.authority().cloned())
    }
}
