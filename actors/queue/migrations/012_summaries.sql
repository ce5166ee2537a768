-- A digest of the channel's set-up at last_try. Under another set-up, that request says nothing about the channel.
ALTER TABLE lanes ADD COLUMN tried_setup INTEGER;

-- The tasks that were rejected or timed out, which are stored as skipped (5) with a reason.
CREATE INDEX tasks_rejected ON tasks (job) WHERE status = 5 AND error IS NOT NULL;
