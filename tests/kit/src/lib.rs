//! Real receivers and real `ak` processes, for the tests, the benchmarks and the demo.

mod client;
mod events;
mod home;
mod postgres;
mod process;
mod receiver;
mod relay;
mod server;
mod watchdog;

pub use client::Client;
pub use events::{Events, PATIENCE, eventually};
pub use home::{Home, Ran};
pub use postgres::Postgres;
pub use process::Process;
pub use receiver::Receiver;
pub use relay::Relay;
pub use rustix::process::Signal;
pub use server::{Answer, Certificates, Gate, Hit, Server, closed_port};

/// Says, past the test runner's capture, that `what` was not tested. With `AK_TEST_EVERYTHING` set, that is a failure.
pub fn skip(what: &str, needs: &str) {
    assert!(
        std::env::var_os("AK_TEST_EVERYTHING").is_none(),
        "{what} cannot be tested without {needs}"
    );
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("SKIPPED: {what}, which needs {needs}\n").as_bytes(),
    );
}
