CREATE TABLE jobs (
    seq           INTEGER PRIMARY KEY,
    id            TEXT    NOT NULL UNIQUE,
    name          TEXT    NOT NULL,
    status        INTEGER NOT NULL, -- 0 running, 1 waiting, 2 stopped, 3 done, 4 failed, 5 cancelled
    registered    INTEGER NOT NULL,
    created_at    INTEGER NOT NULL,
    completed_at  INTEGER,
    counts        TEXT    NOT NULL, -- JSON
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    schedule      TEXT,
    resumable     INTEGER NOT NULL,
    wake_at       INTEGER, -- NULL while it has an owner
    log_lines     INTEGER NOT NULL,
    owner         INTEGER,
    waiting       INTEGER NOT NULL, -- some node waits for approval
    superseded    INTEGER NOT NULL DEFAULT 0 -- a later job has taken over its unseen items
) STRICT;
CREATE INDEX jobs_registered ON jobs (seq)          WHERE registered = 1;
CREATE INDEX jobs_waiting    ON jobs (seq)          WHERE waiting = 1;
CREATE INDEX jobs_failed     ON jobs (seq)          WHERE registered = 1 AND status = 4;
CREATE INDEX jobs_by_name    ON jobs (name, completed_at) WHERE completed_at IS NOT NULL;
CREATE INDEX jobs_ended      ON jobs (completed_at) WHERE completed_at IS NOT NULL;
CREATE INDEX jobs_due        ON jobs (wake_at)      WHERE wake_at IS NOT NULL;
CREATE INDEX jobs_owned      ON jobs (owner)        WHERE owner IS NOT NULL;

CREATE TABLE definitions (
    job     INTEGER PRIMARY KEY,
    context TEXT NOT NULL, -- JSON
    spec    TEXT NOT NULL  -- JSON
) STRICT;

CREATE TABLE tasks (
    job           INTEGER NOT NULL,
    node          TEXT    NOT NULL,
    item          INTEGER NOT NULL, -- -1 for the node itself
    status        INTEGER NOT NULL, -- 0 pending, 1 running, 2 waiting, 3 done, 4 failed, 5 skipped, 6 blocked, 7 cancelled
    attempts      INTEGER NOT NULL,
    failures      INTEGER NOT NULL,
    round         INTEGER NOT NULL,
    started_at    INTEGER,
    ended_at      INTEGER,
    wake_at       INTEGER,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    error         TEXT,
    result        TEXT, -- JSON
    UNIQUE (job, node, item)
) STRICT;

CREATE TABLE job_logs (
    job    INTEGER NOT NULL,
    number INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    node   TEXT,
    event  TEXT    NOT NULL,
    text   TEXT    NOT NULL,
    PRIMARY KEY (job, number)
) STRICT, WITHOUT ROWID;

-- What other processes have asked of a job's owner.
CREATE TABLE requests (
    number  INTEGER PRIMARY KEY,
    job     INTEGER NOT NULL,
    request TEXT    NOT NULL -- JSON
) STRICT;

-- The keys that `unseen` nodes have had, as digests. Key 0 marks that the node has run.
CREATE TABLE seen (
    scope INTEGER NOT NULL,
    key   INTEGER NOT NULL,
    job   TEXT    NOT NULL,
    PRIMARY KEY (scope, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX seen_by_job ON seen (job);
