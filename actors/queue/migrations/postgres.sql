-- What only the PostgreSQL driver needs.
CREATE SCHEMA IF NOT EXISTS ak;

CREATE TABLE format (version BIGINT NOT NULL);
INSERT INTO format VALUES (0);

-- An owner is alive while its lease runs, by the database's clock.
CREATE TABLE leases (
    owner BIGINT PRIMARY KEY,
    until TIMESTAMPTZ NOT NULL
);

-- The last commit of each writer, which tells it what happened when the answer to a COMMIT is lost.
CREATE TABLE commits (
    writer BIGINT PRIMARY KEY,
    number BIGINT NOT NULL,
    at     TIMESTAMPTZ NOT NULL DEFAULT now()
) WITH (fillfactor = 50);
