-- Undoes what the first release did on the word of a false identity annotation. The schema does not change.

-- Every transaction of a leader locks this table first. Doing the same here rules out a deadlock with one.
LOCK TABLE leadership;

-- A run belongs to no schedule or cycle of another namespace, and a tick is never fired before its due time.
UPDATE runs SET schedule_uid = NULL FROM triggers
WHERE triggers.uid = runs.schedule_uid
    AND (triggers.namespace <> runs.namespace OR scheduled_time > now() + interval '1 day');
UPDATE runs SET cycle_key = NULL FROM runs AS cycle
WHERE cycle.key = runs.cycle_key AND cycle.namespace <> runs.namespace;

DELETE FROM skips WHERE last_time > now() + interval '1 day';

-- A schedule that was moved into the future fires again from now on.
WITH moved AS (
    UPDATE triggers SET
        cursor = now(), next_due = now() + interval '1 microsecond', ticks = ticks + 1,
        last_schedule_time = NULL, published_time = NULL
    WHERE last_schedule_time > now() + interval '1 day' AND delete_time IS NULL
    RETURNING uid, namespace
)
INSERT INTO unpublished (subject, key, namespace, due) SELECT 'trigger', uid, namespace, now() FROM moved
ON CONFLICT DO NOTHING;
