-- A join entry lasts for as long as its value does, so that a change to another column leaves it alone.
ALTER TABLE graph_joins ADD COLUMN valid_to BIGINT NOT NULL DEFAULT 9223372036854775807;

UPDATE graph_joins SET valid_to = r.valid_to FROM graph_rows r
 WHERE r.kind = graph_joins.kind AND r.key = graph_joins.key AND r.valid_from = graph_joins.valid_from
   AND r.valid_to < 9223372036854775807;
