-- {id} is a self-numbering primary key and {clustered} stores a table in key order: see dialect.rs.
-- Times are Unix milliseconds. Decimals and JSON are TEXT. Flags are 0 or 1.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE events (
    id {id},
    run_id BIGINT NOT NULL,
    event TEXT NOT NULL
);
CREATE INDEX events_by_run ON events (run_id, id);

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL,
    reason TEXT,
    change_id BIGINT,
    hash TEXT NOT NULL
);

-- graph. A version is published by its row here; until then nobody reads at it.
CREATE TABLE snapshots (
    version BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    added BIGINT NOT NULL,
    changed BIGINT NOT NULL,
    removed BIGINT NOT NULL,
    layout TEXT NOT NULL,
    content TEXT NOT NULL,
    stamp TEXT NOT NULL,
    counts TEXT NOT NULL
);

-- A row is part of each version from valid_from up to, but not including, valid_to.
CREATE TABLE graph_rows (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    valid_from BIGINT NOT NULL,
    valid_to BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (kind, key, valid_from)
) {clustered};
CREATE INDEX graph_rows_opened ON graph_rows (valid_from) WHERE valid_from > 1;
CREATE INDEX graph_rows_closed ON graph_rows (valid_to) WHERE valid_to < 9223372036854775807;

-- Finds rows by the columns that a relation joins on. An entry lives as long as its row.
CREATE TABLE graph_joins (
    kind TEXT NOT NULL,
    columns TEXT NOT NULL,
    value TEXT NOT NULL,
    key TEXT NOT NULL,
    valid_from BIGINT NOT NULL,
    PRIMARY KEY (kind, columns, value, key, valid_from)
) {clustered};

-- skill
CREATE TABLE skills (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    current BIGINT NOT NULL
);

CREATE TABLE skill_versions (
    skill_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    version TEXT NOT NULL,
    digest TEXT NOT NULL,
    description TEXT NOT NULL,
    object_type TEXT,
    added_at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    was_published BIGINT NOT NULL,
    -- The version that this one replaced, which is where a rollback leads.
    replaced BIGINT,
    PRIMARY KEY (skill_id, number)
);

CREATE TABLE skill_files (
    digest TEXT NOT NULL,
    path TEXT NOT NULL,
    base64 TEXT NOT NULL,
    PRIMARY KEY (digest, path)
);

-- alert. A case is one spell of trouble for one instance, however many alerts report it.
CREATE TABLE cases (
    id BIGINT PRIMARY KEY,
    object_type TEXT NOT NULL,
    key TEXT NOT NULL,
    state TEXT NOT NULL,
    -- A new alert joins the case until then, and for as long as one of its calls is in doubt.
    live_until BIGINT NOT NULL,
    in_doubt BIGINT NOT NULL,
    run_id BIGINT,
    handled_at BIGINT
);
CREATE INDEX cases_by_instance ON cases (key, object_type, id);

CREATE TABLE alerts (
    id BIGINT PRIMARY KEY,
    case_id BIGINT NOT NULL,
    rule TEXT NOT NULL,
    object_type TEXT NOT NULL,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    severity TEXT NOT NULL,
    -- Severity, then level over threshold, as one number: the lowest is the most pressing.
    urgency BIGINT NOT NULL,
    level TEXT,
    threshold TEXT,
    trend TEXT NOT NULL,
    groups TEXT NOT NULL,
    -- What filters search, in lower case.
    words TEXT NOT NULL,
    hold BIGINT NOT NULL,
    overdue_after BIGINT,
    opened_at BIGINT NOT NULL,
    resolved_at BIGINT,
    owner TEXT,
    note TEXT,
    snoozed_until BIGINT
);
CREATE INDEX alerts_unresolved ON alerts (urgency, key, id) WHERE resolved_at IS NULL;
CREATE INDEX alerts_by_instance ON alerts (key, object_type);
CREATE INDEX alerts_manual ON alerts (id) WHERE resolved_at IS NULL AND rule = 'manual';
CREATE INDEX alerts_by_case ON alerts (case_id);

CREATE TABLE not_evaluated (
    rule TEXT NOT NULL,
    object_type TEXT NOT NULL,
    key TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (key, rule)
);

CREATE TABLE reservations (
    run_id BIGINT PRIMARY KEY,
    case_id BIGINT NOT NULL,
    object_type TEXT NOT NULL,
    key TEXT NOT NULL,
    amount TEXT NOT NULL
);
CREATE INDEX reservations_by_instance ON reservations (key, object_type);

-- binding
CREATE TABLE binding_changes (
    id {id},
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    reason TEXT,
    undoes BIGINT,
    -- The first snapshot taken after it.
    snapshot BIGINT
);

CREATE INDEX binding_changes_unseen ON binding_changes (id) WHERE snapshot IS NULL;

CREATE TABLE binding_change_rows (
    change_id BIGINT NOT NULL,
    object_type TEXT NOT NULL,
    key TEXT NOT NULL,
    old_slots TEXT NOT NULL,
    new_slots TEXT NOT NULL,
    PRIMARY KEY (change_id, object_type, key)
);
CREATE INDEX binding_change_rows_by_instance ON binding_change_rows (key, object_type);

-- execute
CREATE TABLE runs (
    id {id},
    -- Null for a run that never had the instance in hand: skipped, refused or previewed.
    case_id BIGINT,
    object_type TEXT NOT NULL,
    key TEXT NOT NULL,
    -- Random, so that no other workspace, and no restored backup, makes the same idempotency key.
    nonce TEXT NOT NULL,
    process TEXT NOT NULL,
    actor TEXT NOT NULL,
    automatic BIGINT NOT NULL,
    policy TEXT NOT NULL,
    prompt_digest TEXT,
    tokens TEXT,
    cancelled_by TEXT,
    snapshot BIGINT NOT NULL,
    skill TEXT,
    version TEXT,
    digest TEXT,
    inputs TEXT NOT NULL,
    -- What was asked of the gate, kept for approval and retry.
    proposal TEXT,
    fingerprint TEXT,
    -- When the gate let it through.
    admitted_at BIGINT,
    outcome TEXT NOT NULL,
    reason TEXT NOT NULL,
    result TEXT NOT NULL,
    explanation TEXT NOT NULL,
    -- It is unknown only for want of a reply, so a resend may settle it.
    unanswered BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT
);
CREATE INDEX runs_by_case ON runs (case_id);
CREATE INDEX runs_by_instance ON runs (key, object_type);
CREATE INDEX runs_by_outcome ON runs (outcome);
CREATE INDEX runs_automatic ON runs (admitted_at) WHERE automatic = 1;

CREATE TABLE calls (
    id {id},
    run_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    idempotency_key TEXT NOT NULL,
    backend TEXT NOT NULL,
    -- Without credentials, or 'mock'. A resend goes there or nowhere.
    address TEXT NOT NULL,
    method TEXT NOT NULL,
    path TEXT NOT NULL,
    body TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Some earlier attempt may have had an effect, whatever a later one is told.
    doubted BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    status BIGINT,
    reply TEXT,
    error TEXT,
    at BIGINT NOT NULL,
    duration_ms BIGINT,
    UNIQUE (run_id, number)
);
CREATE INDEX calls_by_backend ON calls (backend, at);
CREATE INDEX calls_not_accepted ON calls (at) WHERE state IN ('refused', 'unknown');
CREATE INDEX calls_live ON calls (id) WHERE address <> 'mock';
