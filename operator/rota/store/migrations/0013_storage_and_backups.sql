-- Set when the attempt's log and dated messages were removed to free storage, or were not in a restored dump.
ALTER TABLE attempts ADD COLUMN log_removed boolean NOT NULL DEFAULT false;

-- The latest scheduled time among the Job's runs that were removed before their retention ended.
ALTER TABLE jobs ADD COLUMN trimmed_until timestamptz;

-- The chart's backup pod writes this after each dump.
CREATE TABLE last_backup (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    time timestamptz NOT NULL
);

-- The latest test notification of each Job, with a row for each of its receivers.
CREATE TABLE notification_tests (
    notification_id text COLLATE "C" PRIMARY KEY,
    job_id bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    test_id text NOT NULL,
    receiver text NOT NULL,
    delivered boolean,
    detail text NOT NULL DEFAULT ''
);
CREATE INDEX notification_tests_by_job ON notification_tests (job_id);

CREATE INDEX outbox_by_destination
    ON outbox ((CASE WHEN starts_with(receiver, 'job/') THEN 'job/' ELSE receiver END), send_at);

-- The runs of tasks can be thousands, so the statuses that people wait for are written ahead of theirs.
ALTER TABLE unpublished ADD COLUMN of_task boolean NOT NULL DEFAULT false;
CREATE INDEX unpublished_not_of_tasks ON unpublished (due) WHERE NOT of_task;
