"""Reads and writes runs. Each write also marks the run's status as needing to be published."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import TypeAdapter

from rota.model.copying import replace
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.phases import StopLevel
from rota.model.run import CycleRun, Run
from rota.model.schedule import StoredSchedule
from rota.model.work_item import Subject
from rota.policy.dispatch.counts import RunChange
from rota.policy.dispatch.limits import Usage
from rota.policy.notify.stuck_runs import with_stuck_clock
from rota.policy.workers.submissions import Backlog
from rota.store import cycles, queue_groups, unpublished
from rota.store.cached_table import CachedTable
from rota.store.due_rows import DueRows
from rota.store.session import Row
from rota.store.table import NAMED, named
from rota.store.transaction import Tx

_RUN_ADAPTER = TypeAdapter(Run)
_CYCLE_ADAPTER = TypeAdapter(CycleRun)


class _RunsAndCycles(CachedTable[Run]):
    def from_rows(self, rows: list[Row]) -> list[Run]:
        return [(_CYCLE_ADAPTER if row["is_cycle"] else _RUN_ADAPTER).validate_python(row) for row in rows]


RUNS = _RunsAndCycles(
    "runs",
    Run,
    key="key",
    wakes={
        "wake_at": LoopName.DISPATCH,
        "start_by": LoopName.QUEUE,
        "end_by": LoopName.QUEUE,
        "late_at": LoopName.QUEUE,
        "stuck_check_at": LoopName.QUEUE,
        "delete_at": LoopName.CLEANUP,
    },
    extra_bytes=lambda run: run.request.parameter_size + len(str(run.outputs)),
    table_of=lambda run: "live_runs" if run.is_live else "past_runs",
)

# The column `next_deadline` is the earliest of `start_by`, `end_by` and `late_at` that still applies.
PAST_DEADLINE = DueRows(table="live_runs", subject=Subject.RUN, key="key", time="next_deadline")

# The fields that `save` writes. The others are fixed when the run is added.
_CHANGING = (
    "uid",
    "has_object",
    "phase",
    "reason",
    "message",
    "position",
    "priority",
    "own_priority",
    "inherited_priority",
    "waiting_pods",
    "earliest_start",
    "wake_at",
    "start_by",
    "end_by",
    "late_at",
    "expected_finish_time",
    "at_risk",
    "stuck_since",
    "stuck_check_at",
    "stop",
    "stop_cause",
    "stop_requests",
    "shards",
    "attempt",
    "attempt_name",
    "worker_pod",
    "exit_code",
    "progress",
    "outputs",
    "defaults",
    "last_success_time",
    "start_time",
    "finish_time",
    "repair_wait",
    "kept",
    "delete_at",
)


async def add(tx: Tx, runs: Sequence[Run]) -> list[Run]:
    """Add the runs at the back of their groups, in this order. Returns those that were not already stored."""
    if not runs:
        return []
    stored = await RUNS.get(tx, (run.key for run in runs))
    new = {run.key: with_stuck_clock(run, tx.now) for run in runs if run.key not in stored}
    added = await with_new_positions(tx, list(new.values()))
    await RUNS.insert(tx, added)
    await cycles.add(tx, added)
    await _after_write(tx, [(None, run) for run in added])
    return added


async def with_new_positions(tx: Tx, runs: Sequence[Run]) -> list[Run]:
    """Give the runs new positions at the back of the queue, without saving them."""
    positions = await tx.reserve_positions(len(runs)) if runs else ()
    return [replace(run, position=position) for run, position in zip(runs, positions, strict=True)]


async def save(tx: Tx, runs: Sequence[Run]) -> None:
    if runs:
        timed = [with_stuck_clock(run, tx.now) for run in runs]
        await _after_write(tx, await RUNS.update_and_compare(tx, timed, _CHANGING))


def mark_unpublished(tx: Tx, runs: Sequence[Run]) -> None:
    for run in runs:
        if run.database_only:
            continue
        subject = [(run.key, run.namespace)]
        unpublished.mark(tx, Subject.RUN, subject, _publishing_delay(run), of_task=bool(run.cycle_key))


def _publishing_delay(run: Run) -> timedelta:
    """Results are published first. Other states wait a moment, as most are soon over and then need no write."""
    if run.may_need_no_object:
        # The cycle's status shows these. If one succeeds in this time, it needs no JobRun at all.
        if not run.phase.finished:
            return unpublished.QUICK_ITEM
        if run.phase.successful:
            return unpublished.SOON
    if run.phase.finished:
        return unpublished.NOW if run.cycle_key else unpublished.FIRST
    return unpublished.SOON


async def _after_write(tx: Tx, changes: Sequence[RunChange]) -> None:
    runs = [run for _, run in changes]
    await queue_groups.follow(tx, changes)
    mark_unpublished(tx, runs)
    await cycles.note_run_changes(tx, runs)


async def by_idempotency_key(tx: Tx, wanted: Collection[tuple[int, str]]) -> dict[tuple[int, str], Run]:
    """Return the run for each pair of a Job's id and a key. One that was turned away counts if there is no other."""
    if not wanted:
        return {}
    found = await RUNS.select(
        tx,
        """SELECT run.* FROM unnest(%(ids)s::bigint[], %(keys)s::text[]) AS wanted (id, given), LATERAL (
            SELECT * FROM runs WHERE job_id = wanted.id AND request ->> 'idempotencyKey' = given
            ORDER BY phase IN ('Skipped', 'Failed') AND start_time IS NULL, position DESC LIMIT 1
        ) AS run""",
        ids=[job_id for job_id, _ in wanted],
        keys=[key for _, key in wanted],
    )
    return {(run.job_id, run.request.idempotency_key or ""): run for run in found}


async def by_object_name(tx: Tx, names: Collection[Name], *, of_flows: bool = False) -> list[Run]:
    """Return the runs whose objects have these names and existed when last seen."""
    statement = f"""SELECT run.* FROM {NAMED}, LATERAL (
        SELECT key, has_object, is_cycle FROM live_runs
        WHERE namespace = wanted.namespace AND name = wanted.name OFFSET 0
    ) AS run WHERE run.has_object AND run.is_cycle = %(of_flows)s"""
    return await RUNS.get_in_order(tx, await tx.column(statement, of_flows=of_flows, **named(names)))


async def cycle_in_history(tx: Tx, flow_id: int, name: Name, run_id: str) -> Run | None:
    statement = """SELECT key FROM runs
        WHERE namespace = %(namespace)s AND name = %(name)s AND job_id = %(flow_id)s AND starts_with(key, %(id)s)"""
    keys = await tx.column(statement, flow_id=flow_id, id=run_id, **name._asdict())
    return next(iter(await RUNS.get_in_order(tx, keys)), None)


async def latest_due_times(tx: Tx, names: Collection[Name]) -> dict[str, datetime]:
    """Return the latest due time among the ticks that have these names, by schedule UID."""
    statement = f"""SELECT schedule_uid, max(scheduled_time) AS due_time FROM {NAMED}, LATERAL (
        SELECT schedule_uid, scheduled_time FROM runs
        WHERE namespace = wanted.namespace AND name = wanted.name OFFSET 0
    ) AS run WHERE schedule_uid IS NOT NULL AND scheduled_time <= %(now)s GROUP BY schedule_uid"""
    rows = await tx.rows(statement, now=tx.now, **named(names))
    return {row["schedule_uid"]: row["due_time"] for row in rows}


async def forget_own_objects(tx: Tx, uids: Collection[str]) -> None:
    """Detach Rota's own runs from objects that have vanished, so that new objects are created for them."""
    statement = "SELECT * FROM live_runs WHERE has_object AND origin <> 'Request' AND uid = ANY(%(uids)s)"
    found = await RUNS.select(tx, statement, uids=list(uids))
    detached = [replace(run, uid=None, has_object=False, delete_at=None) for run in found]
    await RUNS.update(tx, detached, "uid", "has_object", "delete_at")
    unpublished.mark(tx, Subject.RUN, ((run.key, run.namespace) for run in detached))


async def due_times_past_cursors(
    tx: Tx, stored_schedules: Sequence[StoredSchedule]
) -> dict[str, list[datetime]]:
    """Return, by schedule UID, the due times after the cursor that already have runs.

    Only runs that were recovered from the cluster can be ahead of their schedule's cursor.
    """
    rows = await tx.rows(
        """SELECT given.uid, array_agg(scheduled_time) AS due_times
        FROM unnest(%(uids)s::text[], %(ids)s::bigint[], %(cursors)s::timestamptz[]) AS given (uid, job_id, cursor)
        JOIN runs ON runs.job_id = given.job_id AND scheduled_time > given.cursor AND schedule_uid = given.uid
        GROUP BY given.uid""",
        uids=[stored.uid for stored in stored_schedules],
        ids=[stored.job_id for stored in stored_schedules],
        cursors=[stored.cursor for stored in stored_schedules],
    )
    return {row["uid"]: row["due_times"] for row in rows}


async def without_objects(tx: Tx, schedule_uids: Collection[str], limit: int) -> list[Run]:
    """Return each schedule's oldest unfinished runs whose objects have not been seen in the cluster yet."""
    statement = """SELECT run.* FROM unnest(%(uids)s::text[]) AS given, LATERAL (
        SELECT * FROM live_runs WHERE schedule_uid = given AND uid IS NULL AND finish_time IS NULL
            AND NOT database_only
        ORDER BY scheduled_time LIMIT %(limit)s
    ) AS run"""
    return await RUNS.select(tx, statement, uids=list(schedule_uids), limit=limit)


async def submitted_backlog(tx: Tx, namespace: str) -> Backlog:
    (row,) = await tx.rows(
        """SELECT count(*) AS runs, coalesce(sum(
            (SELECT sum(length(value)) FROM jsonb_each_text(request -> 'parameters'))
        ), 0)::bigint AS parameter_bytes
        FROM live_runs
        WHERE namespace = %(namespace)s AND database_only AND origin = 'Request' AND finish_time IS NULL""",
        namespace=namespace,
    )
    return Backlog(**row)


async def keys_in_progress(tx: Tx, job_ids: Collection[int]) -> list[str]:
    """Return the keys of the runs of these Jobs that hold a slot."""
    return await tx.column(
        "SELECT key FROM live_runs WHERE job_id = ANY(%(ids)s) AND holds_slot", ids=list(job_ids)
    )


async def soonest_to_finish(tx: Tx, job_id: int, limit: int) -> list[Run]:
    """Return the Job's runs that hold a slot. Those that are newly at risk come first, and then the earliest."""
    statement = """SELECT key FROM live_runs WHERE job_id = %(id)s AND holds_slot
        ORDER BY (expected_finish_time > late_at AND NOT at_risk) IS NOT TRUE, expected_finish_time NULLS FIRST
        LIMIT %(limit)s"""
    return await RUNS.get_in_order(tx, await tx.column(statement, id=job_id, limit=limit))


async def tasks_with_other_priority(tx: Tx, cycle_key: str, priority: int | None) -> list[Run]:
    """Return the cycle's unfinished task runs that have not inherited this priority."""
    statement = """SELECT * FROM live_runs WHERE cycle_key = %(key)s AND finish_time IS NULL
        AND inherited_priority IS DISTINCT FROM %(priority)s::integer"""
    return await RUNS.select(tx, statement, key=cycle_key, priority=priority)


async def recovered_tasks(tx: Tx, cycle_keys: Collection[str]) -> list[Run]:
    """Return the cycles' unfinished runs that were read from the cluster. Only those have no list of checkpoints."""
    statement = """SELECT * FROM live_runs WHERE cycle_key = ANY(%(keys)s) AND finish_time IS NULL
        AND request -> 'checkpoints' IS NULL"""
    return await RUNS.select(tx, statement, keys=list(cycle_keys)) if cycle_keys else []


async def oldest_to_stop(
    tx: Tx,
    job_ids: Collection[int],
    limit: int,
    *,
    through_position: int | None = None,
    ticks_of: str | None = None,
) -> list[Run]:
    """Return the oldest runs of these Jobs that hold a slot and have not been told to stop.

    With the name of a schedule in `ticks_of`, only that schedule's ticks are returned.
    """
    return await RUNS.select(
        tx,
        """SELECT * FROM live_runs
        WHERE job_id = ANY(%(ids)s) AND holds_slot AND stop_cause IS NULL AND stop < %(stop)s
            AND coalesce(position <= %(through_position)s, true)
            AND (%(schedule)s::text IS NULL OR origin = 'Schedule' AND schedule_name = %(schedule)s)
        ORDER BY start_time, position LIMIT %(limit)s""",
        ids=list(job_ids),
        stop=int(StopLevel.GRACEFUL),
        through_position=through_position,
        schedule=ticks_of,
        limit=limit,
    )


async def installation_usage(tx: Tx, max_running: int | None) -> Usage:
    """Count the runs that ROTA_MAX_RUNNING applies to. Without that limit, nothing is read."""
    statement = "SELECT count(*) FROM live_runs WHERE holds_slot AND attempt > 0 AND NOT is_cycle"
    return Usage(max_running, 0 if max_running is None else await tx.value(statement))


class DueTime(NamedTuple):
    job_id: int
    schedule: str | None
    time: datetime


async def finished_due_times(tx: Tx, wanted: Sequence[DueTime]) -> set[DueTime]:
    """Return the due times for which a run has finished and was not skipped. Another schedule's run does not count."""
    if not wanted:
        return set()
    rows = await tx.rows(
        """SELECT * FROM unnest(%(ids)s::bigint[], %(schedules)s::text[], %(times)s::timestamptz[])
            AS wanted (job_id, schedule, time)
        WHERE EXISTS (
            SELECT FROM runs WHERE job_id = wanted.job_id AND scheduled_time = time
                AND coalesce(schedule_name = schedule, true) AND finish_time IS NOT NULL AND phase <> 'Skipped'
        )""",
        ids=[due.job_id for due in wanted],
        schedules=[due.schedule for due in wanted],
        times=[due.time for due in wanted],
    )
    return {DueTime(**row) for row in rows}
