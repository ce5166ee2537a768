-- Both stores run these files. PostgreSQL gets BIGINT for INTEGER, and the comments marked for it as code.
-- Times are microseconds since the Unix epoch.

-- A process that may own lanes.
CREATE TABLE owners (
    id            INTEGER PRIMARY KEY,
    pid           INTEGER NOT NULL,
    host          TEXT    NOT NULL,
    started_at    INTEGER NOT NULL,
    poll_interval INTEGER -- seconds; NULL unless it is a daemon
) STRICT;

-- One destination. The counts and next times sum up its posts, so that nothing has to scan them.
CREATE TABLE lanes (
    id           INTEGER PRIMARY KEY,
    key          TEXT    NOT NULL UNIQUE,
    channel      TEXT    NOT NULL,
    url          TEXT, -- NULL for a configured channel
    owner        INTEGER,
    sending      TEXT, -- the posts that its owner is sending: a JSON list of ranges of seq
    held         INTEGER NOT NULL DEFAULT 0, -- an import is landing overdue posts in it
    paused_until INTEGER NOT NULL DEFAULT 0,
    strikes      INTEGER NOT NULL DEFAULT 0,
    next_due     INTEGER, -- while some posts are being sent, these two may be too early
    first_aside  INTEGER,
    pending      INTEGER NOT NULL DEFAULT 0,
    published    INTEGER NOT NULL DEFAULT 0,
    failed       INTEGER NOT NULL DEFAULT 0,
    last_try     INTEGER, -- its latest request, and what went wrong with that
    last_error   TEXT
) STRICT;
CREATE INDEX lanes_due    ON lanes (next_due)     WHERE next_due IS NOT NULL;
CREATE INDEX lanes_aside  ON lanes (first_aside)  WHERE first_aside IS NOT NULL;
CREATE INDEX lanes_paused ON lanes (paused_until);
CREATE INDEX lanes_owned  ON lanes (owner)        WHERE owner IS NOT NULL;

-- The part of a post that delivery changes. It is narrow, so that a commit touches few pages.
CREATE TABLE posts (
    seq          INTEGER PRIMARY KEY,
    lane         INTEGER NOT NULL,
    status       INTEGER NOT NULL, -- 0 pending, 1 published, 2 failed
    stage        INTEGER NOT NULL, -- while pending: 0 in line, 1 aside until the next pass
    due_at       INTEGER NOT NULL, -- in line: when it is due; aside: when it failed; ended: when it ended
    scheduled_at INTEGER NOT NULL,
    expires_at   INTEGER,
    waiter       INTEGER, -- the owner that must be alive for it to be sent
    interrupted  INTEGER NOT NULL,
    attempts     INTEGER NOT NULL,
    forgiven     INTEGER NOT NULL,
    parts_sent   INTEGER NOT NULL,
    records      INTEGER NOT NULL,
    last_error   TEXT
) STRICT /* postgres: WITH (autovacuum_vacuum_scale_factor = 0.02) */;
CREATE INDEX posts_in_lane   ON posts (lane, stage, due_at /* postgres:, seq */) WHERE status = 0;
CREATE INDEX posts_by_lane   ON posts (lane, scheduled_at /* postgres:, seq */);
CREATE INDEX posts_by_status ON posts (status, scheduled_at, seq, lane);

-- The part of a post that only its author changes. An import writes it first, and its row in posts when it lands.
CREATE TABLE contents (
    seq         INTEGER PRIMARY KEY,
    id          TEXT    NOT NULL UNIQUE,
    key         TEXT,
    batch       INTEGER, -- a digest of the name of the batch or file that it came from
    fingerprint INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    zone        TEXT,
    details     TEXT, -- JSON
    body        TEXT    NOT NULL
) STRICT;
CREATE UNIQUE INDEX contents_by_key   ON contents (key)   WHERE key IS NOT NULL;
CREATE INDEX        contents_by_batch ON contents (batch) WHERE batch IS NOT NULL;

CREATE TABLE attempts (
    post        INTEGER NOT NULL,
    number      INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    outcome     INTEGER NOT NULL, -- 0 delivered, 1 failed, 2 rate limited, 3 gone, 4 unknown, 5 retracted
    part        INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    http_status INTEGER,
    reply       TEXT    NOT NULL,
    remote_id   TEXT,
    remote_home INTEGER, -- a fingerprint of where remote_id is valid
    PRIMARY KEY (post, number)
) STRICT, WITHOUT ROWID;

-- What was delivered in each of the latest hours. An hour takes over the slot of the one a week before it.
CREATE TABLE activity (
    slot         INTEGER PRIMARY KEY,
    hour         INTEGER NOT NULL, -- since the epoch
    published    INTEGER NOT NULL,
    failures     INTEGER NOT NULL,
    late_ms      INTEGER NOT NULL, -- summed over the published
    most_late_ms INTEGER NOT NULL
) STRICT;

-- The import under way, if any, and its changes as JSON.
CREATE TABLE imports (
    owner     INTEGER PRIMARY KEY,
    batch     INTEGER,
    committed INTEGER NOT NULL -- 0 not yet, 1 yes, -1 never
) STRICT;
CREATE TABLE staged_changes (
    number  INTEGER PRIMARY KEY,
    first   INTEGER NOT NULL, -- the seq of the first of its new posts
    changes TEXT    NOT NULL
) STRICT;
