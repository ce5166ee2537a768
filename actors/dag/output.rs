//! A program's output on its way into the job's log: in lines, masked, and bounded however much there is.

use std::collections::VecDeque;

use super::task::{Task, TaskEvent, TaskUpdate};
use crate::model::job::JobEvent;
use crate::model::text::without_colours;

const MAX_LINE_CHARS: usize = 4000;
/// Well past the longest line that is kept, so that a secret is masked whole before the line is cut.
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_LOGGED_BYTES: usize = 1 << 20;
/// Each line is a row, so an empty one costs something too.
const LINE_OVERHEAD: usize = 64;
const STDERR_TAIL_BYTES: usize = 16 << 10;
const STDERR_TAIL_CHARS: usize = 600;

#[derive(Clone, Copy)]
enum Stream {
    Stdout,
    Stderr,
}

pub struct OutputLog<'a> {
    task: &'a Task,
    /// The line of standard output that has not ended yet.
    stdout_line: Vec<u8>,
    stderr_line: Vec<u8>,
    unsent: Vec<TaskEvent>,
    logged_bytes: usize,
    stderr_tail: VecDeque<u8>,
}

impl<'a> OutputLog<'a> {
    pub fn new(task: &'a Task) -> Self {
        Self {
            task,
            stdout_line: Vec::new(),
            stderr_line: Vec::new(),
            unsent: Vec::new(),
            logged_bytes: 0,
            stderr_tail: VecDeque::new(),
        }
    }

    pub fn stdout(&mut self, bytes: &[u8]) {
        self.add(Stream::Stdout, bytes);
    }

    pub fn stderr(&mut self, bytes: &[u8]) {
        self.stderr_tail.extend(bytes);
        let excess = self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES);
        self.stderr_tail.drain(..excess);
        self.add(Stream::Stderr, bytes);
    }

    fn is_full(&self) -> bool {
        self.logged_bytes > MAX_LOGGED_BYTES
    }

    fn open_line(&mut self, stream: Stream) -> &mut Vec<u8> {
        match stream {
            Stream::Stdout => &mut self.stdout_line,
            Stream::Stderr => &mut self.stderr_line,
        }
    }

    fn add(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.is_full() {
                return;
            }
            let line = self.open_line(stream);
            let room = MAX_LINE_BYTES - line.len();
            line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&mut self, stream: Stream) {
        let line = std::mem::take(self.open_line(stream));
        let line = readable(&line, self.task);
        let text: String = line.trim_end().chars().take(MAX_LINE_CHARS).collect();
        self.logged_bytes += text.len() + LINE_OVERHEAD;
        let event = match stream {
            Stream::Stdout => JobEvent::Stdout,
            Stream::Stderr => JobEvent::Stderr,
        };
        self.unsent.push(TaskEvent { event, text });
        if self.is_full() {
            let text = format!("output past {} MiB is not logged", MAX_LOGGED_BYTES >> 20);
            self.unsent.push(TaskEvent {
                event: JobEvent::LogFull,
                text,
            });
        }
    }

    pub fn flush(&mut self) {
        if !self.unsent.is_empty() {
            self.task
                .report(TaskUpdate::Output(std::mem::take(&mut self.unsent)));
        }
    }

    /// The end of standard error.
    pub fn finish(mut self) -> String {
        let tail = readable(self.stderr_tail.make_contiguous(), self.task);
        let tail = tail.trim();
        let start = tail
            .char_indices()
            .rev()
            .nth(STDERR_TAIL_CHARS)
            .map_or(0, |(at, _)| at);
        tail[start..].to_owned()
    }
}

impl Drop for OutputLog<'_> {
    fn drop(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if !self.open_line(stream).is_empty() && !self.is_full() {
                self.end_line(stream);
            }
        }
        self.flush();
    }
}

/// Output as it is logged. Colour codes go first, because one in the middle of a secret would keep it from being masked.
fn readable(output: &[u8], task: &Task) -> String {
    let text = String::from_utf8_lossy(output).replace('\0', "\\0");
    task.secrets
        .scrubber
        .scrub(&without_colours(&text))
        .into_owned()
}
