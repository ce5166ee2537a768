//! What became of the posts that a job has queued.

use crate::dag::messages::FindJob;
use crate::messages::{GetPost, PostReport, UnpublishedPostsOf};
use crate::model::error::{Error, Result};
use crate::model::job::{Job, JobId, TaskName};
use crate::model::post::{NewPost, Origin, Status};
use crate::service::run::Sender;
use crate::service::{Caller, Request, Service};

/// Show the posts of a job that are due and have not been published. A job is `done` once it has queued its posts, so
/// only this tells whether they arrived.
///
/// It gives at most 100, and those that have an error come first. After them come up to 100 earlier posts that had the
/// job's keys.
#[derive(Debug)]
pub struct ListUnpublishedPosts {
    pub job: JobId,
    /// First wait until another process has given each post an attempt, for as long as one is getting on with that.
    pub wait: bool,
}

impl Request for ListUnpublishedPosts {
    type Reply = Vec<PostReport>;

    async fn run(self, ak: &Service, _: Caller) -> Result<Vec<PostReport>> {
        if self.wait {
            ak.await_posts_of(&self.job, Sender::Others).await?;
        }
        let ids = ak
            .queue
            .send(UnpublishedPostsOf(self.job.clone()))
            .await??;
        let mut reports = Vec::new();
        if ids.is_empty() {
            return Ok(reports);
        }
        let job = ak.registry.send(FindJob(self.job)).await??;
        for id in ids {
            let report = match ak.queue.send(GetPost(id)).await? {
                Err(Error::PostNotFound(_)) => continue,
                report => report?,
            };
            let is_published = report.post.status == Status::Published;
            if !is_published && !was_made_again(&report.post.given, &job) {
                reports.push(report);
            }
        }
        Ok(reports)
    }
}

/// Whether a retry has run the node that made `post` again.
fn was_made_again(post: &NewPost, job: &Job) -> bool {
    let Some(Origin::Job { id, node }) = &post.content.details.origin else {
        return false;
    };
    if *id != job.record.id {
        return false;
    }
    let name = TaskName::from(node.as_str()).node;
    let node = job.nodes.get(&*name).or(job.on_complete.as_ref());
    node.is_some_and(|node| node.state.round > 0 && node.state.started_at > Some(post.created_at))
}
