//! What the API and the dashboard share: their state, their extractors and their errors.

mod app;
mod extract;
mod problem;
mod token;
mod token_file;

pub use self::app::{App, Door};
pub use self::extract::{HangUp, Json, Path, Query, RawBody, parse_json};
pub use self::problem::{Answer, Problem};
pub use self::token::{TokenSource, is_cross_site};
