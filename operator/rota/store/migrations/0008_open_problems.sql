-- The fields are described on the classes in rota.model that the rows are read into.

CREATE TABLE open_problems (
    key text COLLATE "C" PRIMARY KEY,
    event text NOT NULL,
    job_id bigint,
    schedule_uid text COLLATE "C",
    run_key text COLLATE "C",
    since timestamptz NOT NULL,
    told text[] NOT NULL,
    awaiting_recovery text[] NOT NULL
);

CREATE TABLE skip_deadlines (
    schedule_uid text COLLATE "C" PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    judge_from timestamptz NOT NULL,
    late_at timestamptz NOT NULL
);
CREATE INDEX skip_deadlines_due ON skip_deadlines (late_at);

ALTER TABLE runs ADD COLUMN stuck_since timestamptz, ADD COLUMN stuck_check_at timestamptz;
CREATE INDEX runs_maybe_stuck ON runs (stuck_check_at) WHERE stuck_check_at IS NOT NULL AND finish_time IS NULL;
CREATE INDEX runs_told_stuck ON runs (job_id)
    WHERE stuck_since IS NOT NULL AND stuck_check_at IS NULL AND finish_time IS NULL;

ALTER TABLE attempts ADD COLUMN read_events_at timestamptz;
CREATE INDEX attempts_not_starting ON attempts (read_events_at) WHERE read_events_at IS NOT NULL AND state <> 'Ended';

CREATE INDEX open_problems_by_job ON open_problems (job_id);

ALTER TABLE jobs ADD COLUMN orphaned boolean NOT NULL DEFAULT false;

-- Backfills and runs that waited, which cannot be found by their scheduled time.
CREATE INDEX runs_started_late ON runs (job_id, start_time) WHERE start_time - scheduled_time > interval '1 minute';

-- It is only searched. A spec is compact JSON, which PostgreSQL cannot parse if it has a NUL.
ALTER TABLE specs ADD COLUMN display_name text
    GENERATED ALWAYS AS (replace(substring(body FROM '"displayName":"((?:[^"\\]|\\.)*)"'), '\"', '"')) STORED;
