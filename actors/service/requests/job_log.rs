//! Reading a job's log while any process writes it.

use crate::dag::messages::FindJob;
use crate::messages::{JobLog, ReadJobLog, Watched, Watcher};
use crate::model::error::{Error, Result};
use crate::model::job::{JobId, JobRecord, LogLine, ON_COMPLETE, TaskName};
use crate::model::text::suggest;
use crate::service::{Caller, Request, Service};

/// Read a page of a job's log.
#[derive(Clone, Debug)]
pub struct ReadLog {
    pub id: JobId,
    /// The number of the last line that the caller has. Lines are numbered from 1.
    pub after: i64,
    /// Only the lines of this node with all its items, or of one item.
    pub node: Option<String>,
    /// If there is no new line, wait for one, or for the job to end or stop.
    pub wait: bool,
}

impl ReadLog {
    /// The request for the first page of the whole log.
    pub fn new(id: JobId) -> Self {
        Self {
            id,
            after: 0,
            node: None,
            wait: false,
        }
    }
}

/// The reply to [`ReadLog`].
#[derive(Debug)]
pub struct LogPage {
    pub record: JobRecord,
    pub lines: Vec<LogLine>,
    /// The `after` of the next page. It counts the lines that `node` left out too.
    pub next_after: i64,
}

impl LogPage {
    /// Whether more lines have been written already.
    pub fn has_more(&self) -> bool {
        self.next_after < self.record.log_lines
    }

    /// Whether there are more lines, or the job may yet write some.
    pub fn may_have_more(&self) -> bool {
        self.has_more() || self.record.status.is_active()
    }
}

impl Request for ReadLog {
    type Reply = LogPage;

    async fn run(self, ak: &Service, _: Caller) -> Result<LogPage> {
        if let Some(node) = &self.node
            && self.after == 0
        {
            check_node_exists(ak, &self.id, node).await?;
        }
        let mut watcher = Watcher::new(ak.queue.clone(), Watched::Job(self.id.clone()));
        loop {
            let read = ReadJobLog {
                id: self.id.clone(),
                after: self.after,
            };
            let JobLog { record, mut lines } = ak.queue.send(read).await??;
            if self.wait && lines.is_empty() && record.status.is_active() {
                watcher.changed().await?;
                continue;
            }
            let next_after = lines.last().map_or(self.after, |line| line.number);
            if let Some(node) = &self.node {
                lines.retain(|line| is_from(line, node));
            }
            return Ok(LogPage {
                record,
                lines,
                next_after,
            });
        }
    }
}

async fn check_node_exists(ak: &Service, id: &JobId, task: &str) -> Result<()> {
    let name = TaskName::from(task).node;
    let job = ak.registry.send(FindJob(id.clone())).await??;
    let mut names: Vec<&str> = job.nodes.keys().map(String::as_str).collect();
    if job.on_complete.is_some() {
        names.push(ON_COMPLETE);
    }
    if names.contains(&&*name) {
        return Ok(());
    }
    Err(Error::UnknownNode {
        name: name.to_string(),
        hint: suggest(&name, &names),
    })
}

fn is_from(line: &LogLine, wanted: &str) -> bool {
    let Some(task) = line.node.as_deref() else {
        return false;
    };
    task == wanted || *TaskName::from(task).node == *wanted
}
