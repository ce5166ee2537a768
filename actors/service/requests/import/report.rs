//! What an import did, or would do.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::import::{Change, Summary};
use crate::model::post::{NewPost, PostId};

const PREVIEW_ROWS: usize = 200;
const PREVIEW_BODY_BYTES: usize = 256 << 10;

/// What an import did, or in a dry run would do.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ImportReport {
    #[serde(flatten)]
    pub summary: Summary,
    /// The headers of the columns that held something which the import did not use.
    pub passed_over: Vec<String>,
    pub dry_run: bool,
    /// In a dry run, the first 200 posts that would be added or updated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Vec<PreviewRow>>,
}

/// What a dry run would do with a row.
#[derive(Clone, Copy, Debug, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = ImportAction)]
pub enum PreviewAction {
    Add,
    Update,
}

/// A post that a dry run would add or update.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ImportedRow)]
pub struct PreviewRow {
    #[serde(skip)]
    id: PostId,
    pub action: PreviewAction,
    pub channel: String,
    pub scheduled_at: Timestamp,
    pub title: Option<String>,
    pub body: String,
}

impl ImportReport {
    pub(super) fn new(dry_run: bool) -> Self {
        Self {
            summary: Summary::default(),
            passed_over: Vec::new(),
            dry_run,
            preview: dry_run.then(Vec::new),
        }
    }

    /// Adds `changes` to the preview, if this is a dry run.
    pub(super) fn note(&mut self, changes: &[Change]) {
        let Some(rows) = &mut self.preview else {
            return;
        };
        for change in changes {
            match change {
                Change::Add(post) if rows.len() < PREVIEW_ROWS => {
                    rows.push(PreviewRow::new(PreviewAction::Add, post))
                }
                Change::Update(post) | Change::Edit { post, .. } if rows.len() < PREVIEW_ROWS => {
                    rows.push(PreviewRow::new(PreviewAction::Update, post))
                }
                // A new post that replaces a removed one is shown as an update.
                Change::Remove(_, Some(replacement)) => {
                    if let Some(row) = rows.iter_mut().find(|row| row.id == *replacement) {
                        row.action = PreviewAction::Update;
                    }
                }
                _ => {}
            }
        }
    }

    pub(super) fn finish(mut self, summary: Summary, passed_over: Vec<String>) -> Self {
        if let Some(rows) = &mut self.preview {
            rows.sort_by_key(|row| row.scheduled_at);
        }
        Self {
            summary,
            passed_over,
            ..self
        }
    }
}

impl PreviewRow {
    fn new(action: PreviewAction, post: &NewPost) -> Self {
        let whole_body = &post.content.body;
        let body = if whole_body.len() > PREVIEW_BODY_BYTES {
            let end = whole_body.floor_char_boundary(PREVIEW_BODY_BYTES);
            format!("{}…", &whole_body[..end])
        } else {
            whole_body.clone()
        };
        Self {
            id: post.id.clone(),
            action,
            channel: post.target.channel.clone(),
            scheduled_at: post.scheduled_at,
            title: post.content.details.title.clone(),
            body,
        }
    }
}
