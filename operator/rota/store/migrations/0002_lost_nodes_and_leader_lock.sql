-- Additive: a leader of the first release keeps working on this schema.

-- Every transaction of a leader locks this table first. Doing the same here rules out a deadlock with one.
ALTER TABLE leadership
    -- The term for which the next two columns were written. The first release starts terms without them.
    ADD COLUMN locked_term bigint,
    -- The key of the advisory lock that the leader's session holds.
    ADD COLUMN lock_key integer,
    -- The acquireTime of the Lease under which the term began.
    ADD COLUMN lease_acquired text;

-- A release may use the database if it has at least this many migrations. A migration that is not additive
-- raises the number.
CREATE TABLE schema_compatibility (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    oldest_version integer NOT NULL
);
INSERT INTO schema_compatibility (oldest_version) VALUES (1);

ALTER TABLE attempts
    ADD COLUMN waiting_since timestamptz,
    ADD COLUMN refusal_may_pass boolean;

-- The ticks that wait to retry. They hold no slot, but later ticks must treat them as in progress.
ALTER TABLE jobs ADD COLUMN retrying_ticks integer NOT NULL DEFAULT 0 CHECK (retrying_ticks >= 0);

CREATE FUNCTION is_retrying_tick(phase text, origin text, attempt integer, is_cycle boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE AS $$ SELECT phase = 'Queued' AND origin = 'Schedule' AND attempt > 0 AND NOT is_cycle $$;

CREATE FUNCTION count_retrying_ticks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET
        retrying_ticks = retrying_ticks
            + CASE WHEN is_retrying_tick(NEW.phase, NEW.origin, NEW.attempt, NEW.is_cycle) THEN 1 ELSE -1 END,
        dispatch_at = CASE WHEN ready > 0 THEN least(dispatch_at, now()) ELSE dispatch_at END
    WHERE id = coalesce(NEW.job_id, OLD.job_id);
    RETURN NULL;
END
$$;

CREATE TRIGGER retrying_tick_inserted AFTER INSERT ON runs FOR EACH ROW
    WHEN (is_retrying_tick(NEW.phase, NEW.origin, NEW.attempt, NEW.is_cycle))
    EXECUTE FUNCTION count_retrying_ticks();
CREATE TRIGGER retrying_tick_updated AFTER UPDATE ON runs FOR EACH ROW
    WHEN (
        is_retrying_tick(OLD.phase, OLD.origin, OLD.attempt, OLD.is_cycle)
        <> is_retrying_tick(NEW.phase, NEW.origin, NEW.attempt, NEW.is_cycle)
    )
    EXECUTE FUNCTION count_retrying_ticks();
CREATE TRIGGER retrying_tick_deleted AFTER DELETE ON runs FOR EACH ROW
    WHEN (is_retrying_tick(OLD.phase, OLD.origin, OLD.attempt, OLD.is_cycle))
    EXECUTE FUNCTION count_retrying_ticks();

UPDATE jobs SET retrying_ticks = counted.ticks FROM (
    SELECT job_id, count(*) AS ticks FROM runs WHERE is_retrying_tick(phase, origin, attempt, is_cycle) GROUP BY job_id
) AS counted WHERE id = counted.job_id;
