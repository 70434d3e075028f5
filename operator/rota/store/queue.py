"""Reads queued runs, and stores the turns of each Job's groups.

If a transaction has itself queued all of a Job's ready runs, it knows the whole queue and reads nothing. So a run
that finds a free slot is stored only once it has started.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from rota.model.job import Job
from rota.model.queue_group import QueueGroup, group_key
from rota.model.reasons import POOL_REASONS, WORKER_REASONS, Reason
from rota.model.run import Run
from rota.model.work_item import Subject
from rota.policy.dispatch.groups import with_turn_undone
from rota.store import runs
from rota.store.due_rows import DueRows
from rota.store.jobs import JOBS
from rota.store.queue_groups import GROUPS
from rota.store.runs import RUNS
from rota.store.session import Session
from rota.store.transaction import Tx

Group = tuple[int, str, int]
"""A Job's id, a group's name and a priority."""

_NEW_TICK = "(origin = 'Schedule' AND attempt = 0)"
_RETRYING_TICK = "(phase = 'Queued' AND origin = 'Schedule' AND attempt > 0 AND NOT is_cycle)"
_IN_ORDER = "ORDER BY priority DESC, turn"


class WantedGroups(NamedTuple):
    limit: int
    except_names: Collection[str] = ()
    without_ticks: bool = False
    """Whether to ignore the ticks that have not started yet."""


async def whole_queues(tx: Tx, job_ids: Collection[int]) -> dict[int, list[Run]]:
    """Return the ready runs, oldest first, of those Jobs for which this transaction has written every one."""
    written: dict[int, list[Run]] = {}
    for run in sorted(RUNS.changed(tx), key=lambda run: run.position):
        if run.is_ready and run.job_id in job_ids:
            written.setdefault(run.job_id, []).append(run)
    owners = await JOBS.get(tx, written)
    return {job_id: ready for job_id, ready in written.items() if len(ready) == owners[job_id].ready}


async def next_groups(tx: Tx, wanted: Mapping[int, WantedGroups]) -> dict[int, list[QueueGroup]]:
    """Return each Job's next groups, in the order of their turns."""
    unfiltered = {job_id for job_id, one in wanted.items() if not (one.except_names or one.without_ticks)}
    found = {}
    for job_id, ready in (await whole_queues(tx, unfiltered)).items():
        groups = await GROUPS.get(tx, (group_key(job_id, run.group_name, run.priority) for run in ready))
        found[job_id] = sorted(groups.values(), key=lambda group: group.order)[: wanted[job_id].limit]
    return found | await front_groups(
        tx, {job_id: one for job_id, one in wanted.items() if job_id not in found}
    )


async def front_groups(session: Session, wanted: Mapping[int, WantedGroups]) -> dict[int, list[QueueGroup]]:
    """Read each Job's next groups from the table."""
    plain = {
        job_id: one.limit for job_id, one in wanted.items() if not (one.except_names or one.without_ticks)
    }
    rows = (
        await session.rows(
            f"""SELECT front.* FROM unnest(%(ids)s::bigint[], %(counts)s::integer[]) AS wanted (id, count),
        LATERAL (SELECT * FROM queue_groups WHERE job_id = wanted.id {_IN_ORDER} LIMIT wanted.count) AS front
        {_IN_ORDER}""",
            ids=list(plain),
            counts=list(plain.values()),
        )
        if plain
        else []
    )
    for job_id in wanted.keys() - plain.keys():
        size = (
            f"""(
            SELECT count(*) FROM live_runs WHERE job_id = %(job_id)s AND group_name = queue_groups.name
                AND priority = queue_groups.priority AND is_ready AND NOT {_NEW_TICK}
        )"""
            if wanted[job_id].without_ticks
            else "size"
        )
        rows += await session.rows(
            f"""SELECT job_id, name, priority, turn, served, {size} AS size FROM queue_groups
            WHERE job_id = %(job_id)s AND name NOT IN (SELECT unnest(%(names)s::text[])) AND {size} > 0
            {_IN_ORDER} LIMIT %(count)s""",
            job_id=job_id,
            names=list(wanted[job_id].except_names),
            count=wanted[job_id].limit,
        )
    groups_by_job: dict[int, list[QueueGroup]] = {job_id: [] for job_id in wanted}
    for group in GROUPS.from_rows(rows):
        groups_by_job[group.job_id].append(group)
    return groups_by_job


async def running_by_group(session: Session, job_ids: Collection[int]) -> dict[int, dict[str, int]]:
    """Count the runs in progress, by Job id and then by group."""
    found: dict[int, dict[str, int]] = {}
    statement = """SELECT job_id, group_name, count(*) FROM live_runs WHERE job_id = ANY(%(ids)s) AND holds_slot
        GROUP BY job_id, group_name"""
    for row in await session.rows(statement, ids=list(job_ids)) if job_ids else ():
        found.setdefault(row["job_id"], {})[row["group_name"]] = row["count"]
    return found


async def oldest_ready_runs(
    tx: Tx, counts: Mapping[Group, int], *, without_ticks: Collection[int] = ()
) -> list[Run]:
    """Return the oldest ready runs of each group, at most `counts[group]` of them, oldest first.

    For the Jobs in `without_ticks`, ticks that have not started yet are left out.
    """
    known = await whole_queues(tx, {job_id for job_id, _, _ in counts}.difference(without_ticks))
    left = Counter(counts)
    found = []
    for run in chain.from_iterable(known.values()):
        if left[run.job_id, run.group_name, run.priority]:
            left[run.job_id, run.group_name, run.priority] -= 1
            found.append(run)
    others = {group: count for group, count in counts.items() if group[0] not in known}
    found += await _read_oldest_ready_runs(tx, others, without_ticks) if others else ()
    return sorted(found, key=lambda run: run.position)


async def _read_oldest_ready_runs(
    tx: Tx, counts: Mapping[Group, int], without_ticks: Collection[int]
) -> list[Run]:
    keys = await tx.column(
        f"""SELECT head.key
        FROM unnest(%(ids)s::bigint[], %(names)s::text[], %(priorities)s::integer[], %(counts)s::integer[])
            AS wanted (id, name, priority, count),
        LATERAL (
            SELECT key FROM live_runs
            WHERE job_id = wanted.id AND group_name = wanted.name AND priority = wanted.priority AND is_ready
                AND NOT (wanted.id = ANY(%(without_ticks)s::bigint[]) AND {_NEW_TICK})
            ORDER BY position LIMIT wanted.count
        ) AS head""",
        ids=[job_id for job_id, _, _ in counts],
        names=[name for _, name, _ in counts],
        priorities=[priority for _, _, priority in counts],
        without_ticks=list(without_ticks),
        counts=list(counts.values()),
    )
    return await RUNS.get_in_order(tx, keys)


async def with_waiting_pods(tx: Tx, job_ids: Collection[int]) -> dict[int, list[Run]]:
    """Return, by Job id, the runs in progress that have shards that wait for pool slots, oldest first."""
    found: dict[int, list[Run]] = {}
    statement = """SELECT * FROM live_runs WHERE job_id = ANY(%(ids)s) AND waiting_pods > 0 AND holds_slot
        AND stop_cause IS NULL ORDER BY position"""
    for run in await RUNS.select(tx, statement, ids=list(job_ids)) if job_ids else ():
        found.setdefault(run.job_id, []).append(run)
    return found


async def show_pool_waits(tx: Tx, jobs: Collection[Job]) -> None:
    """Give the runs whose shards wait for a pool their Job's reason for that, unless a pod has a reason of its own."""
    waits = {job.id: job.pool_wait for job in jobs if job.pool_wait}
    outdated = [
        replace(run, reason=waits[job_id].reason, message=waits[job_id].message)
        for job_id, in_progress in (await with_waiting_pods(tx, waits)).items()
        for run in in_progress
        if run.reason in (None, Reason.POD_PENDING, *POOL_REASONS, *WORKER_REASONS)
        and run.message != waits[job_id].message
    ]
    await runs.save(tx, outdated)


async def save_turns(tx: Tx, groups: Sequence[QueueGroup]) -> None:
    await GROUPS.update(tx, groups, "turn", "served")


async def undo_turns(tx: Tx, returned: Mapping[Group, int], weights: Mapping[Group, int]) -> None:
    """Move these groups to the front in the order given, and give back the starts of their `returned` runs."""
    turns = [-turn for turn in reversed(await tx.reserve_positions(len(returned)))]
    stored = await GROUPS.get(tx, (group_key(*group) for group in returned))
    moved = [
        with_turn_undone(stored[group_key(*group)], turn, count, weights[group])
        for (group, count), turn in zip(returned.items(), turns, strict=True)
        if group_key(*group) in stored
    ]
    await save_turns(tx, moved)


def due_to_wake(backlogged_namespaces: Collection[str]) -> DueRows:
    """Describe the runs whose `wake_at` has come, less those that would start more shards in these namespaces."""
    return DueRows(
        table="live_runs",
        subject=Subject.RUN,
        key="key",
        time="wake_at",
        condition="NOT (holds_slot AND stop_cause IS NULL AND namespace = ANY(%(backlogged)s::text[]))",
        parameters={"backlogged": list(backlogged_namespaces)},
    )


async def waiting(tx: Tx, job_id: int, *, after: int, limit: int) -> list[Run]:
    """Return the Job's queued runs after this position, in order. Delayed runs are included."""
    return await RUNS.select(
        tx,
        """SELECT * FROM live_runs WHERE job_id = %(job_id)s AND phase = 'Queued' AND position > %(after)s
        ORDER BY position LIMIT %(limit)s""",
        job_id=job_id,
        after=after,
        limit=limit,
    )


async def unfinished_ticks(tx: Tx, job_ids: Collection[int]) -> dict[int, Counter[str]]:
    """Count the ticks that are in progress, ready or waiting to retry, by Job id and then by schedule name."""
    counts: dict[int, Counter[str]] = {}
    ticks = "SELECT job_id, schedule_name FROM live_runs WHERE job_id = ANY(%(ids)s)"
    statement = f"""SELECT job_id, schedule_name, count(*) FROM (
        {ticks} AND holds_slot AND origin = 'Schedule'
        UNION ALL {ticks} AND phase = 'Queued' AND origin = 'Schedule'
            AND (is_ready AND attempt = 0 OR {_RETRYING_TICK})
    ) AS ticks GROUP BY job_id, schedule_name"""
    for row in await tx.rows(statement, ids=list(job_ids)) if job_ids else ():
        counts.setdefault(row["job_id"], Counter())[row["schedule_name"]] = row["count"]
    return counts


async def oldest_ticks(tx: Tx, job_id: int, schedule: str, limit: int) -> list[Run]:
    """Return the schedule's oldest waiting ticks that a later tick may supersede."""
    statement = f"""SELECT * FROM live_runs
        WHERE job_id = %(job_id)s AND schedule_name = %(schedule)s AND phase = 'Queued' AND is_ready
            AND {_NEW_TICK} AND NOT ignores_concurrency_policy
        ORDER BY position LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, job_id=job_id, schedule=schedule, limit=limit)


async def earlier_paused_ticks(tx: Tx, latest: Sequence[Run]) -> list[Run]:
    """Return the ticks that wait for the end of a pause, and that these ticks of the same schedules follow."""
    statement = f"""SELECT tick.* FROM unnest(%(ids)s::bigint[], %(uids)s::text[], %(positions)s::bigint[])
        AS given (id, uid, position), LATERAL (
            SELECT * FROM live_runs
            WHERE job_id = given.id AND phase = 'Queued' AND {_NEW_TICK} AND live_runs.position < given.position
                AND schedule_uid = given.uid AND request -> 'awaitsEndOfPause' = 'true'
        ) AS tick"""
    return await RUNS.select(
        tx,
        statement,
        ids=[run.job_id for run in latest],
        uids=[run.schedule_uid for run in latest],
        positions=[run.position for run in latest],
    )


async def retrying_ticks(tx: Tx, job_id: int, schedule: str, limit: int) -> list[Run]:
    statement = f"""SELECT * FROM live_runs
        WHERE job_id = %(job_id)s AND schedule_name = %(schedule)s AND {_RETRYING_TICK}
        ORDER BY position LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, job_id=job_id, schedule=schedule, limit=limit)


async def deferred(tx: Tx, schedule_uids: Collection[str], limit: int) -> list[Run]:
    """Return the ticks of these schedules that a calendar has deferred, with the first to start first."""
    statement = """SELECT run.* FROM unnest(%(uids)s::text[]) AS given, LATERAL (
        SELECT * FROM live_runs WHERE schedule_uid = given AND reason = 'Deferred' ORDER BY wake_at LIMIT %(limit)s
    ) AS run ORDER BY wake_at LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, uids=list(schedule_uids), limit=limit)


async def jobs_with_deferred(tx: Tx, schedule_uids: Collection[str]) -> list[int]:
    statement = (
        "SELECT DISTINCT job_id FROM live_runs WHERE schedule_uid = ANY(%(uids)s) AND reason = 'Deferred'"
    )
    return await tx.column(statement, uids=list(schedule_uids))


async def first_deferred(tx: Tx, schedule_uids: Collection[str]) -> dict[str, datetime | None]:
    """Return, by schedule UID, the start time of the earliest tick that a calendar has deferred."""
    if not schedule_uids:
        return {}
    rows = await tx.rows(
        """SELECT wanted.uid,
            (SELECT min(wake_at) FROM live_runs WHERE schedule_uid = wanted.uid AND reason = 'Deferred') AS start
        FROM unnest(%(uids)s::text[]) AS wanted (uid)""",
        uids=list(schedule_uids),
    )
    return {row["uid"]: row["start"] for row in rows}


async def held_after_failure(tx: Tx, flow_id: int, limit: int) -> list[Run]:
    statement = """SELECT * FROM live_runs WHERE job_id = %(id)s AND phase = 'Queued' AND reason = 'HeldAfterFailure'
        ORDER BY position LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, id=flow_id, limit=limit)


async def jobs_with_delayed_tasks(
    tx: Tx, cycle_keys: Collection[str], reasons: Collection[Reason]
) -> list[int]:
    """Return the Jobs that have task runs of these cycles that are delayed for one of these reasons."""
    return await tx.column(
        """SELECT DISTINCT job_id FROM live_runs WHERE cycle_key = ANY(%(keys)s) AND finish_time IS NULL
            AND wake_at IS NOT NULL AND reason = ANY(%(reasons)s)""",
        keys=list(cycle_keys),
        reasons=[reason.value for reason in reasons],
    )
