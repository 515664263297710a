-- For a call that can be looked up: how many milliseconds it may be on its way.
ALTER TABLE calls ADD COLUMN lookup_after BIGINT;

-- Routes that the source has no place for. Each holds for a span of snapshots, as a row of the source does.
CREATE TABLE routes (
    id {id},
    object_type TEXT NOT NULL,
    -- 1 for a standing route, whose `key` is its expression.
    standing BIGINT NOT NULL,
    key TEXT NOT NULL,
    skills TEXT NOT NULL,
    -- Of standing routes, the highest is tried first.
    place BIGINT NOT NULL,
    valid_from BIGINT NOT NULL,
    valid_to BIGINT NOT NULL
);
CREATE INDEX routes_by_key ON routes (object_type, standing, key);

ALTER TABLE binding_change_rows ADD COLUMN standing BIGINT NOT NULL DEFAULT 0;

-- How the source compared keys, where that was not letter by letter.
ALTER TABLE snapshots ADD COLUMN matching TEXT NOT NULL DEFAULT '{}';

-- When it was last stored. Retention starts the clock of one that has none.
ALTER TABLE artifacts ADD COLUMN at BIGINT;
