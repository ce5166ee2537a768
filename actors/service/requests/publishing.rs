//! Making posts: queueing them, or sending them now.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};

use crate::messages::{PostReport, Submit, SubmitAll, SubmitBatch, Submitted};
use crate::model::draft::{self, Draft};
use crate::model::error::{Error, Result};
use crate::model::post::{NewPost, Origin};
use crate::model::request::{PostRequest, Preview};
use crate::service::{Caller, Request, Service, work_on};

/// Queue posts, all of them or none.
#[derive(Debug)]
pub struct QueuePosts(pub Vec<PostRequest>);

/// What [`QueuePosts`] did, with one item for each channel of each request.
#[derive(Debug)]
pub enum Queued {
    Stored(Vec<Submitted>),
    /// The requests asked for a dry run.
    Previewed(Vec<Preview>),
}

impl Request for QueuePosts {
    type Reply = Queued;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Queued> {
        ak.queue_posts(self.0, None, caller).await
    }
}

/// Queue posts as [`QueuePosts`] does, but only once for each `key`.
///
/// A post without a key of its own gets this one, followed by `#` and its number. A repeat gives the earlier posts, and
/// another batch under the same key is refused.
#[derive(Debug)]
pub struct QueuePostsOnce {
    pub posts: Vec<PostRequest>,
    pub key: String,
}

impl Request for QueuePostsOnce {
    type Reply = Queued;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Queued> {
        let Self { mut posts, key } = self;
        for (post, number) in posts.iter_mut().zip(1..) {
            if post.key.as_ref().is_none_or(String::is_empty) {
                post.key = Some(format!("{key}#{number}"));
            }
        }
        ak.queue_posts(posts, Some(key), caller).await
    }
}

impl Service {
    async fn queue_posts(
        &self,
        requests: Vec<PostRequest>,
        batch_key: Option<String>,
        caller: Caller,
    ) -> Result<Queued> {
        let bytes = requests.iter().map(PostRequest::bytes_to_check).sum();
        let channels = self.channels();
        let now = self.clock.now();
        if is_dry_run(&requests)? {
            let preview =
                move |request: PostRequest| request.preview(&channels, caller.reach(), now);
            let weight = |preview: &Preview| 2 * preview.body.len();
            let previews = work_on(bytes, move || check_each(requests, preview, weight)).await??;
            return Ok(Queued::Previewed(previews));
        }
        let admit = move |request: PostRequest| request.admit(&channels, caller.reach(), now);
        let weight =
            |post: &NewPost| draft::weight(&post.content.body, &post.content.details.extras);
        let posts = work_on(bytes, move || check_each(requests, admit, weight)).await??;
        let submitted = match batch_key {
            Some(key) => self.queue.send(SubmitBatch { posts, key }).await??,
            None => self.queue.send(SubmitAll(posts)).await??,
        };
        Ok(Queued::Stored(submitted))
    }
}

fn is_dry_run(requests: &[PostRequest]) -> Result<bool> {
    let dry_runs = requests.iter().filter(|request| request.dry_run).count();
    if dry_runs > 0 && dry_runs < requests.len() {
        let problem = "only some of the posts have `dry_run`; give it to all of them or to none";
        return Err(Error::BadRequest(problem.to_owned()));
    }
    Ok(dry_runs > 0)
}

/// All that `check` makes of the `requests`, unless one of them is bad or together they weigh too much.
fn check_each<T>(
    requests: Vec<PostRequest>,
    check: impl Fn(PostRequest) -> Result<Vec<T>>,
    weight: impl Fn(&T) -> usize,
) -> Result<Vec<T>> {
    let is_batch = requests.len() > 1;
    let mut checked = Vec::with_capacity(requests.len());
    let mut total_weight = 0;
    for (request, number) in requests.into_iter().zip(1..) {
        let items = match check(request) {
            Ok(items) => items,
            Err(error) if is_batch => {
                let source = Box::new(error);
                return Err(Error::InBatch { number, source });
            }
            Err(error) => return Err(error),
        };
        if is_batch {
            total_weight += items.iter().map(&weight).sum::<usize>();
            draft::check_total(total_weight)?;
        }
        checked.extend(items);
    }
    Ok(checked)
}

/// Ends when the caller no longer wants to wait, such as at a Ctrl-C.
#[derive(Clone)]
pub struct Interruption(Shared<BoxFuture<'static, ()>>);

impl Interruption {
    /// The wait ends early when this future completes.
    pub fn by(event: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(event.boxed().shared())
    }

    /// The wait is never ended early.
    pub fn never() -> Self {
        Self::by(std::future::pending())
    }
}

/// Send a post ahead of any backlog, with one attempt, and wait until it is published.
///
/// Should this process end or be interrupted first, the post is never sent later. The reply has a result for each
/// channel, since one that fails does not keep the others back.
pub struct PublishNow {
    pub post: PostRequest,
    pub interruption: Interruption,
}

/// A post that was wanted now.
#[derive(Clone, Debug)]
pub struct Publication {
    pub report: PostReport,
    /// `false` if its key was taken, so that nothing was added. `report` then describes the earlier post.
    pub is_new: bool,
}

impl Request for PublishNow {
    type Reply = Vec<Result<Publication>>;

    async fn run(self, ak: &Service, caller: Caller) -> Result<Self::Reply> {
        let Self { post, interruption } = self;
        if post.has_time() || post.dry_run {
            let problem =
                "a post that is sent now takes no time and no `dry_run`; queue it instead";
            return Err(Error::BadRequest(problem.to_owned()));
        }
        let channels = ak.channels();
        let now = ak.clock.now();
        let bytes = post.bytes_to_check();
        let posts = work_on(bytes, move || post.admit(&channels, caller.reach(), now)).await??;
        let sending = posts
            .into_iter()
            .map(|post| ak.send_now(post, interruption.0.clone()));
        Ok(join_all(sending).await)
    }
}

/// Send a test post to a configured channel now, with one attempt.
pub struct TestChannel {
    pub name: String,
    /// A second test with the same key sends nothing, and ends as the first did.
    pub key: Option<String>,
    pub interruption: Interruption,
}

impl Request for TestChannel {
    type Reply = Publication;

    async fn run(self, ak: &Service, _: Caller) -> Result<Publication> {
        let draft = Draft {
            origin: Some(Origin::ChannelTest),
            key: self.key,
            ..Draft::new(self.name, "This is a test from ak. The channel works.")
        };
        let post = ak.admit(draft).await?;
        ak.send_now(post, self.interruption.0).await
    }
}

impl Service {
    async fn admit(&self, draft: Draft) -> Result<NewPost> {
        let channels = self.channels();
        let now = self.clock.now();
        work_on(draft.body.len(), move || channels.admit(draft, now)).await?
    }

    /// Queues one post. It is on disk when this returns.
    pub async fn schedule(&self, draft: Draft) -> Result<Submitted> {
        let post = self.admit(draft).await?;
        self.queue.send(Submit(post)).await?
    }

    /// Sends one post as [`PublishNow`] does. If its key is taken, the earlier post is returned as it stands.
    pub async fn publish_now(
        &self,
        draft: Draft,
        interrupted: impl Future<Output = ()>,
    ) -> Result<PostReport> {
        let post = self.admit(Draft { at: None, ..draft }).await?;
        Ok(self.send_now(post, interrupted).await?.report)
    }
}
