-- The run in a buyer's terms. Sums and days are whole millionths, so that they add up exactly.
ALTER TABLE runs ADD COLUMN summary TEXT;
ALTER TABLE runs ADD COLUMN cost BIGINT;
ALTER TABLE runs ADD COLUMN lead_time BIGINT;
-- How many runs its action serves.
ALTER TABLE runs ADD COLUMN lines BIGINT NOT NULL DEFAULT 1;
CREATE INDEX runs_by_action ON runs (action_id);

-- What each part of an action was charged with its intent. `amount` is null if it was not known.
CREATE TABLE spending (
    run_id BIGINT NOT NULL,
    part BIGINT NOT NULL,
    at BIGINT NOT NULL,
    backend TEXT NOT NULL,
    skill TEXT NOT NULL,
    -- The plan that the skill is a node of, or else the skill itself.
    route TEXT NOT NULL,
    amount BIGINT,
    -- 0 once it is given back.
    stands BIGINT NOT NULL,
    PRIMARY KEY (run_id, part)
);
CREATE INDEX spending_by_time ON spending (at);
