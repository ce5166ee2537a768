//! Real receivers and real `ak` processes, for the tests, the benchmarks and the demo.

mod events;
mod home;
mod process;
mod receiver;
mod server;

pub use events::{Events, PATIENCE};
pub use home::{Home, Ran};
pub use process::Process;
pub use receiver::Receiver;
pub use rustix::process::Signal;
pub use server::{Answer, Gate, Hit, Server, closed_port};
