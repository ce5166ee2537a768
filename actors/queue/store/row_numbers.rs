//! The numbers of new posts and jobs. Those of one transaction follow one another, and a later transaction's are higher.

use std::ops::Range;

use super::Tx;
use crate::queue::drivers::{DRAW_ROW_NUMBERS, ROW_NUMBERS_PER_DRAW, StoreResult};

/// The rows of a pruned job may still be there, so its number is not free yet.
const HIGHEST_IN_USE: &str = "SELECT coalesce(max(seq), 0) FROM (
    SELECT max(seq) AS seq FROM contents UNION ALL SELECT max(seq) FROM jobs UNION ALL SELECT max(seq) FROM pruned_jobs
) AS highest";

/// The numbers that the transaction may still use.
#[derive(Default)]
pub(super) struct RowNumbers(Range<i64>);

impl RowNumbers {
    pub fn have_drawn(&mut self, first: i64) {
        self.0 = first..first + ROW_NUMBERS_PER_DRAW;
    }
}

impl Tx<'_> {
    pub(super) fn next_row_number(&mut self) -> StoreResult<i64> {
        loop {
            if let Some(number) = self.row_numbers.0.next() {
                return Ok(number);
            }
            let first = if self.db.has_shared_writes() {
                self.value(DRAW_ROW_NUMBERS, &[])?.unwrap_or(0)
            } else {
                self.value(HIGHEST_IN_USE, &[])?.unwrap_or(0) + 1
            };
            self.row_numbers.have_drawn(first);
        }
    }

    /// Makes new numbers higher than those of rows that were copied in.
    pub(super) fn skip_numbers_in_use(&mut self) -> StoreResult {
        self.row_numbers = RowNumbers::default();
        if !self.db.has_shared_writes() {
            return Ok(());
        }
        let sql = format!(
            "SELECT setval('row_numbers', greatest(({HIGHEST_IN_USE}), nextval('row_numbers')))"
        );
        self.db.write(&sql, &[])
    }
}
