"""Reads and changes Rota's database on behalf of the tests.

Tests that are not about the store call these methods and write no SQL. After a change to the schema, only this
module has to follow.
"""

import json
from contextlib import contextmanager
from datetime import timedelta

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row

from rota.policy.track.log_tails import last_line
from rota.store.runs import RUNS
from tests.support.waiting import eventually

_OTHER_SESSIONS = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def column(rows, field):
    """Return one field of every row."""
    return [row[field] for row in rows]


class Database:
    """The database of one test.

    Methods that take `**where` return rows as dictionaries, and keep only the rows whose fields have the given
    values. For example, `runs(phase="Failed")` returns the failed runs.
    """

    def __init__(self, url):
        self._url = url

    @property
    def name(self):
        return conninfo_to_dict(self._url)["dbname"]

    # Reading

    def runs(self, **where):
        """Return the runs and cycles, in the order in which they were queued."""
        return self._select(
            """SELECT key, namespace, name, job_id, job_name, origin, phase, reason, message, scheduled_time,
                attempt_name, schedule_uid, stop_requests, defaults, caused_by,
                start_time, finish_time, outputs, own_priority, request ->> 'requestedBy' AS requested_by,
                is_cycle, skipped_tick, has_object, kept, stop, finish_time IS NOT NULL AS finished,
                request #>> '{task,variables,ROTA_FLOW_RUN}' AS cycle_name,
                request #>> '{task,variables,ROTA_TASK_NAME}' AS task_name
            FROM runs ORDER BY position""",
            where,
        )

    def miscounted(self):
        """Return the Jobs' counts and the groups that differ from what their runs add up to."""
        if not self._execute("SELECT FROM pg_tables WHERE tablename = 'live_runs'"):
            return []
        return self._execute(
            """SELECT name FROM jobs, LATERAL (
                SELECT count(*) FILTER (WHERE holds_slot) AS running, count(*) FILTER (WHERE NOT holds_slot) AS queued,
                    count(*) FILTER (WHERE is_ready) AS ready,
                    count(*) FILTER (WHERE is_ready AND origin = 'Schedule' AND attempt = 0) AS waiting_ticks,
                    count(*) FILTER (WHERE NOT holds_slot AND origin = 'Schedule' AND attempt > 0 AND NOT is_cycle),
                    coalesce(sum(waiting_pods), 0)
                FROM live_runs WHERE job_id = jobs.id AND finish_time IS NULL
            ) AS actual WHERE namespace <> 'elsewhere' AND actual::text
                <> (jobs.running, jobs.queued, jobs.ready, jobs.waiting_ticks, retrying_ticks, waiting_pods)::text
            UNION ALL SELECT name FROM queue_groups FULL JOIN (
                SELECT job_id, group_name AS name, priority, count(*) FROM live_runs WHERE is_ready GROUP BY 1, 2, 3
            ) AS actual USING (job_id, name, priority) WHERE size IS DISTINCT FROM count"""
        )

    def attempts(self, **where):
        """Return the attempts, ordered by their number."""
        return self._select(
            """SELECT (SELECT name FROM runs WHERE key = run_key) AS run_name, state, reason, exit_code, pod_uid, log,
                create_time
            FROM attempts ORDER BY number""",
            where,
        )

    def skips(self, **where):
        """Return the series of skipped ticks, oldest first."""
        return self._select(
            "SELECT reason, message, count, first_time, last_time FROM skips ORDER BY first_time", where
        )

    def jobs(self, **where):
        """Return the Jobs and JobFlows. `exists` says whether the database knows of an object for the row."""
        return self._select(
            """SELECT namespace, name, running, queued, retrying_ticks, dispatch_at, last_run, failing,
                uid IS NOT NULL AS exists, refused_until IS NOT NULL AS refused, refusals
            FROM jobs""",
            where,
        )

    def schedules(self, **where):
        return self._select("SELECT name, generation FROM schedules", where)

    def calendars(self, **where):
        return self._select("SELECT name FROM calendars", where)

    def pools(self, **where):
        return self._select("SELECT name, dispatch_at FROM pools", where)

    def revisions(self, **where):
        """Return the revisions of all tasks, ordered by the name of the task."""
        return self._select(
            "SELECT task, number, action, requested_by, why FROM revisions ORDER BY task", where
        )

    def attempt_reasons(self, run):
        """Return how each attempt of the run ended, oldest first."""
        return column(self.attempts(run_name=run), "reason")

    def tick_outcomes(self, *, runs_until):
        """Return the `due` time and the `outcome` of every tick of a schedule that fires every second.

        The outcome is a run's phase or a skip's reason. Runs that are later than `runs_until` are left out.
        """
        return self._execute(
            """SELECT scheduled_time AS due, phase AS outcome FROM runs WHERE scheduled_time <= %s
            UNION ALL SELECT generate_series(first_time, last_time, '1 s'), reason FROM skips ORDER BY 1""",
            runs_until,
        )

    def reported_messages(self):
        """Return the texts of the messages that pods have reported, oldest first."""
        return column(self._execute("SELECT text FROM messages ORDER BY id"), "text")

    def attempt_messages(self):
        """Return the texts of all messages about attempts, including Rota's own, oldest first."""
        return column(self._execute("SELECT text FROM attempt_messages ORDER BY time, id"), "text")

    def stored_log(self, attempt_name):
        """Wait until the pod's log is stored completely, and return it."""
        eventually(
            lambda: self._execute("SELECT FROM attempts WHERE name = %s AND log = 'Done'", attempt_name)
        )
        return b"".join(
            column(self._execute("SELECT content FROM logs WHERE attempt_name = %s", attempt_name), "content")
        )

    def open_problems(self):
        return column(self._execute("SELECT event FROM open_problems ORDER BY event"), "event")

    def count_unsent_notifications(self):
        return self._execute("SELECT count(*) FROM outbox")[0]["count"]

    def schema_version(self):
        return self._execute("SELECT max(version) FROM schema_versions")[0]["max"]

    def is_dump_requested(self):
        return bool(self._execute("SELECT FROM pg_tables WHERE tablename = 'upgrade_dump'"))

    def confirm_dump(self):
        """Answer a replica's request for a dump, as the chart's backup pod does."""
        self._execute("UPDATE upgrade_dump SET dump_time = now()")

    # Setting up states that would be slow or impossible to reach through the operator

    def rewind_schedules(self, *, fired_until, next_due_time):
        """Make every schedule look as if it had not fired since `fired_until`.

        None may have fired yet. Its status would show that, and the next term would move the schedule forward again,
        as it must after the restore of a backup.
        """
        assert not self._execute("SELECT FROM schedules WHERE ticks > 0"), "a schedule has already fired"
        self._edit("UPDATE schedules SET cursor = %s, next_due_time = %s", fired_until, next_due_time)

    def backdate_queued_runs(self, duration):
        """Make every run look as if it had been ready to start for this much longer."""
        self._edit("UPDATE live_runs SET earliest_start = earliest_start - %s", duration)

    def end_attempts_unread(self, *, ago):
        """Make every attempt look as if it had succeeded that long ago, and its log had not been read since."""
        self._edit(
            """UPDATE attempts SET state = 'Ended', phase = 'Succeeded', reason = 'Completed', log = 'Wanted',
                finish_time = now() - %s""",
            ago,
        )

    def backdate_finished_cycles(self, duration):
        self._edit(
            """UPDATE live_runs SET start_time = start_time - %s, finish_time = finish_time - %s
            WHERE is_cycle AND finish_time IS NOT NULL""",
            duration,
            duration,
        )

    def backdate_history(self, duration):
        self._edit("UPDATE past_runs SET finish_time = finish_time - %s", duration)

    def set_recent_seconds(self, job_name, seconds):
        """Make the Job look as if its latest successful runs had taken these times."""
        self._edit(
            "UPDATE jobs SET recent_seconds = %s, average_duration = make_interval(secs => %s) WHERE name = %s",
            seconds,
            seconds[-1],
            job_name,
        )

    def copy_run(self, name, count, *, every, seconds=1):
        """Add finished copies of a run to history. Each is older than the last, and has taken this long."""
        finish = "finish_time - number * %(every)s"
        changed = dict.fromkeys(("scheduled_time", "create_time", "start_time"), f"{finish} - %(took)s")
        changed |= {
            "finish_time": finish,
            "key": "md5(key || number)",
            "name": "name || '-' || number",
            "uid": "NULL",
            "has_object": "false",
            "kept": "false",
        }
        columns = RUNS.field_names
        with self._connect() as connection:
            connection.execute(
                f"""INSERT INTO past_runs ({", ".join(columns)})
                SELECT {", ".join(changed.get(column, column) for column in columns)}
                FROM runs, generate_series(1, %(count)s::integer) AS number WHERE name = %(name)s""",
                {"name": name, "count": count, "every": every, "took": timedelta(seconds=seconds)},
            )

    def stretch_run(self, name, duration):
        """Make a run look as if it had started this much earlier."""
        self._edit("UPDATE live_runs SET start_time = start_time - %s WHERE name = %s", duration, name)

    def wake_runs(self):
        """Make the operator look at every run now, for example to work out its backoff again."""
        self._edit("UPDATE live_runs SET wake_at = now()")

    def set_checkpoints(self, checkpoint):
        """Make every attempt look as if its pod had reported this checkpoint and nothing else."""
        self._edit("UPDATE attempts SET report = %s", json.dumps({"checkpoint": checkpoint}))

    def forget_created_pods(self):
        """Make every attempt look as if the reply to its create was lost, and never send that create again."""
        self._edit(
            "UPDATE attempts SET state = 'Unsent', pod_uid = NULL, in_cluster = false, send_at = '2999-01-01'"
        )

    def mark_attempts_unsent(self):
        """Make every attempt look as it does between its commit and the create of its pod."""
        self._edit("UPDATE attempts SET state = 'Unsent', pod_uid = NULL, in_cluster = false")

    def store_log(self, attempt_name, content, *, container="main", truncated=False):
        """Store a container's log for the pod's attempt, in place of any earlier one."""
        self._execute(
            """INSERT INTO logs (attempt_name, container, content, truncated, last_line) VALUES (%s, %s, %b, %s, %s)
            ON CONFLICT (attempt_name, container) DO UPDATE
            SET content = excluded.content, truncated = excluded.truncated, last_line = excluded.last_line""",
            attempt_name,
            container,
            content,
            truncated,
            last_line(content),
        )

    def replace_log_in_first_release(self, pod_name, content):
        """Wait until the pod's log is stored, and replace it. The first release names its columns differently."""
        eventually(
            lambda: self._execute("SELECT FROM attempts WHERE pod_name = %s AND log = 'Done'", pod_name)
        )
        self._execute("DELETE FROM logs WHERE pod_name = %s", pod_name)
        self._execute(
            "INSERT INTO logs (pod_name, container, content, truncated) VALUES (%s, 'main', %b, false)",
            pod_name,
            content,
        )

    def delete_attempts(self):
        self._edit("DELETE FROM attempts")

    def mark_runs_as_replaced(self):
        """Make every run look as if it were being stopped to make room for a later tick."""
        self._edit("UPDATE live_runs SET phase = 'Stopping', stop = 2, stop_cause = 'Replaced'")

    def add_missing_jobs(self, count, *, queued):
        """Add Jobs that have no object and that each count `queued` waiting runs, in the namespace `elsewhere`."""
        self._execute(
            """INSERT INTO jobs (kind, namespace, name, waiting_reason, queued)
            SELECT 'Job', 'elsewhere', 'job-' || number, '{"reason": "JobNotFound"}', %s
            FROM generate_series(1, %s::integer) AS number""",
            queued,
            count,
        )

    # Acting as the database's administrator

    def bytes_of_requests(self):
        """Return the size of the runs' requests before compression."""
        return self._execute("SELECT sum(octet_length(request::text)) AS size FROM runs")[0]["size"]

    def count_finished_pods(self):
        return self._execute("SELECT count(*) FROM attempts WHERE in_cluster AND state = 'Ended'")[0]["count"]

    def add_messages(self, attempt_name, count, text):
        self._execute(
            """INSERT INTO messages (attempt_name, time, text, digest)
            SELECT %s, now(), %s, number::text FROM generate_series(1, %s) AS number""",
            attempt_name,
            text,
            count,
        )

    def mark_logs(self, *, broke_off):
        self._execute("UPDATE logs SET broke_off = %s, truncated = %s", broke_off, broke_off)

    def remove_logs(self):
        self._execute("DELETE FROM logs; UPDATE attempts SET log_removed = true")

    def shift_clock(self, seconds):
        """Make the database's clock run this far ahead, for the sessions that begin afterwards."""
        self._execute(
            f"""CREATE OR REPLACE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql
            AS 'SELECT pg_catalog.clock_timestamp() + interval ''{seconds} seconds''';
            ALTER DATABASE {self.name} SET search_path = public, pg_catalog"""
        )

    def hand_to_new_role(self, password):
        """Give the database to an ordinary role that may not create tables, as on Azure. Return the role's name."""
        role = f"{self.name}_owner"
        self._execute(
            f"""CREATE ROLE {role} LOGIN PASSWORD '{password}'; ALTER DATABASE {self.name} OWNER TO {role};
            ALTER SCHEMA public OWNER TO CURRENT_USER; REVOKE CREATE ON SCHEMA public FROM PUBLIC"""
        )
        return role

    def administer(self, statement):
        self._execute(statement)

    def cycle_versions(self):
        """Return a value for each cycle that changes whenever the cycle is woken or takes a step."""
        return self._execute("SELECT key, xmin::text FROM cycles ORDER BY key")

    def drop_all_tables(self):
        self._execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    @contextmanager
    def locked(self, table):
        """Make every statement that uses the table wait, until the block ends."""
        with self._connect() as connection, connection.transaction():
            connection.execute(f"LOCK TABLE {table}")
            yield

    @contextmanager
    def refusing(self, table, condition):
        """Make every write of a row fail if the row, called NEW, meets the condition, until the block ends."""
        with self._trigger(table, condition, "RAISE 'refused by the test';"):
            yield

    @contextmanager
    def run_statuses_held(self):
        """Keep the operator from creating objects and writing statuses for runs and schedules, until the block ends."""
        with self._trigger("unpublished", "NEW.subject IN ('run', 'schedule')", "RETURN NULL;"):
            yield

    @contextmanager
    def _trigger(self, table, condition, action):
        self._execute(
            f"""CREATE FUNCTION of_the_test() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action} END $$;
            CREATE TRIGGER of_the_test BEFORE INSERT OR UPDATE ON {table}
            FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION of_the_test()"""
        )
        yield
        self._execute("DROP FUNCTION of_the_test CASCADE")

    def count_waiting_for_locks(self):
        return len(self._execute(f"SELECT FROM {_OTHER_SESSIONS} AND wait_event_type = 'Lock'"))

    def disconnect_clients(self):
        self._execute(f"SELECT pg_terminate_backend(pid) FROM {_OTHER_SESSIONS}")

    def make_read_only(self):
        self._execute(f"ALTER DATABASE {self.name} SET default_transaction_read_only = on")
        self.disconnect_clients()

    def create_database(self, name):
        """Create another, empty database on the same server."""
        self._execute(f"CREATE DATABASE {name}")

    def copy(self):
        """Copy the database, and return the URL of the copy. Stop the operator first."""
        eventually(lambda: not self._execute(f"SELECT FROM {_OTHER_SESSIONS}"))
        self._execute(f"CREATE DATABASE {self.name}_copy TEMPLATE {self.name}")
        return f"{self._url}_copy"

    def _select(self, query, where):
        with self._connect() as connection:
            cursor = connection.execute(query)
            # Without this check, a misspelt field would go unnoticed whenever the table is empty.
            unknown = where.keys() - {field.name for field in cursor.description}
            assert not unknown, f"these rows have no field {unknown}: add it to the query"
            return [row for row in cursor if all(row[field] == value for field, value in where.items())]

    def _execute(self, statement, *parameters):
        with self._connect() as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description is not None else []

    def _edit(self, statement, *parameters):
        """Change rows that a leader keeps in memory. That needs a new term, as it does in `rota attach-history`."""
        with self._connect() as connection, connection.transaction():
            connection.execute("UPDATE leadership SET term = term + 1")
            connection.execute(statement, parameters or None)

    def _connect(self):
        return psycopg.connect(self._url, autocommit=True, row_factory=dict_row, options="-c timezone=UTC")


class ChartDatabase:
    """The PostgreSQL that the chart installs, read with psql inside its pod."""

    def __init__(self, kubectl):
        self._kubectl = kubectl

    def text_of_all_logs(self):
        return self._psql("SELECT encode(content, 'escape') FROM logs")

    def phase_of_run(self, namespace, name):
        return self._psql(f"SELECT phase FROM runs WHERE namespace = '{namespace}' AND name = '{name}'")

    def logins(self):
        """Return each role that is connected over the network, whether it is a superuser, and whether it uses TLS."""
        return self._psql(
            """SELECT DISTINCT usename, usesuper, ssl FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)
            JOIN pg_user USING (usename) WHERE client_addr IS NOT NULL"""
        )

    def _psql(self, query):
        return self._kubectl(
            "exec", "rota-postgresql-0", "--", "psql", "-U", "rota", "-Atc", query
        ).stdout.strip()
