-- Who wrote an alert's note, and when. For the notes that there are, the audit log knows.
ALTER TABLE alerts ADD COLUMN note_by TEXT;
ALTER TABLE alerts ADD COLUMN note_at BIGINT;
UPDATE alerts SET (note_by, note_at) = (SELECT actor, at FROM audit
    WHERE action = 'note' AND subject = alerts.key AND detail = alerts.note ORDER BY id DESC LIMIT 1)
 WHERE note IS NOT NULL;
