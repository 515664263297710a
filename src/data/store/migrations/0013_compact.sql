-- The wording of events and explanations, which many runs share. Each has its own values alone.
CREATE TABLE phrases (id BIGINT PRIMARY KEY, phrase TEXT NOT NULL) {clustered};
ALTER TABLE events ADD COLUMN phrase_id BIGINT;
ALTER TABLE runs ADD COLUMN phrase_id BIGINT;

-- Its result is the reply to this call of its action, and is stored there.
ALTER TABLE runs ADD COLUMN reply_to BIGINT;

UPDATE runs SET cause = '{"prose":{"text":' || {as_json_string}(reason) || '}}'
 WHERE reason <> '' AND COALESCE(cause, 'null') = 'null';
UPDATE runs SET account = '' || {as_json_string}(explanation) || COALESCE(account, '')
 WHERE explanation <> '';
UPDATE calls SET problem = '' || {as_json_string}(error)
 WHERE error IS NOT NULL AND COALESCE(problem, 'null') = 'null';
ALTER TABLE runs DROP COLUMN reason;
ALTER TABLE runs DROP COLUMN explanation;
ALTER TABLE runs DROP COLUMN fingerprint;
ALTER TABLE calls DROP COLUMN error;

-- These keep a day's work from reading the years before it.

-- Only a query that says `live_until > 0` can use it, so it lures no other from a narrower index.
CREATE INDEX cases_by_end ON cases (live_until) WHERE live_until > 0;
CREATE INDEX cases_left_in_doubt ON cases (id)
 WHERE in_doubt = 1 AND live_until < 9223372036854775807;

-- An instance's past cases and alerts are passed over in the index, with no row read.
DROP INDEX cases_by_instance;
CREATE INDEX cases_by_instance ON cases (key, object_type, id, live_until);
DROP INDEX alerts_by_instance;
CREATE INDEX alerts_by_instance ON alerts (key, resolved_at, object_type);

-- For `ALL_UNRESOLVED` in alert/stages.rs.
CREATE INDEX alerts_unresolved_by_id ON alerts (id) WHERE COALESCE(resolved_at, 0) = 0;

-- The order of `report`.
CREATE INDEX calls_by_first_sending ON calls (first_at);
