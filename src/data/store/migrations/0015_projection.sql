-- What the projection has worked out for each part, as of the latest snapshot. Days count from 1970.
CREATE TABLE projected (
    key TEXT PRIMARY KEY,
    short_on BIGINT,
    out_on BIGINT,
    late_order TEXT,
    late_supplier TEXT,
    -- Its type, if it runs out while something is still to come.
    out_first TEXT,
    -- Why it is not evaluated.
    reason TEXT,
    is_made BIGINT NOT NULL,
    part TEXT NOT NULL
);
CREATE INDEX projected_short ON projected (short_on, key) WHERE short_on IS NOT NULL;
CREATE INDEX projected_unknown ON projected (key) WHERE reason IS NOT NULL;

-- Its dated supply. The id is below zero, and `run_id` is set where it is an order of ours.
CREATE TABLE projected_supply (
    id BIGINT PRIMARY KEY,
    key TEXT NOT NULL,
    run_id BIGINT,
    name TEXT NOT NULL,
    supplier TEXT,
    qty TEXT NOT NULL,
    due BIGINT,
    late_at BIGINT NOT NULL,
    advice TEXT,
    needed_on BIGINT
);
CREATE INDEX projected_supply_by_key ON projected_supply (key);
CREATE INDEX projected_supply_by_date ON projected_supply (late_at, id) WHERE run_id IS NULL;

-- When its order changed, until the projection has taken that in.
ALTER TABLE runs ADD COLUMN to_project BIGINT;
CREATE INDEX runs_to_project ON runs (to_project) WHERE to_project IS NOT NULL;

-- The headers that its step gave it, as JSON.
ALTER TABLE calls ADD COLUMN headers TEXT;
