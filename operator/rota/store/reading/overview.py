"""Reads Jobs and JobFlows, each with its schedules and its latest results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import FiniteFloat, TypeAdapter

from rota.model.job import LearnedMemory
from rota.model.job_records import JobOrder, JobRecord, JobState
from rota.model.phases import StopLevel
from rota.model.records import Page
from rota.policy.batching import within_budget
from rota.policy.runs import memory
from rota.policy.runs.allowed import allowed_for_job
from rota.resources.job import JobSpec
from rota.resources.runnable import RunnableSpec
from rota.resources.values import EPOCH, LAST_INSTANT, Line
from rota.store import specs
from rota.store.problems import STILL_APPLIES
from rota.store.reading.history import latest_started, skip_record
from rota.store.reading.page_size import PAGE_BYTES
from rota.store.reading.run_records import RUN_MARK_COLUMNS
from rota.store.reading.scope import OWNER, JobScope, read_two_way_cursor, write_backward_cursor, write_cursor
from rota.store.session import Row, Session

_Place = tuple[float, str, str, str]
_CURSOR: TypeAdapter[_Place] = TypeAdapter(tuple[FiniteFloat, Line, Line, Line])
_PAUSE = "CASE WHEN (pause ->> 'until')::timestamptz > now() THEN pause END"
_PAUSED = f"(suspended OR {_PAUSE} IS NOT NULL)"
_MATCHES_SEARCH = """(strpos(namespace || '/' || name, lower(%(search)s)) > 0 OR EXISTS (
    SELECT FROM specs WHERE digest = jobs.spec AND strpos(lower(display_name), lower(%(search)s)) > 0
))"""
# A later success does not make up for a cycle that has failed. The inner condition is that of a partial index.
_FAILING = f"""(failing OR kind = 'JobFlow' AND EXISTS (
    SELECT FROM runs WHERE job_id = jobs.id AND is_cycle AND phase = 'Failed' AND has_object
        AND attempt > 0 AND stop < {int(StopLevel.GRACEFUL)}
))"""
_COLUMNS = f"""id, namespace, kind, name, spec, inline_flow, uid IS NOT NULL AS exists,
    suspended, {_PAUSE} AS pause,
    problem ->> 'message' AS problem, running, queued, {_FAILING} AS failing, last_success_time, trimmed_until,
    learned_memory,
    CASE WHEN ready > 0 THEN waiting_reason ->> 'reason' END AS waiting_reason,
    CASE WHEN ready > 0 THEN waiting_reason ->> 'message' END AS waiting_message,
    CASE WHEN running = 0 THEN 0 ELSE (
        SELECT count(*) FROM runs WHERE job_id = jobs.id AND holds_slot
            AND phase = 'Starting' AND reason <> 'PodPending'
    ) END AS cannot_start,
    ARRAY(
        SELECT DISTINCT event FROM open_problems WHERE job_id = jobs.id AND event <> 'Invalid' AND {STILL_APPLIES}
    ) AS open_problems,
    extract(epoch FROM average_duration)::float AS average_seconds"""
_STATE_FILTERS: dict[JobState | None, str] = {
    None: "true",
    "failing": _FAILING,
    "running": "running > 0",
    "queued": "queued > 0",
    "paused": f"""({_PAUSED} OR EXISTS (
        SELECT FROM schedules WHERE job_id = jobs.id AND delete_time IS NULL AND {_PAUSED}
    ))""",
    "invalid": """(problem IS NOT NULL OR uid IS NULL
        OR concat_ws('/', kind, namespace, name) IN (SELECT unnest(%(not_ready)s::text[]))
        OR id IN (
            SELECT job_id FROM schedules WHERE delete_time IS NULL AND job_id IS NOT NULL
                AND concat_ws('/', 'JobSchedule', namespace, name) IN (SELECT unnest(%(not_ready)s::text[]))
        ))""",
}
_LAST_FAILURE = """FROM runs WHERE job_id = jobs.id AND finish_time IS NOT NULL AND phase = 'Failed'
    ORDER BY finish_time DESC LIMIT 1"""
# The Job with the lowest number goes first, and those without one go last.
_SORT_KEYS: dict[JobOrder, str] = {
    "name": "0",
    "lastResult": """-extract(epoch FROM (
        SELECT finish_time FROM runs WHERE job_id = jobs.id AND finish_time IS NOT NULL AND NOT skipped_tick
        ORDER BY finish_time DESC LIMIT 1
    ))""",
    "lastFailure": f"CASE WHEN {_FAILING} THEN -extract(epoch FROM (SELECT finish_time {_LAST_FAILURE})) END",
    "duration": "-extract(epoch FROM average_duration)",
    "nextRun": """extract(epoch FROM (
        SELECT min(next_run) FROM schedules WHERE job_id = jobs.id AND delete_time IS NULL
    ))""",
}


@dataclass(frozen=True)
class Recent:
    """How many recent runs and skips to return with each Job, and from which span of time."""

    count: int
    since: datetime | None
    until: datetime | None
    started_late: bool = False
    waiting: bool = False


async def jobs(
    session: Session,
    scope: JobScope,
    recent: Recent,
    *,
    search: str,
    state: JobState | None,
    not_ready: Sequence[str] = (),
    sort: JobOrder = "name",
    reverse: bool = False,
    limit: int,
    after: str | None,
) -> Page[JobRecord]:
    """Return a page of the Jobs that exist, or that are missing but have unfinished runs.

    `not_ready` has KIND/NAMESPACE/NAME for the Jobs, flows and schedules that count as invalid by their statuses.
    """
    from_where = f"""FROM jobs WHERE {scope.condition} AND (uid IS NOT NULL OR running + queued > 0)
        AND inline_flow IS NULL AND {_STATE_FILTERS[state]} AND {_MATCHES_SEARCH}"""
    parameters = {**scope.parameters, "search": search.strip(), "not_ready": list(not_ready)}
    cursor, backward = read_two_way_cursor(after, _CURSOR) if after else ((0.0, "", "", ""), False)
    sort_key = f"coalesce(({_SORT_KEYS[sort]})::float, {'-' if reverse else ''}1e18)"
    direction = "DESC" if backward != reverse else "ASC"
    # A backward cursor includes its own place.
    comparison = ("<" if direction == "DESC" else ">") + ("=" if backward else "")
    beyond_cursor = (
        f"({sort_key}, namespace, name, kind) {comparison} (%(p0)s::float, %(p1)s, %(p2)s, %(p3)s)"
    )
    rows = await session.rows(
        f"""SELECT {_COLUMNS}, {sort_key} AS sort_key {from_where} AND {beyond_cursor if after else "true"}
        ORDER BY sort_key {direction}, namespace {direction}, name {direction}, kind {direction} LIMIT %(limit)s""",
        **parameters,
        **{f"p{index}": part for index, part in enumerate(cursor)},
        limit=limit + 1,
    )
    places = [(row["sort_key"], row["namespace"], row["name"], row["kind"]) for row in rows]
    records = await _job_records(session, rows[:limit], recent)
    records = list(within_budget(records, lambda record: len(record.model_dump_json()), PAGE_BYTES))
    limit = len(records)
    following: _Place | None
    if backward:
        following, preceding = cursor, places[limit] if places[limit:] else None
    else:
        following, preceding = places[limit - 1] if places[limit:] else None, cursor if after else None
    return Page(
        items=records[::-1] if backward else records,
        next=write_cursor(following) if following else None,
        previous=write_backward_cursor(preceding) if preceding else None,
        total=await session.value(f"SELECT count(*) {from_where}", **parameters),
    )


async def job(session: Session, scope: JobScope, recent: Recent) -> JobRecord | None:
    rows = await session.rows(f"SELECT {_COLUMNS} FROM jobs WHERE {scope.condition}", **scope.parameters)
    return next(iter(await _job_records(session, rows, recent)), None)


async def is_known(session: Session, scope: JobScope) -> bool:
    return bool(
        await session.value(f"SELECT true FROM jobs WHERE {scope.condition} LIMIT 1", **scope.parameters)
    )


async def _job_records(session: Session, rows: list[Row], recent: Recent) -> list[JobRecord]:
    parameters = {
        "ids": [row["id"] for row in rows],
        "count": recent.count,
        "since": recent.since or EPOCH,
        "until": recent.until or LAST_INSTANT,
    }
    schedules = _by_job(await session.rows(_SCHEDULES, **parameters))
    runs = _by_job(await session.rows(_RUNS, **parameters))
    started_late = _by_job(await session.rows(_STARTED_LATE, **parameters) if recent.started_late else ())
    waiting = _by_job(await session.rows(_WAITING, **parameters) if recent.waiting else ())
    failures = _by_job(await session.rows(_FAILURES, ids=[row["id"] for row in rows if row["failing"]]))
    skips = _by_job(await session.rows(_SKIPS, **parameters))
    specs_by_digest = await specs.load(session, (row["spec"] for row in rows))
    return [
        JobRecord.model_validate(
            {
                **row,
                "display_name": spec.display_name if (spec := specs_by_digest.get(row["spec"])) else "",
                "memory": _learned_memory(row, spec),
                "next_run_time": min(
                    filter(None, (schedule["next_run_time"] for schedule in schedules[row["id"]])),
                    default=None,
                ),
                "schedules": schedules[row["id"]],
                "recent": runs[row["id"]],
                "started_late": started_late[row["id"]],
                "waiting": waiting[row["id"]],
                "last_failure": next(iter(failures[row["id"]]), None),
                "allowed": allowed_for_job(
                    exists=row["exists"],
                    is_inline=row["inline_flow"] is not None,
                    suspended=row["suspended"],
                    paused=row["pause"] is not None,
                ),
                "skips": list(map(skip_record, skips[row["id"]])),
            }
        )
        for row in rows
    ]


def _learned_memory(row: Row, spec: RunnableSpec | None) -> dict[str, str] | None:
    if not (row["learned_memory"] and isinstance(spec, JobSpec)):
        return None
    return memory.as_quantities(memory.learned(LearnedMemory(**row["learned_memory"]), spec))


def _by_job(rows: Iterable[Row]) -> defaultdict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["job_id"]].append(row)
    return grouped


_SCHEDULES = f"""SELECT schedule.* FROM unnest(%(ids)s::bigint[]) AS id, LATERAL (
    SELECT job_id, name, next_run AS next_run_time, suspended, {_PAUSE} AS pause, problem ->> 'message' AS problem,
        CASE WHEN (prestart ->> 'due_time')::timestamptz = next_due_time THEN jsonb_build_object(
            'state', prestart -> 'state', 'due_time', next_due_time, 'pods', prestart -> 'pods',
            'ready_pods', prestart -> 'ready_pods', 'reason', prestart #> '{{obstacle,reason}}',
            'message', prestart #> '{{obstacle,message}}'
        ) END AS prestart
    FROM schedules WHERE job_id = id AND delete_time IS NULL ORDER BY next_run LIMIT 100
) AS schedule ORDER BY name"""

_FAILURES = f"""SELECT run.* FROM jobs, LATERAL (SELECT {RUN_MARK_COLUMNS} {_LAST_FAILURE}) AS run
    WHERE jobs.id = ANY(%(ids)s::bigint[])"""

_WAITING = f"""SELECT run.* FROM jobs, LATERAL (
    SELECT {RUN_MARK_COLUMNS} FROM runs WHERE job_id = jobs.id AND phase = 'Queued' AND start_time IS NULL
    ORDER BY position LIMIT %(count)s
) AS run WHERE jobs.id = ANY(%(ids)s) AND jobs.queued > 0 ORDER BY create_time"""

_RUNS = f"""SELECT run.* FROM jobs, LATERAL (
    {latest_started(RUN_MARK_COLUMNS, "%(count)s", "scheduled_time BETWEEN %(since)s AND %(until)s")}
) AS run WHERE jobs.id = ANY(%(ids)s) ORDER BY scheduled_time DESC, key DESC"""

# The last condition is that of a partial index, and must match its text.
_STARTED_LATE = f"""SELECT run.* FROM unnest(%(ids)s::bigint[]) AS id, LATERAL (
    SELECT {RUN_MARK_COLUMNS} FROM runs WHERE job_id = id AND start_time BETWEEN %(since)s AND %(until)s
        AND start_time - scheduled_time > interval '1 minute'
    ORDER BY start_time DESC LIMIT %(count)s
) AS run ORDER BY start_time DESC"""

# Selects the series that end within the span, and for each schedule the one that may continue past its end.
_SKIPS = f"""SELECT skip.*, {OWNER} FROM jobs, LATERAL (
    (SELECT * FROM skips WHERE job_id = jobs.id AND last_time BETWEEN %(since)s AND %(until)s
        ORDER BY last_time DESC LIMIT %(count)s)
    UNION ALL
    SELECT latest.* FROM schedules, LATERAL (
        SELECT * FROM skips WHERE schedule_uid = schedules.uid AND first_time <= %(until)s
        ORDER BY first_time DESC LIMIT 1
    ) AS latest
    WHERE schedules.job_id = jobs.id AND delete_time IS NULL AND latest.job_id = jobs.id AND last_time > %(until)s
    ORDER BY last_time DESC LIMIT %(count)s
) AS skip WHERE jobs.id = ANY(%(ids)s) ORDER BY last_time DESC"""
