"""Reads what waits for a person, what was skipped, and what has become slower.

No query reads more of history than the time that the report is about, and a sample of the week before it.
"""

from datetime import datetime

from rota.model.on_call_records import ReportRow
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.policy.notify.skipped_ticks import TOLD_AS_SKIPPED
from rota.policy.on_call import report, slowness
from rota.store.problems import STILL_APPLIES
from rota.store.reading.failures import FAILED_OR_REFUSED, WAS_REPAIRED_BY_RERUN
from rota.store.reading.run_records import job_name, run_name
from rota.store.reading.scope import OWNER, JobScope
from rota.store.session import Row, Session

_NOTABLE_SKIPS = [reason.value for reason in (*TOLD_AS_SKIPPED, Reason.MISSED)]
_MOST_SUSPECTS = 200
_SECONDS = "extract(epoch FROM finish_time - start_time - repair_wait)::float"

# Each selects some of one Job's rows, with a column `time`.
_AT_RISK = """SELECT key, name, expected_finish_time, late_at, create_time AS time, count(*) OVER () FROM live_runs
    WHERE job_id = jobs.id
        AND key = ANY(ARRAY(SELECT run_key FROM open_problems WHERE job_id = jobs.id AND event = 'AtRisk'))
        AND finish_time IS NULL AND late_at IS NOT NULL AND coalesce(expected_finish_time > late_at, true)
    ORDER BY late_at LIMIT 1"""
_AWAITING_APPROVAL = """SELECT key, name, task, check_deadline, start_time AS time
    FROM live_runs JOIN revisions ON revisions.cycle_key = key
    WHERE job_id = jobs.id AND holds_slot AND stage = 'AwaitingApproval'"""
_AWAITING_REPAIR = f"""SELECT key, name, message, finish_time AS time, {WAS_REPAIRED_BY_RERUN} AS was_rerun
    FROM live_runs AS runs WHERE job_id = jobs.id AND is_cycle AND phase = 'Failed' AND has_object AND attempt > 0
        AND cycle_key IS NULL AND (stop < {int(StopLevel.GRACEFUL)} OR reason = '{Reason.TIMED_OUT}')"""
_STUCK = """SELECT key, name, reason, message, stuck_since AS time, count(*) OVER () FROM live_runs
    WHERE job_id = jobs.id AND stuck_since IS NOT NULL AND stuck_check_at IS NULL AND finish_time IS NULL
    ORDER BY stuck_since LIMIT 1"""
_LATE = f"SELECT max(since) AS time FROM open_problems WHERE job_id = jobs.id AND event = 'Late' AND {STILL_APPLIES}"
_SKIPPED_TICKS = """SELECT schedule_name, reason, max(message) AS message, sum(count)::bigint AS count,
        min(first_time) AS first_time, max(last_time) AS time
    FROM skips WHERE job_id = jobs.id AND last_time >= %(since)s AND reason = ANY(%(notable)s)
    GROUP BY schedule_name, reason"""
_SKIPPED_REQUESTS = f"""SELECT key, name, reason, message, finish_time AS time, count(*) OVER () FROM runs
    WHERE job_id = jobs.id AND {FAILED_OR_REFUSED} AND finish_time >= %(since)s AND phase = 'Skipped'
    ORDER BY finish_time DESC LIMIT 1"""


async def open_matters(session: Session, scope: JobScope, since: datetime) -> tuple[list[ReportRow], int]:
    """Return the rows about all but failures, and how many more such rows there are."""
    omitted = 0

    async def read(of_job: str, only_jobs: str = "true") -> list[Row]:
        nonlocal omitted
        rows = await session.rows(
            f"""SELECT found.*, {OWNER}, count(*) OVER () AS total FROM jobs, LATERAL ({of_job}) AS found
            WHERE {scope.condition} AND {only_jobs} AND time IS NOT NULL
            ORDER BY time DESC LIMIT {report.ROWS_PER_TOPIC}""",
            **scope.parameters,
            since=since,
            notable=_NOTABLE_SKIPS,
        )
        omitted += rows[0]["total"] - len(rows) if rows else 0
        return rows

    with_problems = "jobs.id IN (SELECT job_id FROM open_problems)"
    found = [
        report.at_risk(run_name(row), row["expected_finish_time"], row["late_at"], row["time"], row["count"])
        for row in await read(_AT_RISK, with_problems)
    ]
    found += [
        report.awaits_approval(run_name(row), row["task"], row["check_deadline"], row["time"])
        for row in await read(_AWAITING_APPROVAL, "kind = 'JobFlow' AND running > 0")
    ]
    found += [
        report.awaits_repair(run_name(row), row["message"], row["time"], was_rerun=row["was_rerun"])
        for row in await read(_AWAITING_REPAIR, "kind = 'JobFlow'")
    ]
    found += [
        report.stuck(run_name(row), row["reason"], row["message"], row["time"], row["count"])
        for row in await read(_STUCK, "running + queued > 0")
    ]
    found += [report.late(job_name(row), row["time"]) for row in await read(_LATE, with_problems)]
    for row in await read(_SKIPPED_TICKS):
        span = (row["first_time"], row["time"])
        found.append(
            report.skipped_ticks(
                job_name(row), row["schedule_name"], row["reason"], row["message"], span, row["count"]
            )
        )
    found += [
        report.skipped_requests(run_name(row), row["reason"], row["message"], row["time"], row["count"])
        for row in await read(_SKIPPED_REQUESTS)
    ]
    return found + await _slower_jobs(session, scope, since), omitted


def _durations(after: str, before: str, count: int) -> str:
    """Return a subquery for the seconds of a Job's last successes in a span. It looks past only a few failures."""
    return f"""SELECT {_SECONDS} AS seconds FROM (
        SELECT * FROM runs WHERE job_id = jobs.id AND finish_time >= {after} AND finish_time < {before}
        ORDER BY finish_time DESC LIMIT {10 * count}
    ) AS latest WHERE successful AND attempt = 1 AND start_time IS NOT NULL LIMIT {count}"""


async def _slower_jobs(session: Session, scope: JobScope, since: datetime) -> list[ReportRow]:
    """Two runs from each end of the week before pick the suspects. Only for those is each of its days sampled."""
    week_ago = "%(since)s - interval '7 days'"
    midweek = "%(since)s - interval '5 days'"
    day_start = "%(since)s - day * interval '1 day'"
    rows = await session.rows(
        f"""SELECT {OWNER}, last_success_time, ARRAY({_durations("%(since)s", "'infinity'", 5)}) AS recent, ARRAY(
                SELECT seconds FROM generate_series(1, 7) AS day,
                LATERAL ({_durations(day_start, f"{day_start} + interval '1 day'", 5)}) AS sample
            ) AS week_before
        FROM (
            SELECT jobs.* FROM jobs, LATERAL (
                SELECT min(seconds) AS shortest FROM (
                    ({_durations(week_ago, "%(since)s", 2)}) UNION ALL ({_durations(week_ago, midweek, 2)})
                ) AS samples
            ) AS earlier, LATERAL (
                SELECT max(seconds) AS longest FROM unnest(recent_seconds[cardinality(recent_seconds) - 2:]) AS seconds
            ) AS latest
            WHERE {scope.condition} AND uid IS NOT NULL AND last_success_time >= %(since)s
                AND {slowness.MIN_INCREASE_SECONDS} <= ANY(recent_seconds) AND longest >= {slowness.FACTOR} * shortest
            ORDER BY longest / greatest(shortest, 1) DESC LIMIT {_MOST_SUSPECTS}
        ) AS jobs""",
        **scope.parameters,
        since=since,
    )
    return [
        report.slower(job_name(row), slowdown, row["last_success_time"])
        for row in rows
        if (slowdown := slowness.slowdown(row["recent"], row["week_before"]))
    ]
