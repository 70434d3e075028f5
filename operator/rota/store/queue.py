"""Reads queued runs, and orders each Job's groups.

A Job's groups take turns. The table `queue_groups` has a row for each group with ready runs, and the lowest
`turn` goes next. Triggers in the database add and remove those rows; this module sets their order.

The column `in_ring` is true for a ready run: one that is queued and not delayed until its `wake_at`.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from rota.model.reasons import Reason
from rota.model.run import Run
from rota.model.work_item import Subject
from rota.store.due_rows import DueRows
from rota.store.leader import Tx
from rota.store.runs import RUNS

Group = tuple[int, str]
"""A Job's id and a group's name."""

_NEW_TICK = "(origin = 'Schedule' AND attempt = 0)"


async def front_groups(tx: Tx, counts: Mapping[int, int]) -> dict[int, dict[str, int]]:
    """Return the names and sizes of each Job's next groups, at most `counts[job_id]` of them, in turn order."""
    rows = await tx.rows(
        """SELECT front.* FROM unnest(%(ids)s::bigint[], %(counts)s::integer[]) AS wanted (id, count),
        LATERAL (SELECT * FROM queue_groups WHERE job_id = wanted.id ORDER BY turn LIMIT wanted.count) AS front
        ORDER BY turn""",
        ids=list(counts),
        counts=list(counts.values()),
    )
    groups_by_job: dict[int, dict[str, int]] = {job_id: {} for job_id in counts}
    for row in rows:
        groups_by_job[row["job_id"]][row["name"]] = row["size"]
    return groups_by_job


async def front_groups_without_ticks(tx: Tx, job_id: int, count: int) -> dict[str, int]:
    """Do the same as `front_groups` for one Job, but ignore the ticks that have not started yet."""
    rows = await tx.rows(
        f"""SELECT name, others.size FROM queue_groups, LATERAL (
            SELECT count(*) AS size FROM runs
            WHERE job_id = %(job_id)s AND group_name = queue_groups.name AND in_ring AND NOT {_NEW_TICK}
        ) AS others WHERE job_id = %(job_id)s AND others.size > 0 ORDER BY turn LIMIT %(count)s""",
        job_id=job_id,
        count=count,
    )
    return {row["name"]: row["size"] for row in rows}


async def oldest_ready_runs(
    tx: Tx, counts: Mapping[Group, int], *, without_ticks: Collection[int] = ()
) -> list[Run]:
    """Return the oldest ready runs of each group, at most `counts[group]` of them, oldest first.

    For the Jobs in `without_ticks`, ticks that have not started yet are left out.
    """
    return await RUNS.select(
        tx,
        f"""SELECT head.* FROM unnest(%(ids)s::bigint[], %(names)s::text[], %(counts)s::integer[])
            AS wanted (id, name, count),
        LATERAL (
            SELECT * FROM runs WHERE job_id = wanted.id AND group_name = wanted.name AND in_ring
                AND NOT (wanted.id = ANY(%(without_ticks)s::bigint[]) AND {_NEW_TICK})
            ORDER BY position LIMIT wanted.count
        ) AS head ORDER BY position""",
        ids=[job_id for job_id, _ in counts],
        names=[name for _, name in counts],
        without_ticks=list(without_ticks),
        counts=list(counts.values()),
    )


async def move_groups(tx: Tx, groups: Sequence[Group], *, to_front: bool = False) -> None:
    """Move these groups to the back of their Jobs' rotations, or to the front, keeping the order given."""
    turns = await tx.reserve_positions(len(groups))
    await tx.execute(
        """UPDATE queue_groups SET turn = given.turn
        FROM unnest(%(ids)s::bigint[], %(names)s::text[], %(turns)s::bigint[]) AS given (id, name, turn)
        WHERE job_id = given.id AND queue_groups.name = given.name""",
        ids=[job_id for job_id, _ in groups],
        names=[name for _, name in groups],
        turns=[-turn for turn in reversed(turns)] if to_front else list(turns),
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


async def oldest_ticks(tx: Tx, job_id: int, limit: int) -> list[Run]:
    """Return the oldest waiting ticks that a later tick may supersede."""
    return await RUNS.select(
        tx,
        """SELECT * FROM runs
        WHERE job_id = %(job_id)s AND in_ring AND origin = 'Schedule' AND attempt = 0 AND NOT always_queues
        ORDER BY position LIMIT %(limit)s""",
        job_id=job_id,
        limit=limit,
    )


async def retrying_ticks(tx: Tx, job_id: int, limit: int) -> list[Run]:
    return await RUNS.select(
        tx,
        """SELECT * FROM runs WHERE job_id = %(job_id)s AND is_retrying_tick(phase, origin, attempt, is_cycle)
        ORDER BY position LIMIT %(limit)s""",
        job_id=job_id,
        limit=limit,
    )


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
