//! `queue list`, which prints page by page.

use std::io::{self, BufWriter, Write};

use ak::Caller::Local;
use ak::model::post::entry::Secrets;
use ak::model::post::{Post, Status};
use ak::model::text::excerpt;
use ak::model::time::when;
use ak::requests::ReadAllPosts;
use jiff::tz::TimeZone;

use super::output::{Output, WRITE_BUFFER_BYTES};
use super::selection::Selection;
use super::{Session, export};
use crate::failure::Result;

const ID_WIDTH: usize = 36;
const STATUS_WIDTH: usize = "published".len();
const TIME_WIDTH: usize = 28;
const MAX_CHANNEL_WIDTH: usize = 24;
const TRIES_WIDTH: usize = "TRIES".len();
const EXCERPT_CHARS: usize = 40;
const ERROR_EXCERPT_CHARS: usize = 60;

pub async fn run(selection: Selection, session: &Session) -> Result {
    let ak = session.open().await?;
    let filter = selection.into_filter(&ak)?;
    let mut pages = ak.call(Local, ReadAllPosts(filter)).await?;
    if session.out.json {
        return export::print_json(pages, Secrets::Redacted, "content.queue_list").await;
    }
    let mut table = PostTable {
        zone: ak.channels().settings.zone(None)?,
        output: &session.out,
        channel_width: None,
    };
    let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, io::stdout().lock());
    while let Some(page) = pages.next().await? {
        if session.out.quiet {
            write_ids(&page, &mut out)?;
        } else {
            table.write_page(&page, &mut out)?;
        }
    }
    if table.is_empty() && !session.out.quiet {
        writeln!(out, "No posts.")?;
    }
    Ok(out.flush()?)
}

fn write_ids(page: &[Post], out: &mut impl Write) -> io::Result<()> {
    for post in page {
        writeln!(out, "{}", post.given.id)?;
    }
    Ok(())
}

struct PostTable<'a> {
    zone: TimeZone,
    output: &'a Output,
    /// The first page sets this width, and the header is written with it.
    channel_width: Option<usize>,
}

impl PostTable<'_> {
    fn is_empty(&self) -> bool {
        self.channel_width.is_none()
    }

    fn write_page(&mut self, page: &[Post], out: &mut impl Write) -> Result {
        let channel_width = match self.channel_width {
            Some(width) => width,
            None => self.write_header(page, out)?,
        };
        for post in page {
            self.write_row(post, channel_width, out)?;
        }
        Ok(())
    }

    /// Returns the width of the channel column.
    fn write_header(&mut self, first_page: &[Post], out: &mut impl Write) -> io::Result<usize> {
        let lengths = first_page
            .iter()
            .map(|post| post.given.target.channel.len());
        let width = lengths
            .max()
            .unwrap_or(0)
            .clamp("CHANNEL".len(), MAX_CHANNEL_WIDTH);
        self.channel_width = Some(width);
        writeln!(
            out,
            "{:ID_WIDTH$}  {:STATUS_WIDTH$}  {:TIME_WIDTH$}  {:width$}  TRIES  BODY",
            "ID", "STATUS", "SCHEDULED", "CHANNEL"
        )?;
        Ok(width)
    }

    fn write_row(&self, post: &Post, channel_width: usize, out: &mut impl Write) -> io::Result<()> {
        let Post {
            given,
            status,
            attempts,
            ..
        } = post;
        let style = self.output.style(&status.to_string());
        let time = when::local(given.scheduled_at, &self.zone);
        let channel = excerpt(&given.target.channel, EXCERPT_CHARS);
        let body = excerpt(&given.content.body, EXCERPT_CHARS);
        write!(
            out,
            "{:ID_WIDTH$}  {style}{status:STATUS_WIDTH$}{style:#}  {time:TIME_WIDTH$}  \
             {channel:channel_width$}  {attempts:TRIES_WIDTH$}  {body}",
            given.id
        )?;
        if *status == Status::Failed
            && let Some(error) = &post.last_error
        {
            write!(out, "  ({})", excerpt(error, ERROR_EXCERPT_CHARS))?;
        }
        writeln!(out)
    }
}
