-- When it last became due for action. Null while it is covered, or has recovered.
ALTER TABLE cases ADD COLUMN due_since BIGINT;
-- That counts towards doubt: it was no first sight of the instance, and nobody has vouched for it.
ALTER TABLE cases ADD COLUMN due_counts BIGINT NOT NULL DEFAULT 0;
UPDATE cases SET due_counts = 1,
       due_since = (SELECT MIN(opened_at) FROM alerts WHERE case_id = cases.id AND resolved_at IS NULL)
 WHERE live_until = 9223372036854775807 AND prospect <> 'covered' AND stage <> 'covered';
UPDATE cases SET due_since = handled_at WHERE due_since < handled_at AND state <> 'handled';
CREATE INDEX cases_newly_due ON cases (due_since) WHERE due_counts = 1;

-- A person turned its latest run down.
ALTER TABLE cases ADD COLUMN declined BIGINT NOT NULL DEFAULT 0;
UPDATE cases SET declined = 1,
       baseline_band = (SELECT MIN(urgency) / 1000000000 FROM alerts WHERE case_id = cases.id)
 WHERE live_until = 9223372036854775807 AND state = 'open'
   AND run_id IN (SELECT id FROM runs WHERE outcome = 'rejected');

-- Its rule could judge its row before, and cannot now.
ALTER TABLE alerts ADD COLUMN unjudged BIGINT NOT NULL DEFAULT 0;
UPDATE alerts SET unjudged = 1 WHERE resolved_at IS NULL AND EXISTS
       (SELECT 1 FROM not_evaluated n WHERE n.key = alerts.key AND n.rule = alerts.rule);
CREATE INDEX alerts_unjudged ON alerts (case_id) WHERE unjudged = 1 AND resolved_at IS NULL;

CREATE INDEX calls_to_mock ON calls (backend, run_id) WHERE address = 'mock';

-- A path may hold a secret. SQL cannot hash one, so the engine hides these when it next opens.
INSERT INTO settings (name, value)
SELECT 'paths_on_record', '' WHERE EXISTS (SELECT 1 FROM calls WHERE address LIKE '%://%/%');

-- Those that its later steps call, whose budgets it counts against too.
ALTER TABLE spending ADD COLUMN further_backends TEXT NOT NULL DEFAULT '[]';
