//! Importing rows: a thread reads and checks them while their changes are planned and staged here.

mod attachments;
mod reader;
mod report;

use std::collections::HashSet;
use std::io::Read;
use std::time::Duration;

use self::reader::{CHUNK_ROWS, Source};
pub use self::report::{ImportReport, PreviewAction, PreviewRow};
use crate::QueueActor;
use crate::import::{Answers, Change, Known, Layout, Options, Plan, Summary};
use crate::messages::{
    AbandonImport, BeginImport, CommitImport, FindKnown, LandImport, Lookup, StageImport,
};
use crate::model::error::{Advice, ContentError, Error, Result};
use crate::model::post::PostId;
use crate::service::{Caller, Request, Service};

/// How often to ask whether another import has ended.
const WAIT_FOR_TURN: Duration = Duration::from_millis(50);

/// Queue all the rows of a file, or none.
pub struct ImportPosts {
    /// CSV, TSV, xlsx, JSON or JSON Lines.
    pub content: Box<dyn Read + Send>,
    pub layout: Layout,
    pub options: Options,
    /// It is told of each run of changes as that is planned.
    pub on_progress: Box<dyn FnMut(usize) + Send>,
}

impl Request for ImportPosts {
    type Reply = ImportReport;

    async fn run(mut self, ak: &Service, caller: Caller) -> Result<ImportReport> {
        if self.options.file.is_some() {
            caller.must_be_local("name the file of an import")?;
        }
        let source = Source {
            content: self.content,
            layout: self.layout,
            caller,
        };
        let mut report = ImportReport::new(self.options.dry_run);
        let watch = |changes: &[Change]| {
            (self.on_progress)(changes.len());
            report.note(changes);
        };
        let planned = ak.import(source, self.options, watch).await?;
        Ok(report.finish(planned.summary, planned.passed_over))
    }
}

struct Planned {
    summary: Summary,
    passed_over: Vec<String>,
}

impl Service {
    /// Stores all the rows of `source`, or none. `watch` sees each run of changes as it is planned.
    async fn import(
        &self,
        source: Source,
        options: Options,
        watch: impl FnMut(&[Change]),
    ) -> Result<Planned> {
        let _turn = self.import_turn.lock().await;
        self.queue.send(LandImport).await??;
        if options.dry_run {
            return self.plan(source, &options, watch).await;
        }
        self.begin_import(batches(&options).next()).await?;
        let planned = self.plan(source, &options, watch).await;
        if planned.is_err() {
            // What this leaves undone, the next import or a daemon does.
            let _ = self.queue.send(AbandonImport).await;
            let _ = self.queue.send(LandImport).await;
            return planned;
        }
        self.queue.send(CommitImport).await??;
        let landed = self.queue.send(LandImport).await?;
        landed.map_err(|error| Error::ImportNotLanded(Box::new(error)))?;
        planned
    }

    /// Waits until no other import is under way, and begins this one.
    async fn begin_import(&self, batch: Option<String>) -> Result<()> {
        loop {
            let has_begun = self
                .queue
                .send(BeginImport {
                    batch: batch.clone(),
                })
                .await??;
            if has_begun {
                return Ok(());
            }
            tokio::time::sleep(WAIT_FOR_TURN).await;
            // The import in the way may be an earlier one of this process, which the store failed in the middle of.
            self.queue.send(AbandonImport).await??;
            self.queue.send(LandImport).await??;
        }
    }

    async fn find_known(&self, by: Lookup, options: &Options) -> Result<Vec<Known>> {
        if by.is_empty() {
            return Ok(Vec::new());
        }
        self.queue
            .send(FindKnown {
                by,
                batch: batches(options).next(),
            })
            .await?
    }

    async fn plan(
        &self,
        source: Source,
        options: &Options,
        mut watch: impl FnMut(&[Change]),
    ) -> Result<Planned> {
        let now = self.clock.now();
        let mut chunks = reader::start(source, self, options.clone(), now);
        let mut stager = Stager {
            service: self,
            writing: None,
        };

        let mut earlier = Vec::new();
        for name in batches(options) {
            earlier.extend(self.find_known(Lookup::PendingIn(name), options).await?);
        }
        let in_batch: HashSet<PostId> = earlier.iter().map(|known| known.id.clone()).collect();
        let mut plan = Plan::new(earlier);
        let mut passed_over = Vec::new();
        let mut skipped_pending = HashSet::new();
        while let Some(chunk) = chunks.recv().await.ok_or(Error::Stopped)?? {
            for (place, problem) in chunk.bad_rows {
                plan.bad_rows.add(place, problem);
            }
            plan.summary.skipped += chunk.skipped;
            plan.summary.hidden += chunk.hidden;
            plan.summary.unknown_ids += chunk.unknown_ids;
            skipped_pending.extend(chunk.skipped_pending);
            passed_over.extend(chunk.passed_over);
            let questions = plan.questions(&chunk.posts);
            let answers = Answers {
                with_ids: self.find_known(Lookup::Ids(questions.ids), options).await?,
                with_keys: self
                    .find_known(Lookup::Keys(questions.keys), options)
                    .await?,
                at_times: self
                    .find_known(Lookup::Times(questions.times), options)
                    .await?,
            };
            let changes = plan.add(chunk.posts, &answers, options, now);
            watch(&changes);
            // After a bad row, the rest is read only to name the other bad rows.
            if plan.bad_rows.is_empty() && !options.dry_run {
                stager.stage(changes).await?;
            }
        }
        let removals = finish(&mut plan, options)?;
        for removals in removals.chunks(CHUNK_ROWS) {
            watch(removals);
            if !options.dry_run {
                stager.stage(removals.to_vec()).await?;
            }
        }
        stager.flush().await?;
        // The plan has already removed or counted the posts of this batch or file.
        plan.summary.left_over += skipped_pending.difference(&in_batch).count() as u64;
        Ok(Planned {
            summary: plan.summary,
            passed_over,
        })
    }
}

/// Ends the plan, and returns the removals of the earlier rows that the file no longer has.
fn finish(plan: &mut Plan, options: &Options) -> Result<Vec<Change>> {
    let had_no_rows = plan.summary == Summary::default();
    let removals = if plan.bad_rows.is_empty() {
        plan.finish(options)
    } else {
        Vec::new()
    };
    if !plan.bad_rows.is_empty() {
        return Err(Error::Rows(std::mem::take(&mut plan.bad_rows)));
    }
    if had_no_rows && !removals.is_empty() && !options.allow_empty {
        let problem = "the file has no rows, so the whole batch would be removed; confirm it if that is meant";
        return Err(ContentError::NeedsOption {
            problem: problem.to_owned(),
            advice: Advice::Confirm,
        }
        .into());
    }
    Ok(removals)
}

/// Writes one chunk's changes while the next chunk is planned.
struct Stager<'a> {
    service: &'a Service,
    writing: Option<actix::dev::Request<QueueActor, StageImport>>,
}

impl Stager<'_> {
    async fn stage(&mut self, changes: Vec<Change>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let next = StageImport::new(changes);
        self.flush().await?;
        self.writing = Some(self.service.queue.send(next));
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            writing.await??;
        }
        Ok(())
    }
}

/// The batch that the rows join, then any other that an earlier import of the file may have made.
fn batches(options: &Options) -> impl Iterator<Item = String> {
    let named = options.batch.iter().map(|name| format!("batch {name}"));
    named.chain(
        options
            .file
            .iter()
            .map(|path| format!("file {}", path.display())),
    )
}
