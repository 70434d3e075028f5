-- Additive: a leader of an earlier release keeps working on this schema. All of its runs have priority 0.

-- Every transaction of a leader locks this table first. Doing the same here rules out a deadlock with one.
LOCK TABLE leadership;

CREATE TABLE pools (
    path text COLLATE "C" PRIMARY KEY,
    uid text NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    generation bigint NOT NULL,
    spec text,
    problem jsonb,
    automatic boolean NOT NULL,
    clock double precision NOT NULL,
    dispatch_at timestamptz,
    UNIQUE (namespace, name)
);
CREATE INDEX pools_automatic ON pools (path) WHERE automatic;
CREATE INDEX pools_to_dispatch ON pools (dispatch_at) WHERE dispatch_at IS NOT NULL;

-- The slots of each attempt that has not ended. They outlast the pool's row.
CREATE TABLE pool_claims (
    pod_name text COLLATE "C" NOT NULL REFERENCES attempts ON DELETE CASCADE,
    pool text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    slots integer NOT NULL,
    adopted boolean NOT NULL,
    PRIMARY KEY (pod_name, pool)
);
CREATE INDEX pool_claims_by_pool ON pool_claims (pool);

CREATE TABLE pool_waiters (
    job_id bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    pool text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    role text COLLATE "C" NOT NULL,
    priority integer NOT NULL,
    turn bigint NOT NULL,
    slots integer NOT NULL,
    runs integer NOT NULL,
    PRIMARY KEY (job_id, pool)
);
CREATE INDEX pool_waiters_in_line ON pool_waiters (pool, namespace, role, priority DESC, turn, job_id);

-- The namespaces whose progress is ahead of the pool's clock.
CREATE TABLE pool_turns (
    pool text COLLATE "C" NOT NULL REFERENCES pools ON DELETE CASCADE,
    namespace text COLLATE "C" NOT NULL,
    progress double precision NOT NULL,
    PRIMARY KEY (pool, namespace)
);

-- The starts that still count against a pool's rate.
CREATE TABLE pool_starts (
    pool text COLLATE "C" NOT NULL REFERENCES pools ON DELETE CASCADE,
    time timestamptz NOT NULL,
    pods integer NOT NULL
);
CREATE INDEX pool_starts_by_time ON pool_starts (pool, time);

-- These tables churn, and dead rows in their indexes slow every pass.
ALTER TABLE pool_claims SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 2000);
ALTER TABLE pool_waiters SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 2000);

ALTER TABLE attempts ADD COLUMN pools jsonb NOT NULL DEFAULT '{}';

ALTER TABLE jobs
    ADD COLUMN pools text[] NOT NULL DEFAULT '{}',
    ADD COLUMN pool_wait jsonb,
    ADD COLUMN front_priority integer NOT NULL DEFAULT 0,
    ADD COLUMN turns_by_priority jsonb NOT NULL DEFAULT '{}';
CREATE INDEX jobs_with_pools ON jobs (namespace) WHERE pools <> '{}';

ALTER TABLE runs
    ADD COLUMN priority integer NOT NULL DEFAULT 0,
    ADD COLUMN own_priority integer,
    ADD COLUMN inherited_priority integer,
    ADD COLUMN waiting_pods integer NOT NULL DEFAULT 0;
CREATE INDEX runs_in_line ON runs (job_id, group_name, priority, position) WHERE in_ring;
DROP INDEX runs_in_ring;
CREATE INDEX runs_with_waiting_pods ON runs (job_id, position) WHERE waiting_pods > 0 AND holds_slot;

-- A group now has a row for each priority at which it has ready runs.
ALTER TABLE queue_groups
    ADD COLUMN priority integer NOT NULL DEFAULT 0,
    ADD COLUMN served integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT queue_groups_pkey,
    ADD PRIMARY KEY (job_id, name, priority);
CREATE INDEX queue_groups_in_line ON queue_groups (job_id, priority DESC, turn);
DROP INDEX queue_groups_by_turn;

CREATE TYPE run_change AS (
    job_id bigint, group_name text, priority integer, position bigint,
    running integer, queued integer, ready integer, ticks integer, waiting_pods integer
);

-- This keeps the counts, and notes the order in which groups arrive. The planner decides who goes first.
CREATE OR REPLACE FUNCTION follow_runs() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changes run_change[] := ARRAY(
        SELECT (
            job_id, group_name, priority, position, holds_slot::integer, (NOT holds_slot)::integer, in_ring::integer,
            (in_ring AND origin = 'Schedule' AND attempt = 0)::integer, waiting_pods
        )::run_change
        FROM new_runs WHERE finish_time IS NULL
    );
BEGIN
    IF TG_OP = 'UPDATE' THEN
        changes := changes || ARRAY(
            SELECT (
                job_id, group_name, priority, position, -holds_slot::integer, -(NOT holds_slot)::integer,
                -in_ring::integer, -(in_ring AND origin = 'Schedule' AND attempt = 0)::integer, -waiting_pods
            )::run_change
            FROM old_runs WHERE finish_time IS NULL
        );
    END IF;
    IF cardinality(changes) = 0 THEN
        RETURN NULL;
    END IF;

    WITH counted AS (
        UPDATE jobs SET
            running = jobs.running + change.running,
            queued = jobs.queued + change.queued,
            ready = jobs.ready + change.ready,
            waiting_ticks = waiting_ticks + change.ticks,
            front_priority = CASE
                WHEN jobs.ready = 0 THEN coalesce(change.priority, 0) ELSE greatest(front_priority, change.priority)
            END,
            dispatch_at = CASE
                WHEN jobs.ready + change.ready > 0 AND (change.running < 0 OR change.ready > 0)
                    OR change.waiting_pods > 0 OR pool_wait IS NOT NULL
                THEN least(dispatch_at, now())
                ELSE dispatch_at
            END
        FROM (
            SELECT job_id, sum(running) AS running, sum(queued) AS queued, sum(ready) AS ready, sum(ticks) AS ticks,
                sum(waiting_pods) AS waiting_pods, max(priority) FILTER (WHERE ready > 0) AS priority
            FROM unnest(changes) GROUP BY job_id
        ) AS change
        WHERE id = job_id
            AND (change.running, change.queued, change.ready, change.ticks, change.waiting_pods) <> (0, 0, 0, 0, 0)
        RETURNING id, namespace
    )
    INSERT INTO unpublished AS known (subject, key, namespace, due)
    SELECT 'job', id, namespace, now() + interval '1 second' FROM counted
    ON CONFLICT (key, subject) DO UPDATE SET revision = known.revision + 1, due = least(known.due, excluded.due);

    INSERT INTO queue_groups AS known (job_id, name, priority, size, turn)
    SELECT job_id, group_name, priority, size, nextval('turns') FROM (
        SELECT job_id, group_name, priority, sum(ready) AS size FROM unnest(changes) AS change WHERE ready <> 0
        GROUP BY job_id, group_name, priority HAVING sum(ready) <> 0 ORDER BY min(change.position)
    ) AS grown
    ON CONFLICT (job_id, name, priority) DO UPDATE SET size = known.size + excluded.size;

    DELETE FROM queue_groups USING unnest(changes) AS change
    WHERE change.ready < 0 AND queue_groups.job_id = change.job_id AND name = group_name COLLATE "C"
        AND queue_groups.priority = change.priority AND size = 0;
    RETURN NULL;
END
$$;
