"""Reads runs and skips, newest first, and computes statistics over a Job's latest runs."""

from collections.abc import Collection
from datetime import datetime

from rota.model.job_records import SkipRecord, Statistics
from rota.model.phases import Phase
from rota.model.records import HistoryOrder, Page, RunRecord
from rota.store.reading.newest_first import Listing, page
from rota.store.reading.page_size import RUN_BYTES
from rota.store.reading.run_records import run_fields, with_reused_names
from rota.store.reading.scope import JobScope
from rota.store.session import Row, Session

STATISTICS_OVER = 1000

# The predicate of each partial index, with the phases that it covers. The text must match the index exactly.
_INDEXED = {
    "phase = 'Queued'": {Phase.QUEUED},
    "holds_slot": {Phase.STARTING, Phase.RUNNING, Phase.STOPPING},
    "phase IN ('Warning', 'Failed', 'Stopped', 'Skipped') AND NOT skipped_tick": {
        Phase.WARNING,
        Phase.FAILED,
        Phase.STOPPED,
        Phase.SKIPPED,
    },
}
# A run that still waits counts as the last to start. A key has 32 characters.
_START_AND_KEY = """(
    coalesce(to_char(coalesce(start_time, finish_time) AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSUS'), 'waits') || key
) COLLATE "C\""""


async def runs(
    session: Session,
    scope: JobScope,
    *,
    phases: Collection[Phase],
    group: str | None,
    schedule: str | None,
    by: HistoryOrder,
    then_by_start: bool = False,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    after: str | None,
) -> Page[RunRecord]:
    indexed = (predicate for predicate, covered in _INDEXED.items() if phases and set(phases) <= covered)
    listing = Listing(
        table="runs",
        time="finish_time" if by == "finishTime" else "scheduled_time",
        tiebreaker=_START_AND_KEY if then_by_start else "key",
        row_at_place="key = right(place.tie, 32)",
        size=RUN_BYTES,
        index_filter="finish_time IS NOT NULL" if by == "finishTime" else next(indexed, "true"),
        row_filter="""NOT skipped_tick AND phase = ANY(%(phases)s) AND coalesce(group_name = %(group)s, true)
            AND (%(schedule)s::text IS NULL OR schedule_name = %(schedule)s)""",
        parameters={
            "phases": [phase.value for phase in phases or Phase],
            "group": group,
            "schedule": schedule,
        },
        since=since,
        until=until,
    )
    rows, cursors = await page(session, listing, scope, limit=limit, after=after)
    rows = await with_reused_names(session, scope, rows)
    return Page(items=[RunRecord(**run_fields(row)) for row in rows], **cursors)


async def skips(
    session: Session,
    scope: JobScope,
    *,
    schedule: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    after: str | None,
) -> Page[SkipRecord]:
    """Return a page of the series of skips that overlap the time between `since` and `until`."""
    listing = Listing(
        table="skips",
        time="last_time",
        tiebreaker="schedule_uid",
        row_at_place="last_time = place.at AND schedule_uid = place.tie",
        size="octet_length(message)",
        row_filter="coalesce(first_time <= %(until)s, true) AND coalesce(schedule_name = %(schedule)s, true)",
        parameters={"until": until, "schedule": schedule},
        since=since,
    )
    rows, cursors = await page(session, listing, scope, limit=limit, after=after)
    return Page(items=list(map(skip_record, rows)), **cursors)


def latest_started(columns: str, limit: str, where: str = "true") -> str:
    """Return a subquery for a Job's latest started runs, to be joined laterally to `jobs`.

    It looks past waiting runs and skipped ticks, but only past a limited number, so that its cost is bounded.
    """
    return f"""SELECT {columns} FROM (
        SELECT * FROM runs WHERE job_id = jobs.id AND {where} ORDER BY scheduled_time DESC, key DESC
        LIMIT {limit} + least(jobs.queued, 20000) + 2000
    ) AS newest WHERE NOT skipped_tick AND (phase <> 'Queued' OR start_time IS NOT NULL) LIMIT {limit}"""


async def statistics(session: Session, scope: JobScope) -> Statistics:
    columns = """phase, successful, attempt, scheduled_time, finish_time,
        extract(epoch FROM finish_time - start_time - repair_wait)::float AS seconds,
        extract(epoch FROM start_time - least(start_time, earliest_start))::float AS wait"""
    (row,) = await session.rows(
        f"""WITH latest AS (
            SELECT run.* FROM jobs, LATERAL ({latest_started(columns, "%(most)s")}) AS run
            WHERE {scope.condition} AND finish_time IS NOT NULL
        )
        SELECT count(*) AS runs, min(scheduled_time) AS since, count(*) FILTER (WHERE attempt > 1) AS retried,
            (SELECT coalesce(jsonb_object_agg(phase, count), '{{}}')
                FROM (SELECT phase, count(*) FROM latest GROUP BY phase) AS counted) AS phases,
            percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FILTER (WHERE successful) AS median_seconds,
            percentile_disc(0.95) WITHIN GROUP (ORDER BY seconds) FILTER (WHERE successful) AS p95_seconds,
            max(seconds) FILTER (WHERE successful) AS longest_seconds,
            percentile_cont(0.5) WITHIN GROUP (ORDER BY wait) AS median_wait_seconds
        FROM latest""",
        **scope.parameters,
        most=STATISTICS_OVER,
    )
    return Statistics(**row)


def skip_record(row: Row) -> SkipRecord:
    owner = {"namespace": row["owner_namespace"], "kind": row["owner_kind"], "job": row["owner_name"]}
    return SkipRecord(**row, **owner, schedule=row["schedule_name"])
