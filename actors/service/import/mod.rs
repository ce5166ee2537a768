//! Importing rows: a thread reads and checks them while their changes are planned and staged here.

mod reader;

use std::time::Duration;

use actix::dev::Request;

use self::reader::{CHUNK_ROWS, Chunk};
use super::Service;
use crate::QueueActor;
use crate::import::{Change, Known, Options, Plan, RowSink, Summary};
use crate::messages::{
    AbandonImport, BeginImport, CommitImport, FindKnown, LandImport, Lookup, StageImport,
};
use crate::model::error::{ContentError, Error, Result};

/// How often to ask whether another import has ended.
const WAIT_FOR_TURN: Duration = Duration::from_millis(50);

impl Service {
    /// Stores all the rows that `read` yields, or none. `watch` sees each run of changes as it is planned.
    pub async fn import(
        &self,
        read: impl FnOnce(&mut RowSink<'_>) -> Result<()> + Send + 'static,
        options: Options,
        watch: impl FnMut(&[Change]),
    ) -> Result<Summary> {
        self.queue.send(LandImport).await??;
        if options.dry_run {
            return self.plan(read, &options, watch).await;
        }
        self.begin_import(batches(&options).next()).await?;
        let summary = self.plan(read, &options, watch).await;
        if summary.is_err() {
            // What this leaves undone, the next import or a daemon does.
            let _ = self.queue.send(AbandonImport).await;
            let _ = self.queue.send(LandImport).await;
            return summary;
        }
        self.queue.send(CommitImport).await??;
        let landed = self.queue.send(LandImport).await?;
        landed.map_err(|error| Error::ImportNotLanded(Box::new(error)))?;
        summary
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
            self.queue.send(LandImport).await??;
        }
    }

    async fn find_known(&self, by: Lookup, options: &Options) -> Result<Vec<Known>> {
        self.queue
            .send(FindKnown {
                by,
                batch: batches(options).next(),
            })
            .await?
    }

    async fn plan(
        &self,
        read: impl FnOnce(&mut RowSink<'_>) -> Result<()> + Send + 'static,
        options: &Options,
        mut watch: impl FnMut(&[Change]),
    ) -> Result<Summary> {
        let now = self.clock.now();
        let mut chunks = reader::start(read, self.channels(), options.clone(), now);
        let mut stager = Stager {
            service: self,
            writing: None,
        };

        let mut earlier = Vec::new();
        for name in batches(options) {
            earlier.extend(self.find_known(Lookup::PendingIn(name), options).await?);
        }
        let mut plan = Plan::new(earlier);
        while let Some(chunk) = chunks.recv().await.ok_or(Error::Stopped)?? {
            let Chunk {
                posts,
                bad_rows,
                skipped,
                ..
            } = chunk;
            for (place, error) in bad_rows {
                plan.bad_rows.add(place, error);
            }
            plan.summary.skipped += skipped;
            let (keys, times) = plan.questions(&posts);
            let with_keys = self.find_known(Lookup::Keys(keys), options).await?;
            let at_times = self.find_known(Lookup::Times(times), options).await?;
            let changes = plan.add(posts, &with_keys, &at_times, options, now);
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
        Ok(plan.summary)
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
        let problem = "the file has no rows, so the whole batch would be removed; give --yes if that is meant";
        return Err(ContentError::Format(problem.to_owned()).into());
    }
    Ok(removals)
}

/// Writes one chunk's changes while the next chunk is planned.
struct Stager<'a> {
    service: &'a Service,
    writing: Option<Request<QueueActor, StageImport>>,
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
