-- Transactions that run side by side draw their row numbers from this, 2^20 at a time. SQLite has one writer, which
-- goes on from the highest number in use.
/* postgres:
CREATE SEQUENCE row_numbers INCREMENT BY 1048576;
SELECT setval('row_numbers', greatest(
    1, (SELECT max(seq) FROM contents), (SELECT max(seq) FROM jobs), (SELECT max(seq) FROM pruned_jobs)
));
*/

-- This counts the nudges, so that a process can tell when it has not heard one.
/* postgres: CREATE SEQUENCE nudges; SELECT nextval('nudges'); */

-- The posts that wait for a retry. Each pass looks among them for waits that a wrong clock has set.
-- Without the status in its key, SQLite preferred the index of all pending posts.
DROP INDEX posts_put_off;
CREATE INDEX posts_put_off ON posts (status, due_at) WHERE status = 0 AND due_at > scheduled_at;
