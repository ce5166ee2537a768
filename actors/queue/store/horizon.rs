//! Which posts count as due.

use jiff::Timestamp;

/// Which posts count as due.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    /// A post in line counts if it is due by this time.
    pub due_by: Timestamp,
    /// A post that stands aside counts if it failed by this time.
    pub failed_by: Timestamp,
    /// A lane that is down counts only if its next probe is due by this time.
    pub probe_by: Timestamp,
}
