-- Where the driver goes on with the post's next message, as JSON.
ALTER TABLE posts ADD COLUMN checkpoint TEXT;

-- What is needed besides remote_id to find the message again, as JSON.
ALTER TABLE attempts ADD COLUMN remote TEXT;

ALTER TABLE lanes ADD COLUMN state   TEXT; -- JSON that the driver keeps for the whole channel
ALTER TABLE lanes ADD COLUMN closure TEXT; -- JSON that says since when and why no request may be made

-- Posts whose messages are to be deleted. A row goes when all of them are, and stays if the retraction fails.
CREATE TABLE retractions (
    post       INTEGER PRIMARY KEY,
    lane       INTEGER NOT NULL,
    stage      INTEGER, -- as in posts, and NULL once it has failed
    due_at     INTEGER NOT NULL, -- as in posts
    attempts   INTEGER NOT NULL,
    checkpoint TEXT,
    error      TEXT
) STRICT;
CREATE INDEX retractions_in_lane ON retractions (lane, stage, due_at) WHERE stage IS NOT NULL;
