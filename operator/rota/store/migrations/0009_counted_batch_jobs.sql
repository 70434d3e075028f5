-- The fields are described on the classes in rota.model that the rows are read into.

ALTER TABLE jobs ADD COLUMN running_batch_jobs text[] NOT NULL DEFAULT '{}', ADD COLUMN read_batch_jobs_at timestamptz;
CREATE INDEX jobs_counting_batch_jobs ON jobs (read_batch_jobs_at) WHERE read_batch_jobs_at IS NOT NULL;
