"""Reads failed runs with the facts that give their causes, and that say whether to run them again."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime

from rota.model.failure import Failure
from rota.model.on_call_records import JobName, RerunRecord
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.records import Page
from rota.model.run_references import ID_LENGTH, run_id
from rota.policy.on_call import causes, reruns
from rota.store import specs
from rota.store.reading.newest_first import Listing, page
from rota.store.reading.page_size import RUN_BYTES
from rota.store.reading.run_records import job_name
from rota.store.reading.scope import OWNER, JobScope
from rota.store.runs import RUNS
from rota.store.session import Row, Session

FAILED_OR_REFUSED = "(phase = 'Failed' OR phase = 'Skipped' AND origin = 'Request')"
"""The predicate of a partial index."""
WAS_REPAIRED_BY_RERUN = f"""EXISTS (
    SELECT FROM action_outcomes WHERE action_outcomes.cycle_key = runs.key AND why = '{reruns.REPAIR_REASON}'
        AND refusal IS NULL
)"""

_MOST_GROUPED = 2000
# The cause of a started cycle's failure is that of a task.
_HAS_OWN_CAUSE = "phase = 'Failed' AND NOT (is_cycle AND attempt > 0)"
_FIELDS = [field.name for field in fields(Failure) if field.name not in ("job", "job_takes_runs", "message")]
_SUCCESS_OF_SCHEDULE = """EXISTS (
    SELECT FROM runs AS later WHERE later.job_id = runs.job_id AND later.successful
        AND later.schedule_name = runs.schedule_name AND later.scheduled_time {} runs.scheduled_time
)"""
# A backfill comes after later successes by design, so only a success for its own time makes it needless.
_FACTS = f"""runs.request ->> 'requestedBy' AS requested_by,
    (SELECT node FROM attempts WHERE attempts.name = runs.attempt_name) AS node,
    coalesce(
        (SELECT message FROM attempts WHERE attempts.name = runs.attempt_name AND attempts.reason = runs.reason),
        runs.message
    ) AS own_message,
    CASE WHEN %(with_logs)s AND runs.reason = '{Reason.ERROR}' THEN (
        SELECT last_line FROM logs WHERE logs.attempt_name = runs.attempt_name
            AND coalesce(container = substring(runs.message FROM 'Container ([-a-z0-9]+) '), true) LIMIT 1
    ) END AS last_line,
    runs.is_cycle AND (runs.stop >= {int(StopLevel.GRACEFUL)} AND runs.reason <> '{Reason.TIMED_OUT}'
        OR runs.reason = '{Reason.REJECTED}') AS is_given_up,
    CASE WHEN runs.schedule_name IS NULL OR runs.successful THEN false
        WHEN runs.origin <> 'Schedule' THEN {_SUCCESS_OF_SCHEDULE.format("=")}
        WHEN runs.is_cycle THEN {_SUCCESS_OF_SCHEDULE.format(">=")}
        ELSE EXISTS (
            SELECT FROM last_successes AS latest WHERE latest.job_id = runs.job_id AND latest.task = ''
                AND latest.schedule_name = runs.schedule_name AND latest.scheduled_time >= runs.scheduled_time
        )
    END AS is_superseded,
    coalesce(starts_with(runs.request ->> 'idempotencyKey', '{reruns.KEY_PREFIX}'), false)
        OR runs.is_cycle AND {WAS_REPAIRED_BY_RERUN} AS is_rerun,
    (
        SELECT name FROM runs AS repeat WHERE repeat.job_id = runs.job_id
            AND repeat.request ->> 'idempotencyKey'
                = '{reruns.KEY_PREFIX}' || left(runs.key, {ID_LENGTH}) COLLATE "default"
            AND NOT (repeat.phase IN ('Skipped', 'Failed') AND repeat.start_time IS NULL) LIMIT 1
    ) AS repeated_as"""


async def latest(
    session: Session, scope: JobScope, since: datetime, *, with_logs: bool
) -> tuple[list[Failure], dict[JobName, int]]:
    """Return the failures since then, and how many of each Job's were left unread.

    If there are thousands, the Jobs get equal shares, so that one that fails every second hides no other.
    """
    of_job = f"""FROM runs
        WHERE job_id = jobs.id AND {FAILED_OR_REFUSED} AND finish_time >= %(since)s AND {_HAS_OWN_CAUSE}"""
    counted = await session.rows(
        f"""SELECT id, {OWNER}, failed FROM jobs, LATERAL (SELECT count(*) AS failed {of_job}) AS counted
        WHERE {scope.condition} AND failed > 0 ORDER BY failed, id""",
        **scope.parameters,
        since=since,
    )
    room = _MOST_GROUPED
    for index, job in enumerate(counted):
        job["share"] = min(job["failed"], room, max(1, room // (len(counted) - index)))
        room -= job["share"]
    rows = await session.rows(
        f"""SELECT run.*, {OWNER} FROM unnest(%(ids)s::bigint[], %(shares)s::integer[]) AS wanted (id, share)
        JOIN jobs USING (id), LATERAL (
            SELECT key, name, finish_time, reason, exit_code, attempt_name, cycle_key, {_FACTS}
            FROM (SELECT * {of_job} ORDER BY finish_time DESC LIMIT share) AS runs
        ) AS run""",
        ids=[job["id"] for job in counted],
        shares=[job["share"] for job in counted],
        since=since,
        with_logs=with_logs,
    )
    unread = {job_name(job): job["failed"] - job["share"] for job in counted if job["failed"] > job["share"]}
    return list(map(_failure, rows)), unread


async def listed(
    session: Session,
    scope: JobScope,
    *,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    after: str | None,
    with_logs: bool,
) -> Page[RerunRecord]:
    listing = Listing(
        table="runs",
        time="finish_time",
        tiebreaker="key",
        row_at_place="key = place.tie",
        columns=f"*, {_FACTS}",
        size=RUN_BYTES,
        index_filter=FAILED_OR_REFUSED,
        row_filter="phase = 'Failed'",
        parameters={"with_logs": with_logs},
        since=since,
        until=until,
    )
    rows, cursors = await page(session, listing, scope, limit=limit, after=after)
    return Page(items=await _rerun_records(session, rows), **cursors)


async def of_run(session: Session, run: Row) -> RerunRecord:
    statement = f"SELECT {_FACTS} FROM runs WHERE key = %(key)s"
    (facts,) = await session.rows(statement, key=run["key"], with_logs=False)
    (record,) = await _rerun_records(session, [run | facts])
    # Without the log, the cause would not be that of the report.
    return record.model_copy(update={"cause": None})


async def _rerun_records(session: Session, rows: Sequence[Row]) -> list[RerunRecord]:
    ids = list({row["job_id"] for row in rows})
    jobs = await session.rows("SELECT id, spec FROM jobs WHERE id = ANY(%(ids)s)", ids=ids)
    parsed = await specs.load(session, (job["spec"] for job in jobs))
    current_specs = {job["id"]: parsed.get(job["spec"]) for job in jobs}
    records = []
    for row, run in zip(rows, RUNS.from_rows(list(rows)), strict=True):
        failure = _failure(row)
        task = run.request.task.variables.model_dump() if run.request.task else {}
        records.append(
            RerunRecord(
                **row,
                id=run_id(run.key),
                job=failure.job,
                cause=causes.cause_of(failure).id if run.phase is Phase.FAILED else None,
                flow_run=task.get("ROTA_FLOW_RUN"),
                flow_run_id=run.cycle_key and run_id(run.cycle_key),
                task=task.get("ROTA_TASK_NAME"),
                left_out=reruns.why_left_out(failure),
                spec=None if run.cycle_key else reruns.spec_of_repeat(run, current_specs.get(run.job_id)),
            )
        )
    return records


def _failure(row: Row) -> Failure:
    return Failure(
        **{name: row[name] for name in _FIELDS},
        job=job_name(row),
        job_takes_runs=row["owner_takes_runs"],
        message=row["own_message"],
    )
