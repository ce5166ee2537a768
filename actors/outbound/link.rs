//! The TCP stream beneath a connection.

use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use futures_util::task::AtomicWaker;
use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::resources::Counted;

/// A server that never stops talking must not keep the thread from other requests, or from its own deadline.
const MAX_READS_WITHOUT_WAITING: u8 = 4;

/// A close is no bytes at all, or the short notice of TLS.
const MAX_CLOSE_BYTES: usize = 48;

/// How a request follows and ends the work that its connection's task does.
#[derive(Clone, Default)]
pub struct LinkHandle(Arc<State>);

#[derive(Default)]
struct State {
    /// A write had to wait, and no flush has ended since. So part of a request may still be unsent.
    is_blocked: AtomicBool,
    unblocked: Notify,
    is_cut: AtomicBool,
    blocked_task: AtomicWaker,
    /// The server sent the last thing that was read before it had received all that was written.
    has_crossed: AtomicBool,
    is_closed: AtomicBool,
}

impl LinkHandle {
    pub fn is_open(&self) -> bool {
        !self.0.is_closed.load(Ordering::SeqCst)
    }

    /// Whether the server's last words, such as its close, left before all of the request had reached it.
    pub fn has_crossed(&self) -> bool {
        self.0.has_crossed.load(Ordering::SeqCst)
    }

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
    stream: TcpStream,
    peer: Peer,
    reads_without_waiting: u8,
    handle: LinkHandle,
    counted: Counted,
}

impl Link {
    pub fn new(stream: TcpStream, peer: Peer) -> Self {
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
            let state = &self.handle.0;
            state.is_blocked.store(true, Ordering::SeqCst);
            state.blocked_task.register(cx.waker());
            if state.is_cut.load(Ordering::SeqCst) {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
        }
        written
    }
}

/// Every TCP segment acknowledges all that its sender has received. Where the system does not tell, the answer is no.
fn has_unacknowledged_bytes(stream: &TcpStream) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the socket is open, and this request writes one `int` to the address that it is given.
    let status = unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    status == 0 && bytes > 0
}

impl Drop for Link {
    fn drop(&mut self) {
        self.handle.0.is_closed.store(true, Ordering::SeqCst);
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

impl AsyncRead for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.reads_without_waiting == MAX_READS_WITHOUT_WAITING {
            self.reads_without_waiting = 0;
            // Unlike a plain wake-up, this lets timers and other sockets go first.
            ready!(pin!(tokio::task::yield_now()).poll(cx));
        }
        let room = buffer.remaining();
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        match &read {
            Poll::Pending => self.reads_without_waiting = 0,
            Poll::Ready(result) => {
                self.reads_without_waiting += 1;
                // A reset proves nothing, because it need not acknowledge what came before it.
                let may_be_close = result.is_ok() && room - buffer.remaining() <= MAX_CLOSE_BYTES;
                let has_crossed = may_be_close && has_unacknowledged_bytes(&self.stream);
                self.handle
                    .0
                    .has_crossed
                    .store(has_crossed, Ordering::SeqCst);
            }
        }
        read
    }
}

impl AsyncWrite for Link {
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
