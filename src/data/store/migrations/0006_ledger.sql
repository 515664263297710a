-- {as_json} reads a column as JSON.

-- The action that serves a run goes by the id of its first run, which is the `run_id` of its calls.
ALTER TABLE runs ADD COLUMN action_id BIGINT NOT NULL DEFAULT 0;
UPDATE runs SET action_id = id;

-- A `Reason` and a `Text`, as JSON. They follow whatever prose `reason` and `explanation` hold.
ALTER TABLE runs ADD COLUMN cause TEXT;
ALTER TABLE runs ADD COLUMN account TEXT;
-- A digest of what the bound skills read when it was blocked or refused.
ALTER TABLE runs ADD COLUMN reads TEXT;

-- JSON lists: the people who set an input, and the fingerprints that wait for approval or have it.
ALTER TABLE runs ADD COLUMN authors TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runs ADD COLUMN awaiting TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runs ADD COLUMN approved TEXT NOT NULL DEFAULT '[]';
UPDATE runs SET awaiting = '["' || fingerprint || '"]'
 WHERE outcome = 'needs_approval' AND fingerprint IS NOT NULL;
UPDATE runs SET awaiting = COALESCE(p.state{as_json} ->> 'awaiting', '[]'),
                approved = COALESCE(p.state{as_json} ->> 'approved', '[]')
  FROM plans p WHERE p.run_id = runs.id;

-- The node of a plan that made the call, if any.
ALTER TABLE calls ADD COLUMN task TEXT NOT NULL DEFAULT '';
-- When its key was first sent.
ALTER TABLE calls ADD COLUMN first_at BIGINT NOT NULL DEFAULT 0;
-- As `error`, but a `Text`.
ALTER TABLE calls ADD COLUMN problem TEXT;
-- For each attempt, what was learnt about it. It is only added to, and `state` is derived from it.
ALTER TABLE calls ADD COLUMN history TEXT NOT NULL DEFAULT '[]';
UPDATE calls SET
    first_at = CASE WHEN doubted = 1 THEN COALESCE(r.admitted_at, r.started_at) ELSE calls.at END,
    attempts = attempts + CASE WHEN state = 'sending' THEN 1 ELSE 0 END,
    history = CASE
        WHEN state = 'refused' THEN '[["refused"]]'
        WHEN state = 'sending' AND doubted = 1 THEN '[["unknown"],[]]'
        WHEN state = 'sending' THEN '[[]]'
        WHEN r.outcome = 'failed' THEN '[["' || state || '","not_landed"]]'
        WHEN state = 'unknown' AND r.outcome = 'unverified' THEN '[["unknown","landed"]]'
        -- A check was false of the last and only call of its skill or node.
        WHEN state = 'accepted' AND r.outcome = 'unknown' AND r.unanswered = 0 AND number % 100 = 1
         AND NOT EXISTS (SELECT 1 FROM calls later
                          WHERE later.run_id = calls.run_id AND later.number > calls.number)
         AND NOT EXISTS (SELECT 1 FROM calls other
                          WHERE other.run_id = calls.run_id AND other.state IN ('unknown', 'sending'))
        THEN '[["accepted","unconfirmed"]]'
        ELSE '[["' || state || '"]]' END
  FROM runs r WHERE r.id = calls.run_id;
ALTER TABLE calls DROP COLUMN doubted;

-- Each time that automatic dispatch took a run up. `at` is when it passed the gate, and has no end
-- until then.
CREATE TABLE dispatches (run_id BIGINT NOT NULL, at BIGINT NOT NULL);
CREATE INDEX dispatches_by_time ON dispatches (at, run_id);
INSERT INTO dispatches SELECT id, admitted_at FROM runs WHERE automatic = 1 AND admitted_at > 0;
DROP INDEX runs_automatic;
