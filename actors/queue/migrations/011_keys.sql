-- Which post has each key at each destination. A post that is moved keeps its key at the earlier destination too.
CREATE TABLE post_keys (
    key         TEXT    NOT NULL,
    lane        TEXT    NOT NULL, -- its key, because an empty lane is deleted
    post        TEXT    NOT NULL, -- its id
    reserved_by TEXT, -- the job's task that is about to store the post
    PRIMARY KEY (key, lane)
) STRICT;
CREATE INDEX post_keys_by_post ON post_keys (post);
DROP INDEX contents_by_key;

INSERT INTO post_keys (key, lane, post)
    SELECT c.key, l.key, c.id FROM contents c JOIN posts p ON p.seq = c.seq JOIN lanes l ON l.id = p.lane
    WHERE c.key IS NOT NULL;

-- A command with several channels used to store the key K as K@channel, in lower case. Such a post now has K as well.
-- The databases differ on the lower case of letters beyond ASCII, so for those the place of the @ must be enough.
INSERT INTO post_keys (key, lane, post)
    SELECT substr(c.key, 1, CAST(length(c.key) - length(l.channel) - 1 AS INT)), l.key, c.id
    FROM contents c
    JOIN posts p ON p.seq = c.seq
    JOIN lanes l ON l.id = p.lane
    WHERE c.key LIKE '_%@_%'
        AND length(c.key) > length(l.channel) + 1
        AND substr(c.key, CAST(length(c.key) - length(l.channel) AS INT), 1) = '@'
        AND (substr(c.key, CAST(length(c.key) - length(l.channel) + 1 AS INT)) = lower(l.channel)
            OR octet_length(l.channel) > length(l.channel))
    ON CONFLICT DO NOTHING;

-- If that post has since been moved to another channel, it has K at the channel that its key names.
INSERT INTO post_keys (key, lane, post)
    SELECT substr(c.key, 1, CAST(length(c.key) - length(l.channel) - 1 AS INT)), l.key, c.id
    FROM contents c
    CROSS JOIN (SELECT key, channel FROM lanes WHERE url IS NULL) l
    WHERE c.key LIKE '_%@_%'
        AND length(c.key) > length(l.channel) + 1
        AND substr(c.key, CAST(length(c.key) - length(l.channel) AS INT)) = '@' || lower(l.channel)
    ON CONFLICT DO NOTHING;
