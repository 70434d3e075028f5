-- Ties the stored data to the UID of its namespace. A leader of the first release keeps working on this schema.

-- Every transaction of a leader locks this table first. Doing the same here rules out a deadlock with one.
LOCK TABLE leadership;

-- For each name, the namespace that owns the rows of `jobs` that have no `former_namespace_uid`.
CREATE TABLE namespaces (
    name text COLLATE "C" PRIMARY KEY,
    -- Null until a leader has read the namespace. Until then, the owner is the namespace that had the name at `since`.
    uid text,
    since timestamptz NOT NULL DEFAULT now(),
    -- The objects that were created up to this time are known not to be in a later namespace of the same name.
    checked_through timestamptz
);
INSERT INTO namespaces (name) SELECT DISTINCT namespace FROM jobs;

CREATE FUNCTION add_namespaces() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO namespaces (name) SELECT DISTINCT namespace FROM new_jobs ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;

CREATE TRIGGER jobs_inserted AFTER INSERT ON jobs
    REFERENCING NEW TABLE AS new_jobs FOR EACH STATEMENT EXECUTE FUNCTION add_namespaces();

-- All history belongs to a row of `jobs`. Once another namespace has taken the name, the row holds the UID of the
-- namespace that it came from, and a Job of the same name gets a row of its own.
ALTER TABLE jobs
    ADD COLUMN former_namespace_uid text,
    DROP CONSTRAINT jobs_namespace_name_kind_key;
CREATE INDEX jobs_by_name ON jobs (namespace, name, kind);
CREATE UNIQUE INDEX jobs_with_current_names ON jobs (namespace, name, kind) WHERE former_namespace_uid IS NULL;
