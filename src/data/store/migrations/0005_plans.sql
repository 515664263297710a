-- Where a run's plan stands, as one JSON value that its one coordinator rewrites.
CREATE TABLE plans (run_id BIGINT PRIMARY KEY, state TEXT NOT NULL);

CREATE TABLE artifacts (digest TEXT PRIMARY KEY, base64 TEXT NOT NULL);

-- The kinds of artifact that a version of a skill produces.
CREATE TABLE skill_products (kind TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (kind, digest));

-- A consumer was verified on an artifact that this producer really handed it.
CREATE TABLE confirmed_edges (
    consumer TEXT NOT NULL,
    kind TEXT NOT NULL,
    producer TEXT NOT NULL,
    PRIMARY KEY (consumer, kind, producer)
);

-- Each node of a plan may reserve. `first_call` is where its calls are numbered from, and 0 outside a plan.
ALTER TABLE reservations RENAME TO single_reservations;
CREATE TABLE reservations (
    run_id BIGINT NOT NULL,
    first_call BIGINT NOT NULL,
    case_id BIGINT NOT NULL,
    object_type TEXT NOT NULL,
    key TEXT NOT NULL,
    amount TEXT NOT NULL,
    PRIMARY KEY (run_id, first_call)
);
INSERT INTO reservations SELECT run_id, 0, case_id, object_type, key, amount FROM single_reservations;
DROP TABLE single_reservations;
CREATE INDEX reservations_by_instance ON reservations (key, object_type);
