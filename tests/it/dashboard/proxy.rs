//! A proxy between the browser and the daemon, which fails as proxies and networks do.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use testkit::PATIENCE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Working,
    /// Each request gets an empty 503, and does not reach the daemon.
    Unavailable,
    /// Each request reaches the daemon, and the connection is cut before its answer.
    LosingAnswers,
    /// Each answer waits until the mode changes.
    Stalled,
}

type SharedMode = Arc<(Mutex<Mode>, Condvar)>;

pub struct Proxy {
    pub address: String,
    mode: SharedMode,
}

impl Proxy {
    pub fn to(daemon: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap().to_string(),
            mode: Arc::new((Mutex::new(Mode::Working), Condvar::new())),
        };
        let daemon = daemon.to_owned();
        let mode = proxy.mode.clone();
        thread::spawn(move || {
            for browser in listener.incoming().flatten() {
                if let Ok(daemon) = TcpStream::connect(&daemon) {
                    connect(browser, daemon, mode.clone());
                }
            }
        });
        proxy
    }

    pub fn set(&self, mode: Mode) {
        *self.mode.0.lock().unwrap() = mode;
        self.mode.1.notify_all();
    }
}

fn connect(browser: TcpStream, daemon: TcpStream, mode: SharedMode) {
    let answers_from = daemon.try_clone().unwrap();
    let answers_to = browser.try_clone().unwrap();
    let answers_mode = mode.clone();
    thread::spawn(move || pass_on_requests(browser, daemon, &mode));
    thread::spawn(move || pass_on_answers(answers_from, answers_to, &answers_mode));
}

fn pass_on_requests(mut browser: TcpStream, mut daemon: TcpStream, mode: &SharedMode) {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = browser.read(&mut buffer) {
        if *mode.0.lock().unwrap() == Mode::Unavailable {
            let _ = browser
                .write_all(b"HTTP/1.1 503 Busy\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            break;
        }
        if daemon.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = daemon.shutdown(Shutdown::Both);
}

fn pass_on_answers(mut daemon: TcpStream, mut browser: TcpStream, mode: &SharedMode) {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = daemon.read(&mut buffer) {
        let is_stalled = |mode: &mut Mode| *mode == Mode::Stalled;
        let now = *mode
            .1
            .wait_timeout_while(mode.0.lock().unwrap(), PATIENCE, is_stalled)
            .unwrap()
            .0;
        if now == Mode::LosingAnswers || browser.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = browser.shutdown(Shutdown::Write);
}
