"""Reads Rota's own records from its database, so that they can be compared with what was observed."""

import psycopg
from psycopg.rows import class_row

from chaos.evidence import History, Run, Skip

_RUNS = """SELECT name, job_name AS job, phase, reason, schedule_name AS schedule, is_cycle,
        extract(epoch FROM scheduled_time)::bigint AS due,
        ARRAY(SELECT pod_uid FROM attempts WHERE run_key = key AND pod_uid IS NOT NULL) AS pod_uids
    FROM runs WHERE NOT skipped_tick"""
_SKIPS = """SELECT schedule_name AS schedule, count, reason,
        extract(epoch FROM first_time)::bigint AS first, extract(epoch FROM last_time)::bigint AS last
    FROM skips"""
_UNFINISHED_WORK = {
    "unfinished run": "SELECT concat_ws(' ', name, phase, reason) FROM runs WHERE finish_time IS NULL",
    "open attempt": "SELECT pod_name FROM attempts WHERE state <> 'Ended'",
    "slot or queue counted": "SELECT name FROM jobs WHERE (running, queued, ready, waiting_ticks) <> (0, 0, 0, 0)",
    "group still queued": "SELECT name FROM queue_groups",
    "schedule still due": "SELECT name FROM triggers WHERE next_due IS NOT NULL",
    "unpublished status": "SELECT subject || ' ' || key FROM unpublished",
}


def read_history(url: str) -> History:
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        return History(
            connection.cursor(row_factory=class_row(Run)).execute(_RUNS).fetchall(),
            connection.cursor(row_factory=class_row(Skip)).execute(_SKIPS).fetchall(),
        )


def read_unfinished_work(url: str) -> list[str]:
    with psycopg.connect(url) as connection:
        return [
            f"{what}: {name}"
            for what, query in _UNFINISHED_WORK.items()
            for (name,) in connection.execute(query)
        ]
