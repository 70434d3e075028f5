"""Reads Rota's own records from its database, so that they can be compared with what was observed."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

import psycopg
from psycopg.rows import class_row

from chaos.evidence import Evidence, History, Run, Skip

_IN_NAMESPACE = "namespace = coalesce(%(namespace)s, namespace)"
_RUNS = f"""SELECT name, job_name AS job, phase, reason, schedule_name AS schedule, is_cycle,
        extract(epoch FROM scheduled_time)::bigint AS due,
        extract(epoch FROM create_time)::float AS created_at,
        coalesce(extract(epoch FROM finish_time)::float, 'Infinity') AS finished_at,
        ARRAY(SELECT pod_uid FROM attempts WHERE run_key = key AND pod_uid IS NOT NULL) AS pod_uids
    FROM runs WHERE NOT skipped_tick AND database_only = %(of_workers)s AND {_IN_NAMESPACE}"""
_SKIPS = f"""SELECT schedule_name AS schedule, count, reason,
        extract(epoch FROM first_time)::bigint AS first, extract(epoch FROM last_time)::bigint AS last
    FROM skips WHERE job_id IN (SELECT id FROM jobs WHERE {_IN_NAMESPACE})"""
_UNFINISHED_WORK = {
    "unfinished run": "SELECT concat_ws(' ', name, phase, reason) FROM runs WHERE finish_time IS NULL",
    "open attempt": "SELECT name FROM attempts WHERE state <> 'Ended'",
    "slot or queue counted": "SELECT name FROM jobs WHERE (running, queued, ready, waiting_ticks) <> (0, 0, 0, 0)",
    "group still queued": "SELECT queue_groups.name FROM queue_groups, jobs WHERE id = job_id",
    "pool slot still taken": "SELECT attempt_name FROM pool_claims WHERE true",
    "still in a pool's queue": "SELECT pool FROM pool_entries WHERE true",
    "schedule still due": "SELECT name FROM schedules WHERE next_due_time IS NOT NULL",
    "unpublished status": "SELECT subject || ' ' || key FROM unpublished WHERE true",
}
_CURSORS = """SELECT namespace, name, extract(epoch FROM clock_timestamp())::float, extract(epoch FROM cursor)::float
    FROM schedules WHERE namespace = ANY(%s)"""
_POLL_SECONDS = 0.2


def read_history(url: str, namespace: str | None = None) -> History:
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        runs = connection.cursor(row_factory=class_row(Run))
        skips = connection.cursor(row_factory=class_row(Skip))
        return History(
            runs.execute(_RUNS, {"namespace": namespace, "of_workers": False}).fetchall(),
            skips.execute(_SKIPS, {"namespace": namespace}).fetchall(),
            runs.execute(_RUNS, {"namespace": namespace, "of_workers": True}).fetchall(),
        )


def read_unfinished_work(url: str, namespace: str) -> list[str]:
    with psycopg.connect(url) as connection:
        return [
            f"{what}: {name}"
            for what, query in _UNFINISHED_WORK.items()
            for (name,) in connection.execute(f"{query} AND namespace = %s", [namespace])
        ]


class Poller(ABC):
    """Reads the database again and again in a thread, through any fault, until it is closed."""

    def __init__(self, url: Callable[[], str], seconds: float) -> None:
        self._url = url
        self._seconds = seconds
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @abstractmethod
    def poll(self, connection: psycopg.Connection) -> None: ...

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _follow(self) -> None:
        while not self._closing.wait(self._seconds):
            with suppress(psycopg.Error), psycopg.connect(self._url(), autocommit=True) as connection:
                while not self._closing.wait(self._seconds):
                    self.poll(connection)


class CursorRecorder(Poller):
    """Records how far Rota has fired each schedule, because the history does not say when a tick was skipped.

    A poll that is late or fails only makes a decision look later than it was, which the checker allows for.
    """

    def __init__(self, url: Callable[[], str], namespaces: Sequence[Evidence]) -> None:
        self._cursors = {evidence.namespace: evidence.cursors for evidence in namespaces}
        super().__init__(url, _POLL_SECONDS)

    def poll(self, connection: psycopg.Connection) -> None:
        for namespace, name, time, cursor in connection.execute(_CURSORS, [list(self._cursors)]):
            seen = self._cursors[namespace].setdefault(name, [])
            if not seen or seen[-1][1] != cursor:
                seen.append((time, cursor))
