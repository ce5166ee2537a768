-- These let a post find the items that it carries. Both are digests: of the DAG's name and the node's, and of the item.
ALTER TABLE seen ADD COLUMN node INTEGER;
ALTER TABLE seen ADD COLUMN item INTEGER;
DROP INDEX seen_by_job;
CREATE INDEX seen_by_job ON seen (job, item);

-- Key 2 marks a memory from before there were scopes, which the scopes of its node may inherit.
INSERT INTO seen (scope, key, job) SELECT DISTINCT scope, 2, 'upgrade' FROM seen;

-- The last result of each polled feed, which stands in for it when the server answers 304.
CREATE TABLE feeds (
    request       INTEGER PRIMARY KEY, -- a digest of the node and of what it asks for
    final_url     INTEGER NOT NULL,    -- a digest of the URL that answered, after any redirects
    etag          TEXT,
    last_modified TEXT,
    saved_at      INTEGER NOT NULL,
    result        TEXT    NOT NULL     -- JSON
) STRICT;
CREATE INDEX feeds_by_age ON feeds (saved_at);
