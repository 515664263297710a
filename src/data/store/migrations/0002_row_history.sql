-- A join entry lasts for as long as its value does, so that a change to another column leaves it alone.
ALTER TABLE graph_joins ADD COLUMN valid_to BIGINT NOT NULL DEFAULT 9223372036854775807;

UPDATE graph_joins SET valid_to = r.valid_to FROM graph_rows r
 WHERE r.kind = graph_joins.kind AND r.key = graph_joins.key AND r.valid_from = graph_joins.valid_from
   AND r.valid_to < 9223372036854775807;

-- Rows that were replaced or removed, each valid up to, but not including, valid_to. They are in the order in which
-- that happened, so a change appends here and touches little else, however long the history is.
CREATE TABLE graph_past (
    valid_to BIGINT NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    valid_from BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (valid_to, kind, key)
) {clustered};
INSERT INTO graph_past SELECT valid_to, kind, key, valid_from, data FROM graph_rows WHERE valid_to < 9223372036854775807;

-- Each key's newest row.
CREATE TABLE graph_newest (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    valid_from BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (kind, key)
) {clustered};
INSERT INTO graph_newest SELECT kind, key, valid_from, data FROM graph_rows WHERE valid_to = 9223372036854775807;
CREATE INDEX graph_newest_opened ON graph_newest (valid_from) WHERE valid_from > 1;

DROP TABLE graph_rows;
