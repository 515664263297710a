-- What `follow.seen` may read as `then`, and the contract's `within`.
ALTER TABLE runs ADD COLUMN scope_then TEXT;
ALTER TABLE runs ADD COLUMN seen_within BIGINT;
-- An import has vouched that a read of the source which begins after this shows its calls.
ALTER TABLE runs ADD COLUMN shown_at BIGINT;
ALTER TABLE runs ADD COLUMN seen_at BIGINT;
-- Its contract's `again` holds in the latest snapshot.
ALTER TABLE runs ADD COLUMN wanted_again BIGINT NOT NULL DEFAULT 0;
-- It was started for an alert that was open again.
ALTER TABLE runs ADD COLUMN is_repeat BIGINT NOT NULL DEFAULT 0;

-- What its runs add up to, and what a new run would find: to_act, covered or blocked.
ALTER TABLE cases ADD COLUMN stage TEXT NOT NULL DEFAULT 'to_act';
ALTER TABLE cases ADD COLUMN prospect TEXT NOT NULL DEFAULT 'to_act';
ALTER TABLE cases ADD COLUMN seen_within BIGINT;
-- Automatic dispatch has reached its limit of repeats, until then.
ALTER TABLE cases ADD COLUMN repeats_until BIGINT NOT NULL DEFAULT 0;
-- How bad it was when it was taken care of: its band of urgency, and whether its level was zero.
ALTER TABLE cases ADD COLUMN baseline_band BIGINT;
ALTER TABLE cases ADD COLUMN baseline_out BIGINT NOT NULL DEFAULT 0;
-- When its last alert resolved.
ALTER TABLE cases ADD COLUMN quiet_at BIGINT NOT NULL DEFAULT 0;
-- When to compare it with the data again, even if none of its rows changes.
ALTER TABLE cases ADD COLUMN review_at BIGINT;

UPDATE cases SET review_at = 0 WHERE live_until = 9223372036854775807;
UPDATE cases SET
    stage = CASE state
        WHEN 'running' THEN 'running'
        WHEN 'handled' THEN 'awaited'
        WHEN 'waiting' THEN COALESCE((SELECT MAX(outcome) FROM runs WHERE case_id = cases.id
            AND outcome IN ('unknown', 'partial', 'needs_approval', 'needs_input')), 'unknown')
        ELSE COALESCE((SELECT outcome FROM runs WHERE id = cases.run_id AND outcome = 'failed'), 'to_act')
        END,
    baseline_band = (SELECT MIN(urgency) / 1000000000 FROM alerts
                      WHERE case_id = cases.id AND cases.handled_at IS NOT NULL)
 WHERE run_id IS NOT NULL;
CREATE INDEX cases_to_review ON cases (review_at) WHERE review_at IS NOT NULL;
CREATE INDEX cases_cared_for ON cases (id)
 WHERE baseline_band IS NOT NULL AND live_until = 9223372036854775807;

-- Its rule's hold, while `hold` is a longer one because no recovery was seen.
ALTER TABLE alerts ADD COLUMN own_hold BIGINT;
CREATE INDEX alerts_in_grace ON alerts (key, object_type) WHERE own_hold IS NOT NULL;
-- For an alert from outside, when its sender says that it began.
ALTER TABLE alerts ADD COLUMN episode BIGINT;
-- The attention that the outgoing webhook last told of.
ALTER TABLE alerts ADD COLUMN announced TEXT;
