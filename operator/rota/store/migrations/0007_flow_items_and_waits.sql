-- Additive: a leader of an earlier release keeps working on this schema, until a flow uses one of the new fields.

-- Every transaction of a leader locks this table first. Doing the same here rules out a deadlock with one.
LOCK TABLE leadership;

ALTER TABLE jobs ADD COLUMN inline_flow text COLLATE "C";
CREATE INDEX jobs_inline ON jobs (namespace, inline_flow) WHERE inline_flow IS NOT NULL;

ALTER TABLE flows ADD COLUMN waits_for_flows boolean NOT NULL DEFAULT false;

ALTER TABLE attempts
    ADD COLUMN timeout interval,
    ADD COLUMN is_check boolean NOT NULL DEFAULT false;

ALTER TABLE cycles
    ADD COLUMN volume_problem text,
    ADD COLUMN awaited text[] NOT NULL DEFAULT '{}',
    ADD COLUMN results_taken_at timestamptz,
    -- The cycle's status shows the results of its runs that finished before this time.
    ADD COLUMN results_shown_until timestamptz;
CREATE INDEX cycles_waiting ON cycles USING gin (awaited) WITH (fastupdate = off) WHERE awaited <> '{}';

ALTER TABLE revisions
    ADD COLUMN condition_met boolean NOT NULL DEFAULT false,
    ADD COLUMN items jsonb,
    ADD COLUMN large_outputs jsonb NOT NULL DEFAULT '{}';

ALTER TABLE action_outcomes ADD COLUMN item integer;

CREATE TABLE item_results (
    cycle_key text COLLATE "C" NOT NULL REFERENCES cycles ON DELETE CASCADE,
    task text COLLATE "C" NOT NULL,
    index integer NOT NULL,
    -- JSON text, so that its length is known without reading it.
    outputs text NOT NULL,
    checkpoint text,
    PRIMARY KEY (cycle_key, task, index)
);

-- Lists of items and large outputs. They are kept apart, so that only a step that needs one reads it.
CREATE TABLE large_values (
    cycle_key text COLLATE "C" NOT NULL REFERENCES cycles ON DELETE CASCADE,
    digest text COLLATE "C" NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (cycle_key, digest)
);

-- The arrays that a pod has posted and that are too large for its report. Any replica writes them.
CREATE TABLE large_outputs (
    pod_name text COLLATE "C" NOT NULL REFERENCES attempts ON DELETE CASCADE,
    name text NOT NULL,
    digest text COLLATE "C" NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (pod_name, name)
);
CREATE INDEX large_outputs_by_digest ON large_outputs (digest);

-- The date that a run stands for, if it was given one. Otherwise it is that of its scheduled time.
CREATE FUNCTION given_date(request jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(request ->> 'scheduledDate', request #>> '{task,variables,ROTA_SCHEDULED_DATE}')
$$;
CREATE INDEX runs_successful_by_date ON runs (job_id, given_date(request), scheduled_time) WHERE successful;
