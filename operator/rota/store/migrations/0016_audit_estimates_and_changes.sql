-- The fields are described on the classes in rota.model that the rows are read into.

DROP VIEW runs;
ALTER TABLE live_runs ADD COLUMN expected_finish_time timestamptz, ADD COLUMN at_risk boolean NOT NULL DEFAULT false;
ALTER TABLE past_runs ADD COLUMN expected_finish_time timestamptz, ADD COLUMN at_risk boolean NOT NULL DEFAULT false;
CREATE VIEW runs AS SELECT * FROM live_runs UNION ALL SELECT * FROM past_runs;

-- A skipped tick is listed among the skips instead.
CREATE INDEX live_runs_failed ON live_runs (job_id, finish_time, key)
    WHERE phase = 'Failed' OR phase = 'Skipped' AND origin = 'Request';
CREATE INDEX past_runs_failed ON past_runs (job_id, finish_time, key)
    WHERE phase = 'Failed' OR phase = 'Skipped' AND origin = 'Request';

ALTER TABLE attempts ADD COLUMN image_digests jsonb, ADD COLUMN memory jsonb, ADD COLUMN next_memory jsonb;

-- The last line that is not blank. It tells failures apart without reading their logs.
ALTER TABLE logs ADD COLUMN last_line text;

ALTER TABLE jobs
    ADD COLUMN recent_seconds double precision[] NOT NULL DEFAULT '{}',
    ADD COLUMN estimate_at timestamptz,
    ADD COLUMN learned_memory jsonb;
UPDATE jobs SET recent_seconds = ARRAY(
    SELECT extract(epoch FROM finish_time - start_time)::float FROM (
        SELECT * FROM runs WHERE job_id = jobs.id AND finish_time IS NOT NULL ORDER BY finish_time DESC LIMIT 10
    ) AS latest WHERE successful AND attempt = 1 AND start_time IS NOT NULL ORDER BY finish_time
) WHERE average_duration IS NOT NULL;

-- The specs that Jobs and flows had before their edits. History needs them to show what a run has run.
CREATE TABLE former_specs (
    job_id bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    digest text COLLATE "C" NOT NULL,
    replace_time timestamptz NOT NULL,
    PRIMARY KEY (job_id, digest)
);

CREATE TABLE audit_entries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    namespace text COLLATE "C" NOT NULL,
    time timestamptz NOT NULL,
    action text NOT NULL,
    kind text NOT NULL,
    name text COLLATE "C" NOT NULL,
    requested_by text,
    verified boolean NOT NULL,
    reason text NOT NULL,
    detail text NOT NULL
);
CREATE INDEX audit_entries_by_time ON audit_entries (namespace, time, id);
CREATE INDEX audit_entries_by_job ON audit_entries (job_id);
