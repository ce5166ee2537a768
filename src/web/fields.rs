//! The fields of a form or a query.

use ak::model::post::fingerprint;
use axum::extract::{FromRequest, Request};
use http::Uri;

use crate::handling::{Problem, RawBody};

/// A hidden field whose name ends so holds the digest of the text that another field was shown
/// with. That is how the server knows which fields were edited.
const ORIGINAL_SUFFIX: &str = "-was";

/// A hash of `text` that survives a browser's changes to its line breaks.
pub fn digest(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    fingerprint(&[text.as_bytes()]).to_string()
}

/// Names and their values, in order. A name may come several times.
#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl<S: Sync> FromRequest<S> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let RawBody(form) = RawBody::from_request(request, state).await?;
        Ok(Self::parse(&form))
    }
}

impl Fields {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut fields = Self::default();
        for (name, value) in url::form_urlencoded::parse(bytes) {
            // Browsers send every line break as CRLF.
            fields.push(name, value.replace("\r\n", "\n"));
        }
        fields
    }

    pub fn of_query(uri: &Uri) -> Self {
        Self::parse(uri.query().unwrap_or_default().as_bytes())
    }

    pub fn single(name: &str, value: &str) -> Self {
        Self(vec![(name.to_owned(), value.to_owned())])
    }

    fn push(&mut self, name: impl Into<String>, value: String) {
        self.0.push((name.into(), value));
    }

    /// Adds a field with its digest, so that [`Self::edited`] can later tell whether it changed.
    pub fn prefill(&mut self, name: &str, value: String) {
        self.push(format!("{name}{ORIGINAL_SUFFIX}"), digest(&value));
        self.push(name, value);
    }

    /// The digests that [`Self::prefill`] added, which a form must carry as hidden fields.
    pub fn digests(&self) -> impl Iterator<Item = &(String, String)> {
        self.0
            .iter()
            .filter(|(name, _)| name.ends_with(ORIGINAL_SUFFIX))
    }

    /// A hash of all the names and values.
    pub fn fingerprint(&self) -> i64 {
        let texts: Vec<&[u8]> = self
            .0
            .iter()
            .flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()])
            .collect();
        fingerprint(&texts)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| key != name);
    }

    /// The values of the field `name` that are not empty.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// The field's value, or `None` if it is missing or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn is_ticked(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The field's text, even if empty, unless the form was shown with just that text.
    pub fn edited(&self, name: &str) -> Option<&str> {
        let original = self.get(&format!("{name}{ORIGINAL_SUFFIX}"));
        if original == Some(&digest(self.text(name))) {
            return None;
        }
        let (_, text) = self.0.iter().find(|(key, _)| key == name)?;
        Some(text)
    }

    /// These fields as a query, with `name` set to `value`. The field `done` is left out, because
    /// the notice that it asks for is shown only once.
    pub fn query_with(&self, name: &str, value: &str) -> String {
        let others = self
            .0
            .iter()
            .filter(|(key, value)| key != name && key != "done" && !value.is_empty());
        url::form_urlencoded::Serializer::for_suffix("?".to_owned(), "?".len())
            .extend_pairs(others)
            .append_pair(name, value)
            .finish()
    }
}
