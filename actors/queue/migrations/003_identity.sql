-- One row, which names this store and says whether its contents have moved to another.
CREATE TABLE store (
    id       TEXT NOT NULL,
    moved_to TEXT
) STRICT;
