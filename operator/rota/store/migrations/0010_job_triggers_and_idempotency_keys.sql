-- The fields are described on the classes in rota.model that the rows are read into.

CREATE INDEX runs_by_idempotency_key ON runs (job_id, (request ->> 'idempotencyKey'))
    WHERE request ->> 'idempotencyKey' IS NOT NULL;

CREATE TABLE job_triggers (
    path text COLLATE "C" PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    uid text NOT NULL,
    version bigint NOT NULL,
    generation bigint NOT NULL,
    source_id bigint,
    phases text[] NOT NULL
);
CREATE INDEX job_triggers_by_source ON job_triggers (source_id) WHERE source_id IS NOT NULL;

CREATE TABLE trigger_events (
    id text COLLATE "C" PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    trigger_name text COLLATE "C" NOT NULL,
    trigger_uid text NOT NULL,
    body jsonb NOT NULL,
    default_key text NOT NULL,
    time timestamptz NOT NULL,
    try_at timestamptz NOT NULL,
    tries integer NOT NULL
);
CREATE INDEX trigger_events_due ON trigger_events (try_at);
