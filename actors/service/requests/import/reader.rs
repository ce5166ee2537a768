//! The thread of an import that reads its rows and turns them into posts, a chunk at a time.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use actix::Addr;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::attachments::read_beside_sheet;
use crate::QueueActor;
use crate::import::{
    self, DateSorter, Layout, MAX_PASSED_OVER, Options, Row, RowContext, RowPost, Stands,
};
use crate::messages::FindPosts;
use crate::model::channel::Channels;
use crate::model::error::{ContentError, Error, Place, Result, RowProblem};
use crate::model::panics;
use crate::model::post::{NewPost, Post, PostId, Status};
use crate::model::text::excerpt;
use crate::model::time::when::DateOrder;
use crate::service::{Caller, Service};

/// One chunk lands in one transaction, so these bound how long an import holds the write lock.
pub const CHUNK_ROWS: usize = 5000;
const CHUNK_BYTES: usize = 2 << 20;
/// A problem may quote a whole cell.
const MAX_PROBLEM_CHARS: usize = 1000;
/// The stored posts of this many rows are fetched together, and so are in memory together.
const IDS_PER_LOOKUP: usize = 100;

#[derive(Default)]
pub struct Chunk {
    pub posts: Vec<RowPost>,
    pub bad_rows: Vec<(Place, RowProblem)>,
    /// How many rows are hidden, or marked as not to go.
    pub skipped: u64,
    pub hidden: u64,
    /// How many rows that are to go have an id which no stored post has.
    pub unknown_ids: u64,
    /// The pending posts whose ids are in skipped rows.
    pub skipped_pending: Vec<PostId>,
    /// The headers of unused cells that no earlier chunk has named.
    pub passed_over: Vec<String>,
    bytes: usize,
}

/// A chunk, the end of the file, or why it could not be read to its end.
type Next = Result<Option<Chunk>>;

/// A file to import, and who brings it.
pub struct Source {
    pub content: Box<dyn Read + Send>,
    pub layout: Layout,
    pub caller: Caller,
}

pub fn start(
    source: Source,
    ak: &Service,
    options: Options,
    now: Timestamp,
) -> mpsc::Receiver<Next> {
    let (sender, receiver) = mpsc::channel(1);
    let reader = Reader {
        caller: source.caller,
        channels: ak.channels(),
        queue: ak.queue.clone(),
        options,
        now,
        held: Vec::new(),
        held_bytes: 0,
        passed_over: HashSet::new(),
        chunk: Chunk::default(),
        sender: sender.clone(),
    };
    std::thread::spawn(move || {
        let ending = panics::catch(|| reader.read_all(source)).unwrap_or_else(|panic| {
            let panic = excerpt(&panic, 200);
            let problem =
                format!("the file met a bug in ak's reader, so nothing was imported: {panic}");
            Err(ContentError::Format(problem).into())
        });
        let _ = sender.blocking_send(ending.map(|()| None));
    });
    receiver
}

struct Reader {
    caller: Caller,
    channels: Arc<Channels>,
    queue: Addr<QueueActor>,
    options: Options,
    now: Timestamp,
    /// Rows that wait until the posts with their ids have been fetched, and the rows between them.
    held: Vec<HeldRow>,
    held_bytes: usize,
    passed_over: HashSet<String>,
    chunk: Chunk,
    sender: mpsc::Sender<Next>,
}

struct HeldRow {
    place: Place,
    row: Row,
    date_order: Option<DateOrder>,
}

/// The ids that a cell may stand for, since a spreadsheet can change its letter case.
fn spellings(id: &str) -> Vec<String> {
    let mut spellings = vec![id.to_owned(), id.to_lowercase(), id.to_uppercase()];
    spellings.dedup();
    spellings
}

impl Reader {
    fn read_all(mut self, source: Source) -> Result<()> {
        let given_order = self.options.date_order;
        // It holds rows back until a date in the file has shown whether days or months come first.
        let mut sorter = DateSorter::default();
        import::read(source.content, &source.layout, &mut |place, row| {
            if let Some(order) = given_order.or(row.date_order) {
                return self.take(place, row, Some(order));
            }
            let (rows, order) = sorter.take(place, row);
            for (place, row) in rows {
                self.take(place, row, order)?;
            }
            Ok(())
        })?;
        for (place, row) in sorter.finish() {
            self.take(place, row, None)?;
        }
        self.admit_held()?;
        self.send_chunk()
    }

    fn take(&mut self, place: Place, row: Row, date_order: Option<DateOrder>) -> Result<()> {
        let next = HeldRow {
            place,
            row,
            date_order,
        };
        if self.held.is_empty() && next.row.id().is_none() {
            return self.admit(next, None);
        }
        self.held_bytes += next.row.weight();
        self.held.push(next);
        if self.held.len() >= IDS_PER_LOOKUP || self.held_bytes >= CHUNK_BYTES {
            self.admit_held()?;
        }
        Ok(())
    }

    fn admit_held(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        self.held_bytes = 0;
        if held.is_empty() {
            return Ok(());
        }
        // No stored id has a control character, and PostgreSQL refuses some.
        let ids = held
            .iter()
            .filter_map(|held| held.row.id())
            .filter(|id| !id.contains(char::is_control));
        let finding = self
            .queue
            .send(FindPosts(ids.flat_map(spellings).collect()));
        let mut stored = HashMap::new();
        for post in futures_executor::block_on(finding)?? {
            stored.insert(post.given.id.to_string(), post);
        }
        for held in held {
            let mut ids = held.row.id().into_iter().flat_map(spellings);
            let post = ids.find_map(|id| stored.get(&id));
            self.admit(held, post)?;
        }
        Ok(())
    }

    /// Adds a row to the chunk. `stored` is the post that has its id.
    fn admit(
        &mut self,
        HeldRow {
            place,
            mut row,
            date_order,
        }: HeldRow,
        stored: Option<&Post>,
    ) -> Result<()> {
        if !row.is_wanted() {
            self.count_skipped(&row, stored);
            return Ok(());
        }
        if row.id().is_some() && stored.is_none() {
            self.chunk.unknown_ids += 1;
        }
        self.note_passed_over(&mut row);
        self.options.date_order = date_order;
        let weight = row.weight();
        match self.posts_of(row, stored) {
            Ok(posts) => {
                for (post, stands) in posts {
                    let files = &post.content.details.attachments;
                    self.chunk.bytes += weight + files.iter().map(|file| file.size).sum::<usize>();
                    self.chunk.posts.push(RowPost {
                        place,
                        post,
                        stands,
                    });
                }
            }
            Err(error) => {
                let mut problem = RowProblem::from(error);
                problem.text = excerpt(&problem.text, MAX_PROBLEM_CHARS);
                self.chunk.bad_rows.push((place, problem));
            }
        }
        let rows = self.chunk.posts.len() + self.chunk.bad_rows.len();
        if rows >= CHUNK_ROWS || self.chunk.bytes >= CHUNK_BYTES {
            self.send_chunk()?;
        }
        Ok(())
    }

    fn count_skipped(&mut self, row: &Row, stored: Option<&Post>) {
        if row.is_set_aside() {
            self.chunk.skipped += 1;
        } else if row.is_hidden && !row.is_blank() {
            self.chunk.skipped += 1;
            self.chunk.hidden += 1;
        }
        if let Some(post) = stored
            && post.status == Status::Pending
        {
            self.chunk.skipped_pending.push(post.given.id.clone());
        }
    }

    fn note_passed_over(&mut self, row: &mut Row) {
        for header in row.passed_over.drain(..) {
            if self.passed_over.len() < MAX_PASSED_OVER && !self.passed_over.contains(&header) {
                self.passed_over.insert(header.clone());
                self.chunk.passed_over.push(header);
            }
        }
    }

    fn posts_of(&self, row: Row, stored: Option<&Post>) -> Result<Vec<(NewPost, Stands)>> {
        let folder = self.options.file.as_deref().and_then(Path::parent);
        let mut attach = |name: &str| {
            self.caller.must_be_local("attach a file by its path")?;
            read_beside_sheet(folder.unwrap_or(Path::new(".")), name)
        };
        let context = RowContext {
            channels: &self.channels,
            options: &self.options,
            reach: self.caller.reach(),
            now: self.now,
        };
        if let Some(stored) = stored {
            return row.revise(stored, context, &mut attach);
        }
        let request = row.into_request(context.options, &mut attach)?;
        let posts = request.admit(context.channels, context.reach, context.now)?;
        Ok(posts
            .into_iter()
            .map(|post| (post, Stands::Alone))
            .collect())
    }

    fn send_chunk(&mut self) -> Result<()> {
        let chunk = std::mem::take(&mut self.chunk);
        self.sender
            .blocking_send(Ok(Some(chunk)))
            .map_err(|_| Error::Stopped)
    }
}
