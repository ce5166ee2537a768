//! A loopback TCP relay whose connections can be cut, stalled or made distant.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};

#[derive(Default)]
struct State {
    open: Mutex<Vec<TcpStream>>,
    stalled: Mutex<bool>,
    resumed: Condvar,
    lose_commit_answer: AtomicBool,
    is_deaf: AtomicBool,
    /// How long each answer is held back.
    round_trip: Duration,
}

pub struct Relay {
    port: u16,
    target: u16,
    state: Arc<State>,
}

impl Relay {
    pub fn to(target: u16) -> Self {
        Self::distant(target, Duration::ZERO)
    }

    /// A relay that adds `round_trip` to each answer. Requests that are sent together wait only once.
    pub fn distant(target: u16, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            round_trip,
            ..State::default()
        });
        let this = Self {
            port: listener.local_addr().unwrap().port(),
            target,
            state: state.clone(),
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else {
                    continue;
                };
                state.open.lock().unwrap().push(client.try_clone().unwrap());
                for (from, to, from_server) in [(&client, &server, false), (&server, &client, true)]
                {
                    let (from, to, state) = (
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        state.clone(),
                    );
                    std::thread::spawn(move || pump(&from, &to, from_server, &state));
                }
            }
        });
        this
    }

    /// `url`, leading through this relay.
    pub fn route(&self, url: &str) -> String {
        url.replace(&format!(":{}/", self.target), &format!(":{}/", self.port))
    }

    pub fn cut(&self) {
        for stream in self.state.open.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn stall(&self, stalled: bool) {
        *self.state.stalled.lock().unwrap() = stalled;
        self.state.resumed.notify_all();
    }

    /// Cuts the next connection that has written and committed, before it hears so.
    pub fn lose_next_commit_answer(&self) {
        self.state.lose_commit_answer.store(true, Ordering::SeqCst);
    }

    /// Makes `LISTEN` name another channel from now on, so that no notification arrives, as behind a pooler.
    pub fn deafen(&self) {
        self.state.is_deaf.store(true, Ordering::SeqCst);
    }

    pub fn has_lost_it(&self) -> bool {
        !self.state.lose_commit_answer.load(Ordering::SeqCst)
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, from_server: bool, state: &State) {
    let (mut buffer, mut has_written) = (vec![0; 64 << 10], false);
    let _ = to.set_nodelay(true);
    let is_delayed = from_server && !state.round_trip.is_zero();
    let delay_line = is_delayed.then(|| delay_line(to.try_clone().unwrap()));
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        drop(
            state
                .resumed
                .wait_while(state.stalled.lock().unwrap(), |stalled| *stalled),
        );
        if from_server && state.lose_commit_answer.load(Ordering::SeqCst) {
            let holds = |tag: &[u8]| {
                buffer[..count]
                    .windows(tag.len())
                    .any(|window| window == tag)
            };
            has_written |= holds(b"INSERT 0 ");
            if has_written
                && holds(b"COMMIT\0")
                && state.lose_commit_answer.swap(false, Ordering::SeqCst)
            {
                break;
            }
        }
        if state.is_deaf.load(Ordering::SeqCst) {
            misdirect_listening(&mut buffer[..count]);
        }
        let is_passed_on = match &delay_line {
            Some(line) => line
                .send((Instant::now() + state.round_trip, buffer[..count].to_vec()))
                .is_ok(),
            None => to.write_all(&buffer[..count]).is_ok(),
        };
        if !is_passed_on {
            break;
        }
    }
    // What is still on its way arrives before the connection ends.
    std::thread::sleep(2 * state.round_trip);
    for stream in [from, to] {
        let _ = stream.shutdown(Shutdown::Both);
    }
}

fn misdirect_listening(bytes: &mut [u8]) {
    const MEANT: &[u8] = b"LISTEN ak";
    while let Some(start) = bytes.windows(MEANT.len()).position(|part| part == MEANT) {
        bytes[start..][..MEANT.len()].copy_from_slice(b"LISTEN zz");
    }
}

/// Writes each piece that it is sent to `to`, at the time that comes with it.
fn delay_line(mut to: TcpStream) -> mpsc::Sender<(Instant, Vec<u8>)> {
    let (sender, pieces) = mpsc::channel::<(Instant, Vec<u8>)>();
    std::thread::spawn(move || {
        for (due, bytes) in pieces {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
    });
    sender
}
