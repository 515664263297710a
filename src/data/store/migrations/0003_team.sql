-- Beside trace steps, the log holds what followers are told. An event about no run has 0 for its run.
ALTER TABLE events ADD COLUMN kind TEXT NOT NULL DEFAULT 'trace';

-- What the sender of an alert from outside knows it by. Null for the alerts of rules and of people.
ALTER TABLE alerts ADD COLUMN origin TEXT;
CREATE INDEX alerts_by_origin ON alerts (origin, id) WHERE origin IS NOT NULL;
CREATE INDEX alerts_nameless ON alerts (id) WHERE origin IS NOT NULL AND resolved_at IS NULL AND name = '';

-- The `ended_at` that the outgoing webhook last told of.
ALTER TABLE runs ADD COLUMN announced BIGINT;

CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
