//! A row that has the id of a stored post, as the rows of an export do.

use jiff::Timestamp;
use serde_json::json;

use super::admit::Attach;
use super::export;
use super::options::Options;
use super::plan::Stands;
use super::row::{Row, TIME_FIELDS};
use crate::model::channel::Channels;
use crate::model::error::{ContentError, Result};
use crate::model::post::entry::{Entry, Secrets};
use crate::model::post::{NewPost, Post};
use crate::model::request::Reach;
use crate::model::time::clock::Moment;

/// The fields that a post keeps if the file has no column for them.
const KEPT_FIELDS: [&str; 11] = [
    "channel",
    "body",
    "title",
    "key",
    "expires_at",
    "format",
    "overflow",
    "mentions",
    "attachments",
    "extras",
    "webhook_url",
];

/// What the rows of one import are checked against.
#[derive(Clone, Copy)]
pub struct RowContext<'a> {
    pub channels: &'a Channels,
    pub options: &'a Options,
    pub reach: Reach,
    pub now: Timestamp,
}

impl Row {
    /// The posts that this row asks for. One of them takes the place of `stored`, and any others are new.
    pub fn revise(
        mut self,
        stored: &Post,
        RowContext {
            channels,
            options,
            mut reach,
            now,
        }: RowContext<'_>,
        attach: &mut Attach<'_>,
    ) -> Result<Vec<(NewPost, Stands)>> {
        let old = &stored.given;
        self.fill_from(stored);
        // An export hides a post's URL, so the hidden form stands for the URL that the post has.
        if let Some(url) = &old.target.url
            && self.get("webhook_url") == Some(&url.to_string())
        {
            self.take("webhook_url");
            if self
                .get("channel")
                .is_some_and(|channel| channel.eq_ignore_ascii_case(&old.target.channel))
            {
                self.fill("webhook_url", url.expose().as_str());
                let is_confined = old.content.details.public_only;
                reach = if is_confined {
                    Reach::PublicOnly
                } else {
                    Reach::Anywhere
                };
            }
        }
        // An export has only the names of a post's files.
        let mut keep_or_attach = |name: &str| {
            let files = &old.content.details.attachments;
            match files.iter().find(|file| file.name == name) {
                Some(file) => Ok(file.clone()),
                None => attach(name),
            }
        };
        let keeps_expiry =
            self.get("expires_at").map(str::to_owned) == old.expires_at.map(|at| at.to_string());
        let has_new_span = self.get("expires_after").is_some();
        if keeps_expiry && has_new_span {
            self.take("expires_at");
        }
        let request = self.into_request(options, &mut keep_or_attach)?;
        if request.key != old.key {
            let problem =
                "the key of a stored post cannot change; clear the row's id to make a new post";
            return Err(ContentError::Format(problem.to_owned()).into());
        }

        let mut posts = request.admit(channels, reach, now)?;
        if keeps_expiry
            && !has_new_span
            && let Some(expiry) = old.expires_at
        {
            for post in &mut posts {
                post.expires_at = Some(post.scheduled_at.plus(expiry.after(old.scheduled_at)));
            }
        }
        let successor = posts
            .iter()
            .position(|post| post.target == old.target)
            .unwrap_or(0);
        let judge = |(index, post)| {
            if index == successor {
                succeed(old, post)
            } else {
                (post, Stands::Alone)
            }
        };
        Ok(posts.into_iter().enumerate().map(judge).collect())
    }

    /// Gives each field that has no column the value that an export of `stored` would have.
    fn fill_from(&mut self, stored: &Post) {
        let entry = json!(Entry::new(stored.clone(), Secrets::Redacted));
        let mut absent: Vec<&str> = KEPT_FIELDS
            .into_iter()
            .filter(|field| !self.has_column(field))
            .collect();
        if !TIME_FIELDS.iter().any(|field| self.has_column(field)) {
            absent.push("scheduled_at");
        }
        for field in absent {
            let text = export::text(&entry, field);
            if !text.is_empty() {
                self.fill(field, &text);
            }
        }
    }
}

/// Makes `new` the next state of `old`, with what no row can say carried over.
fn succeed(old: &NewPost, mut new: NewPost) -> (NewPost, Stands) {
    new.id = old.id.clone();
    new.created_at = old.created_at;
    new.content.details.origin = old.content.details.origin.clone();
    new.content.details.foreign = old.content.details.foreign.clone();
    // A spreadsheet does not keep the kind of a line break.
    let mut as_exported = old.clone();
    as_exported.content.body = old.content.body.replace("\r\n", "\n");
    as_exported.content.details.title = old
        .content
        .details
        .title
        .as_ref()
        .map(|title| title.trim().to_owned());
    if [old, &as_exported]
        .iter()
        .any(|post| post.fingerprint() == new.fingerprint())
    {
        (new, Stands::ForSamePost)
    } else {
        (new, Stands::ForChangedPost)
    }
}
