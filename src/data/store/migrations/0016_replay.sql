-- What was so when its choice was made, and is in no snapshot, as JSON. Null for an earlier release's.
ALTER TABLE runs ADD COLUMN circumstances TEXT;

-- For those, a replay finds the note of the time here.
CREATE INDEX audit_notes ON audit (subject, id) WHERE action = 'note';
