-- A producer's record with a consumer. `consumer` is empty for failures of its own.
ALTER TABLE confirmed_edges ADD COLUMN passed BIGINT NOT NULL DEFAULT 1;
ALTER TABLE confirmed_edges ADD COLUMN failed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE confirmed_edges ADD COLUMN passed_last BIGINT NOT NULL DEFAULT 1;
