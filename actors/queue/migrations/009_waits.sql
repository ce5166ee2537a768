-- The process watches a post or a job, so the others nudge it after their commits.
ALTER TABLE owners ADD COLUMN watching INTEGER NOT NULL DEFAULT 0;
CREATE INDEX owners_watching ON owners (id) WHERE watching = 1;

-- What a suspended task waits for, as JSON. Until now that followed from its status: 0 is pending, and 2 is waiting.
ALTER TABLE tasks ADD COLUMN suspension TEXT;
UPDATE tasks SET suspension = '"retry_delay"'
    WHERE job IN (SELECT seq FROM jobs WHERE registered = 1) AND status = 0 AND wake_at IS NOT NULL;
UPDATE tasks SET suspension = '"approval"'
    WHERE job IN (SELECT seq FROM jobs WHERE registered = 1) AND status = 2 AND result IS NOT NULL;

CREATE INDEX requests_by_job ON requests (job);
