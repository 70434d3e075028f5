-- Additive: a leader of an earlier release keeps working on this schema.

-- Every transaction of a leader locks this table first. Doing the same here rules out a deadlock with one.
LOCK TABLE leadership;

ALTER TABLE jobs ADD COLUMN review_delayed_after bigint;
CREATE INDEX jobs_with_outdated_queue ON jobs (id)
    WHERE explain_after IS NOT NULL OR cancel_through IS NOT NULL OR review_delayed_after IS NOT NULL;
DROP INDEX jobs_to_tidy;
