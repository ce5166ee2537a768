-- The process watches a post or a job, so the others nudge it after their commits.
ALTER TABLE owners ADD COLUMN watching INTEGER NOT NULL DEFAULT 0;
CREATE INDEX owners_watching ON owners (id) WHERE watching = 1;
