//! The TCP stream beneath a connection.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use futures_util::task::AtomicWaker;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::resources::Counted;

/// A server that never stops talking must not keep the thread from other requests, or from its own deadline.
const MAX_READS_WITHOUT_WAITING: u8 = 4;

/// How a request follows and ends the writing that its connection's task does.
#[derive(Clone, Default)]
pub struct LinkHandle(Arc<Writing>);

#[derive(Default)]
struct Writing {
    /// A write had to wait, and no flush has ended since. So part of a request may still be unsent.
    is_blocked: AtomicBool,
    unblocked: Notify,
    is_cut: AtomicBool,
    blocked_task: AtomicWaker,
}

impl LinkHandle {
    pub fn is_writing(&self) -> bool {
        self.0.is_blocked.load(Ordering::SeqCst)
    }

    /// Returns when all is written, or the connection has closed.
    pub async fn written(&self) {
        while self.is_writing() {
            self.0.unblocked.notified().await;
        }
    }

    /// Makes a write that has to wait fail instead.
    pub fn cut(&self) {
        self.0.is_cut.store(true, Ordering::SeqCst);
        self.0.blocked_task.wake();
    }

    fn unblock(&self) {
        if self.is_writing() {
            self.0.is_blocked.store(false, Ordering::SeqCst);
            self.0.unblocked.notify_one();
        }
    }
}

/// What is at the other end of a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// The server itself, directly or through a tunnel.
    Server,
    /// A proxy that reads each request and passes it on.
    ForwardingProxy,
}

pub struct Link {
    stream: TokioIo<TcpStream>,
    peer: Peer,
    reads_without_waiting: u8,
    handle: LinkHandle,
    counted: Counted,
}

impl Link {
    pub fn new(stream: TokioIo<TcpStream>, peer: Peer) -> Self {
        Self {
            stream,
            peer,
            reads_without_waiting: 0,
            handle: LinkHandle::default(),
            counted: Counted::new(),
        }
    }

    fn note_write(
        &self,
        written: Poll<io::Result<usize>>,
        cx: &Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if written.is_pending() {
            let writing = &self.handle.0;
            writing.is_blocked.store(true, Ordering::SeqCst);
            writing.blocked_task.register(cx.waker());
            if writing.is_cut.load(Ordering::SeqCst) {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
        }
        written
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.handle.unblock();
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        let connected = Connected::new()
            .proxy(self.peer == Peer::ForwardingProxy)
            .extra(self.handle.clone());
        if !self.counted.may_be_kept() {
            connected.poison();
        }
        connected
    }
}

impl Read for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if self.reads_without_waiting == MAX_READS_WITHOUT_WAITING {
            self.reads_without_waiting = 0;
            // Unlike a plain wake-up, this lets timers and other sockets go first.
            ready!(pin!(tokio::task::yield_now()).poll(cx));
        }
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        self.reads_without_waiting = if read.is_ready() {
            self.reads_without_waiting + 1
        } else {
            0
        };
        read
    }
}

impl Write for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note_write(written, cx)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.note_write(written, cx)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.stream).poll_flush(cx));
        self.handle.unblock();
        Poll::Ready(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
