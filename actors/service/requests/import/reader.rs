//! The thread of an import that reads its rows and turns them into posts, a chunk at a time.

use std::io::Read;
use std::path::{Component, Path};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc;

use crate::import::{self, DateSorter, Layout, Options, Row};
use crate::model::channel::Channels;
use crate::model::error::{ContentError, Error, Place, Result, RowProblem};
use crate::model::panics;
use crate::model::post::NewPost;
use crate::model::post::attachment::Attachment;
use crate::model::text::excerpt;
use crate::model::time::when::DateOrder;
use crate::service::Caller;

/// One chunk lands in one transaction, so these bound how long an import holds the write lock.
pub const CHUNK_ROWS: usize = 2000;
const CHUNK_BYTES: usize = 2 << 20;
/// A problem may quote a whole cell.
const MAX_PROBLEM_CHARS: usize = 1000;

#[derive(Default)]
pub struct Chunk {
    pub posts: Vec<(Place, NewPost)>,
    pub bad_rows: Vec<(Place, RowProblem)>,
    /// How many rows have a status which says that they are not to go.
    pub skipped: u64,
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
    channels: Arc<Channels>,
    options: Options,
    now: Timestamp,
) -> mpsc::Receiver<Next> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let reader = Reader {
            caller: source.caller,
            channels,
            options,
            now,
            chunk: Chunk::default(),
            sender: sender.clone(),
        };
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
    options: Options,
    now: Timestamp,
    chunk: Chunk,
    sender: mpsc::Sender<Next>,
}

impl Reader {
    fn read_all(mut self, source: Source) -> Result<()> {
        let given_order = self.options.date_order;
        // It holds rows back until a date in the file has shown whether days or months come first.
        let mut sorter = DateSorter::default();
        let mut skipped = 0;
        import::read(source.content, &source.layout, &mut |place, row| {
            skipped += u64::from(row.is_set_aside());
            if let Some(order) = given_order.or(row.date_order) {
                return self.admit(place, row, Some(order));
            }
            let (rows, order) = sorter.take(place, row);
            for (place, row) in rows {
                self.admit(place, row, order)?;
            }
            Ok(())
        })?;
        for (place, row) in sorter.finish() {
            self.admit(place, row, None)?;
        }
        self.chunk.skipped = skipped;
        self.send_chunk()
    }

    fn admit(&mut self, place: Place, row: Row, date_order: Option<DateOrder>) -> Result<()> {
        if !row.is_wanted() {
            return Ok(());
        }
        self.options.date_order = date_order;
        let weight = row.weight();
        let file = self.options.file.as_deref();
        let mut attach = |name: &str| {
            self.caller.must_be_local("attach a file by its path")?;
            read_attachment(file.and_then(Path::parent).unwrap_or(Path::new(".")), name)
        };
        let admitted = row
            .into_request(&self.options, &mut attach)
            .and_then(|request| request.admit(&self.channels, self.caller.reach(), self.now));
        match admitted {
            Ok(posts) => {
                for post in posts {
                    let files = &post.content.details.attachments;
                    self.chunk.bytes += weight + files.iter().map(|file| file.size).sum::<usize>();
                    self.chunk.posts.push((place, post));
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

    fn send_chunk(&mut self) -> Result<()> {
        let chunk = std::mem::take(&mut self.chunk);
        self.sender
            .blocking_send(Ok(Some(chunk)))
            .map_err(|_| Error::Stopped)
    }
}

/// A sheet may come from someone else, and must not be able to post any file that this user can read.
fn read_attachment(folder: &Path, name: &str) -> Result<Attachment> {
    let refuse = |problem: String| Err(ContentError::Format(problem).into());
    if name.contains("://") {
        return refuse("an attachment must be a file; put a link in the body".to_owned());
    }
    let outside = || {
        refuse(format!(
            "the attachment {name:?} must be in the sheet's folder or below it"
        ))
    };
    if !Path::new(name)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return outside();
    }
    let path = folder.join(name);
    let real_path = path.canonicalize().map_err(Error::file("read", &path))?;
    if !real_path.starts_with(folder.canonicalize().map_err(Error::file("find", folder))?) {
        return outside();
    }
    if !real_path.is_file() {
        return refuse(format!("the attachment {name:?} is not a regular file"));
    }
    Attachment::read(&path)
}
