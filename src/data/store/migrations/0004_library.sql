-- Where a version was added from, below the folder that was named.
ALTER TABLE skill_versions ADD COLUMN folder TEXT NOT NULL DEFAULT '';

-- A cache. The digest covers the model's name and the text; the vector is little-endian f32, in base64.
CREATE TABLE embeddings (digest TEXT PRIMARY KEY, vector TEXT NOT NULL);

CREATE TABLE turns (
    id {id},
    actor TEXT NOT NULL,
    agent TEXT NOT NULL,
    conversation BIGINT NOT NULL,
    answer TEXT NOT NULL
);
CREATE INDEX turns_by_person ON turns (actor, agent, id);

CREATE TABLE assistant_notes (
    id {id},
    agent TEXT NOT NULL,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    note TEXT NOT NULL
);
