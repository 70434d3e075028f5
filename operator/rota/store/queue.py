"""Reads queued runs, and stores the turns of each Job's groups.

The table `queue_groups` has a row for each group and priority with ready runs. Triggers in the database add and
remove those rows, and `policy/dispatch/groups.py` decides their order.

The column `in_ring` is true for a ready run: one that is queued and not delayed until its `wake_at`.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from rota.model.job import Job
from rota.model.queue_group import QueueGroup
from rota.model.reasons import POOL_REASONS, Reason
from rota.model.run import Run
from rota.model.work_item import Subject
from rota.store import runs
from rota.store.due_rows import DueRows
from rota.store.leader import Tx
from rota.store.runs import RUNS
from rota.store.session import Session

Group = tuple[int, str, int]
"""A Job's id, a group's name and a priority."""

_NEW_TICK = "(origin = 'Schedule' AND attempt = 0)"
_RETRYING_TICK = "is_retrying_tick(phase, origin, attempt, is_cycle)"
_IN_ORDER = "ORDER BY priority DESC, turn"


class WantedGroups(NamedTuple):
    limit: int
    except_names: Collection[str] = ()
    without_ticks: bool = False
    """Whether to ignore the ticks that have not started yet."""


async def front_groups(session: Session, wanted: Mapping[int, WantedGroups]) -> dict[int, list[QueueGroup]]:
    """Return each Job's next groups, in the order of their turns."""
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
            SELECT count(*) FROM runs WHERE job_id = %(job_id)s AND group_name = queue_groups.name
                AND priority = queue_groups.priority AND in_ring AND NOT {_NEW_TICK}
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
    for row in rows:
        groups_by_job[row["job_id"]].append(QueueGroup(**row))
    return groups_by_job


async def running_by_group(session: Session, job_ids: Collection[int]) -> dict[int, dict[str, int]]:
    """Count the runs in progress, by Job id and then by group."""
    found: dict[int, dict[str, int]] = {}
    statement = """SELECT job_id, group_name, count(*) FROM runs WHERE job_id = ANY(%(ids)s) AND holds_slot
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
    if not counts:
        return []
    return await RUNS.select(
        tx,
        f"""SELECT head.*
        FROM unnest(%(ids)s::bigint[], %(names)s::text[], %(priorities)s::integer[], %(counts)s::integer[])
            AS wanted (id, name, priority, count),
        LATERAL (
            SELECT * FROM runs
            WHERE job_id = wanted.id AND group_name = wanted.name AND priority = wanted.priority AND in_ring
                AND NOT (wanted.id = ANY(%(without_ticks)s::bigint[]) AND {_NEW_TICK})
            ORDER BY position LIMIT wanted.count
        ) AS head ORDER BY position""",
        ids=[job_id for job_id, _, _ in counts],
        names=[name for _, name, _ in counts],
        priorities=[priority for _, _, priority in counts],
        without_ticks=list(without_ticks),
        counts=list(counts.values()),
    )


async def with_waiting_pods(tx: Tx, job_ids: Collection[int]) -> dict[int, list[Run]]:
    """Return, by Job id, the runs in progress that have shards that wait for pool slots, oldest first."""
    found: dict[int, list[Run]] = {}
    statement = """SELECT * FROM runs WHERE job_id = ANY(%(ids)s) AND waiting_pods > 0 AND holds_slot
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
        if run.reason in (None, Reason.POD_PENDING, *POOL_REASONS) and run.message != waits[job_id].message
    ]
    await runs.save(tx, outdated)


async def save_turns(tx: Tx, groups: Sequence[QueueGroup]) -> None:
    if groups:
        await tx.execute(
            """UPDATE queue_groups SET turn = given.turn, served = given.served FROM unnest(
                %(ids)s::bigint[], %(names)s::text[], %(priorities)s::integer[],
                %(turns)s::bigint[], %(served)s::integer[]
            ) AS given (id, name, priority, turn, served)
            WHERE job_id = given.id AND queue_groups.name = given.name AND queue_groups.priority = given.priority""",
            ids=[group.job_id for group in groups],
            names=[group.name for group in groups],
            priorities=[group.priority for group in groups],
            turns=[group.turn for group in groups],
            served=[group.served for group in groups],
        )


async def undo_turns(tx: Tx, returned: Mapping[Group, int], weights: Mapping[Group, int]) -> None:
    """Move these groups to the front in the order given, and give back the starts of their `returned` runs."""
    turns = [-turn for turn in reversed(await tx.reserve_positions(len(returned)))]
    await tx.execute(
        """UPDATE queue_groups SET turn = given.turn, served = mod(mod(served - runs, weight) + weight, weight)
        FROM unnest(
            %(ids)s::bigint[], %(names)s::text[], %(priorities)s::integer[], %(turns)s::bigint[],
            %(runs)s::integer[], %(weights)s::integer[]
        ) AS given (id, name, priority, turn, runs, weight)
        WHERE job_id = given.id AND queue_groups.name = given.name AND queue_groups.priority = given.priority""",
        ids=[job_id for job_id, _, _ in returned],
        names=[name for _, name, _ in returned],
        priorities=[priority for _, _, priority in returned],
        turns=turns,
        runs=list(returned.values()),
        weights=[weights[group] for group in returned],
    )


def due_to_wake(backlogged_namespaces: Collection[str]) -> DueRows:
    """Describe the runs whose `wake_at` has come, less those that would start more shards in these namespaces."""
    return DueRows(
        table="runs",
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
        """SELECT * FROM runs WHERE job_id = %(job_id)s AND phase = 'Queued' AND position > %(after)s
        ORDER BY position LIMIT %(limit)s""",
        job_id=job_id,
        after=after,
        limit=limit,
    )


async def unfinished_ticks(tx: Tx, job_ids: Collection[int]) -> dict[int, Counter[str]]:
    """Count the ticks that are in progress, ready or waiting to retry, by Job id and then by schedule name."""
    counts: dict[int, Counter[str]] = {}
    ticks = "SELECT job_id, schedule_name FROM runs WHERE job_id = ANY(%(ids)s)"
    statement = f"""SELECT job_id, schedule_name, count(*) FROM (
        {ticks} AND holds_slot AND origin = 'Schedule'
        UNION ALL {ticks} AND in_ring AND {_NEW_TICK}
        UNION ALL {ticks} AND {_RETRYING_TICK}
            AND job_id IN (SELECT id FROM jobs WHERE id = ANY(%(ids)s) AND retrying_ticks > 0)
    ) AS ticks GROUP BY job_id, schedule_name"""
    for row in await tx.rows(statement, ids=list(job_ids)) if job_ids else ():
        counts.setdefault(row["job_id"], Counter())[row["schedule_name"]] = row["count"]
    return counts


async def oldest_ticks(tx: Tx, job_id: int, schedule: str, limit: int) -> list[Run]:
    """Return the schedule's oldest waiting ticks that a later tick may supersede."""
    statement = f"""SELECT * FROM runs
        WHERE job_id = %(job_id)s AND schedule_name = %(schedule)s AND in_ring AND {_NEW_TICK} AND NOT always_queues
        ORDER BY position LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, job_id=job_id, schedule=schedule, limit=limit)


async def retrying_ticks(tx: Tx, job_id: int, schedule: str, limit: int) -> list[Run]:
    statement = f"""SELECT * FROM runs WHERE job_id = %(job_id)s AND schedule_name = %(schedule)s AND {_RETRYING_TICK}
        ORDER BY position LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, job_id=job_id, schedule=schedule, limit=limit)


async def deferred(tx: Tx, schedule_uids: Collection[str], limit: int) -> list[Run]:
    """Return the ticks of these schedules that a calendar has deferred, with the first to start first."""
    statement = """SELECT run.* FROM unnest(%(uids)s::text[]) AS given, LATERAL (
        SELECT * FROM runs WHERE schedule_uid = given AND reason = 'Deferred' ORDER BY wake_at LIMIT %(limit)s
    ) AS run ORDER BY wake_at LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, uids=list(schedule_uids), limit=limit)


async def jobs_with_deferred(tx: Tx, schedule_uids: Collection[str]) -> list[int]:
    statement = "SELECT DISTINCT job_id FROM runs WHERE schedule_uid = ANY(%(uids)s) AND reason = 'Deferred'"
    return await tx.column(statement, uids=list(schedule_uids))


async def first_deferred(tx: Tx, schedule_uids: Collection[str]) -> dict[str, datetime | None]:
    """Return, by schedule UID, the start time of the earliest tick that a calendar has deferred."""
    if not schedule_uids:
        return {}
    rows = await tx.rows(
        """SELECT wanted.uid,
            (SELECT min(wake_at) FROM runs WHERE schedule_uid = wanted.uid AND reason = 'Deferred') AS start
        FROM unnest(%(uids)s::text[]) AS wanted (uid)""",
        uids=list(schedule_uids),
    )
    return {row["uid"]: row["start"] for row in rows}


async def held_after_failure(tx: Tx, flow_id: int, limit: int) -> list[Run]:
    statement = """SELECT * FROM runs WHERE job_id = %(id)s AND phase = 'Queued' AND reason = 'HeldAfterFailure'
        ORDER BY position LIMIT %(limit)s"""
    return await RUNS.select(tx, statement, id=flow_id, limit=limit)


async def jobs_with_delayed_tasks(
    tx: Tx, cycle_keys: Collection[str], reasons: Collection[Reason]
) -> list[int]:
    """Return the Jobs that have task runs of these cycles that are delayed for one of these reasons."""
    return await tx.column(
        """SELECT DISTINCT job_id FROM runs WHERE cycle_key = ANY(%(keys)s) AND finish_time IS NULL
            AND wake_at IS NOT NULL AND reason = ANY(%(reasons)s)""",
        keys=list(cycle_keys),
        reasons=[reason.value for reason in reasons],
    )
