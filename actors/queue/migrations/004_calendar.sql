CREATE TABLE schedules (
    name       TEXT PRIMARY KEY,
    next_at    INTEGER, -- NULL while it is paused
    revision   INTEGER NOT NULL, -- rises with every change, so that a firing decided on an old state is refused
    queued     INTEGER NOT NULL, -- firings that wait for the last job to end
    last_job   TEXT,
    definition TEXT    NOT NULL -- JSON
) STRICT;
CREATE INDEX schedules_due    ON schedules (next_at) WHERE next_at IS NOT NULL;
CREATE INDEX schedules_queued ON schedules (queued)  WHERE queued > 0;

CREATE TABLE firings (
    schedule TEXT    NOT NULL,
    number   INTEGER NOT NULL,
    firing   TEXT    NOT NULL, -- JSON
    PRIMARY KEY (schedule, number)
) STRICT, WITHOUT ROWID;

-- Attachments, each stored once, for as long as a post, a schedule or an import holds it.
CREATE TABLE files (
    digest TEXT PRIMARY KEY,
    bytes  BLOB NOT NULL
) STRICT;
CREATE TABLE file_holders (
    holder TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (holder, digest)
) STRICT, WITHOUT ROWID;
CREATE INDEX file_holders_by_digest ON file_holders (digest);
