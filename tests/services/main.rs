//! `make test-services`: the kinds of channel against the real programs, on loopback.

mod bluesky;
mod email;
mod ntfy;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use testkit::{Home, Process};

fn home() -> Home {
    Home::new(env!("CARGO_BIN_EXE_ak"))
}

/// Where `install.sh` has put the programs.
fn installed() -> PathBuf {
    std::env::var_os("AK_TEST_SERVICES")
        .expect("`make test-services` runs these")
        .into()
}

fn program(name: &str) -> Command {
    let mut command = Command::new(installed().join("programs/bin").join(name));
    command.env_clear();
    command
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// Starts a server, and waits until it listens on all of `ports`.
fn start(command: &mut Command, ports: &[u16]) -> Process {
    let server = Process::start(command);
    for port in ports {
        testkit::eventually(|| TcpStream::connect(("127.0.0.1", *port)).ok());
    }
    server
}

/// The status and the body of the reply to a request such as `GET /path`. Each of the `headers` ends its own line.
fn exchange(port: u16, request: &str, headers: &str, body: &[u8]) -> (u16, Vec<u8>) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let head = format!(
        "{request} HTTP/1.0\r\nhost: localhost\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    let head_end = reply
        .windows(4)
        .position(|bytes| bytes == b"\r\n\r\n")
        .unwrap();
    let status = String::from_utf8_lossy(&reply[..head_end])
        .split(' ')
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    (status, reply.split_off(head_end + 4))
}

fn get(port: u16, path: &str) -> Vec<u8> {
    let (status, body) = exchange(port, &format!("GET {path}"), "", b"");
    assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
    body
}

fn get_json(port: u16, path: &str) -> Value {
    serde_json::from_slice(&get(port, path)).unwrap()
}
