//! The fields of a form or a query.

use ak::model::post::fingerprint;
use ak::model::revision::Revision;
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
#[derive(Clone, Default)]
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

    /// Gives the field `name` this one value.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.remove(name);
        self.push(name, value.into());
    }

    /// Adds a field with its digest, so that [`Self::edited`] can later tell whether it changed.
    pub fn prefill(&mut self, name: &str, value: impl Into<String>) {
        self.prefill_all(name, [value.into()]);
    }

    /// The same for a field with several values.
    pub fn prefill_all(&mut self, name: &str, values: impl IntoIterator<Item = String>) {
        for value in values {
            self.push(name, value);
        }
        self.push(original_name(name), self.digest_of(name));
    }

    fn digest_of(&self, name: &str) -> String {
        let mut values: Vec<&str> = self.all(name).collect();
        values.sort_unstable();
        digest(&values.join("\0"))
    }

    /// The digests that [`Self::prefill`] added, which a form must carry as hidden fields.
    pub fn digests(&self) -> impl Iterator<Item = &(String, String)> {
        self.0
            .iter()
            .filter(|(name, _)| name.ends_with(ORIGINAL_SUFFIX))
    }

    /// Makes this the form for something new.
    pub fn forget_originals(&mut self) {
        self.0.retain(|(name, _)| !name.ends_with(ORIGINAL_SUFFIX));
    }

    /// The fields that were edited here, and have also become something else in `current` since the form was shown.
    ///
    /// They take `current` as their new original, so that sending the form again replaces it on purpose.
    pub fn take_conflicts(&mut self, current: &Self) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        for (original, current_digest) in current.digests() {
            let name = original.trim_end_matches(ORIGINAL_SUFFIX);
            let has_changed_meanwhile = self.get(original).is_some_and(|was| was != current_digest);
            if has_changed_meanwhile
                && self.is_edited(name)
                && self.digest_of(name) != *current_digest
            {
                self.set(original, current_digest);
                conflicts.push(Conflict {
                    field: name.to_owned(),
                    current: current.all(name).collect::<Vec<_>>().join(", "),
                });
            }
        }
        conflicts
    }

    /// The key for whatever this use of the form makes.
    pub fn key(&self) -> Option<String> {
        let nonce = self.get("nonce")?;
        Some(format!("form-{}", Revision::of(nonce)))
    }

    /// The revision of what the form was shown for.
    pub fn seen(&self) -> Result<Option<Revision>, Problem> {
        let seen = self.get("seen").map(str::parse).transpose();
        seen.map_err(|_| Problem::invalid("the form is damaged; load the page again"))
    }

    /// Whether the form was shown for another revision than `current`.
    pub fn is_out_of_date(&self, current: Revision) -> Result<bool, Problem> {
        Ok(self.seen()?.is_some_and(|seen| seen != current))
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

    /// Whether the field is not as the form was shown with it. A box that is not ticked is not sent at all.
    pub fn is_edited(&self, name: &str) -> bool {
        match self.get(&original_name(name)) {
            Some(original) => original != self.digest_of(name),
            None => self.0.iter().any(|(key, _)| key == name),
        }
    }

    /// The field's text, even if empty, unless the form was shown with just that text.
    pub fn edited(&self, name: &str) -> Option<String> {
        self.is_edited(name).then(|| self.text(name).to_owned())
    }

    /// These fields as a query, with `name` set to `value`.
    pub fn query_with(&self, name: &str, value: &str) -> String {
        let mut changed = self.clone();
        changed.set(name, value);
        changed.query()
    }

    /// These fields as a query. The field `done` is left out, because its notice is shown only once.
    pub fn query(&self) -> String {
        let kept = self
            .0
            .iter()
            .filter(|(key, value)| key != "done" && !value.is_empty());
        url::form_urlencoded::Serializer::for_suffix("?".to_owned(), "?".len())
            .extend_pairs(kept)
            .finish()
    }
}

fn original_name(name: &str) -> String {
    format!("{name}{ORIGINAL_SUFFIX}")
}

/// A field that two people have changed at once.
pub struct Conflict {
    pub field: String,
    /// What the other one made of it.
    pub current: String,
}
