"""Reads a Job's queue: its groups in the order of their turns, and its waiting runs."""

from typing import Annotated

from pydantic import Field, TypeAdapter

from rota.model.records import GroupRecord, Page, RunRecord
from rota.store.reading.history import run_fields
from rota.store.reading.scope import OWNER, JobScope, read_cursor, write_cursor
from rota.store.session import Row, Session

_BEFORE_FIRST = -(2**63)
_CURSOR: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(gt=_BEFORE_FIRST, lt=2**63)])


async def groups(session: Session, scope: JobScope, *, limit: int, after: str | None) -> Page[GroupRecord]:
    rows = await session.rows(
        f"""SELECT queue_group.*, head.* FROM jobs, LATERAL (
            SELECT * FROM queue_groups WHERE job_id = jobs.id AND turn > %(after)s ORDER BY turn LIMIT %(limit)s
        ) AS queue_group, LATERAL (
            SELECT name AS head, due_time AS head_since FROM runs
            WHERE job_id = jobs.id AND group_name = queue_group.name AND in_ring ORDER BY position LIMIT 1
        ) AS head WHERE {scope.condition} ORDER BY queue_group.turn""",
        **scope.parameters,
        after=read_cursor(after, _CURSOR) if after else _BEFORE_FIRST,
        limit=limit + 1,
    )
    return Page(items=[GroupRecord(**row) for row in rows[:limit]], next=_next_cursor(rows, limit, "turn"))


async def waiting(
    session: Session, scope: JobScope, *, group: str | None, limit: int, after: str | None
) -> Page[RunRecord]:
    rows = await session.rows(
        f"""SELECT run.*, {OWNER} FROM jobs, LATERAL (
            SELECT * FROM runs WHERE job_id = jobs.id AND phase = 'Queued' AND position > %(after)s
                AND coalesce(group_name = %(group)s, true)
            ORDER BY position LIMIT %(limit)s
        ) AS run WHERE {scope.condition} ORDER BY position""",
        **scope.parameters,
        group=group,
        after=read_cursor(after, _CURSOR) if after else _BEFORE_FIRST,
        limit=limit + 1,
    )
    items = [RunRecord(**run_fields(row)) for row in rows[:limit]]
    return Page(items=items, next=_next_cursor(rows, limit, "position"))


async def ahead_of(session: Session, run: Row) -> int | None:
    """Count the runs that would start before this one. None unless the run is ready.

    Groups take turns. So for each run ahead of it in its own group, every other group starts one run too, and
    a group whose turn comes earlier starts one more.
    """
    if not run["in_ring"]:
        return None
    ahead: int | None = await session.value(
        """WITH own AS (
            SELECT turn, (
                SELECT count(*) FROM runs
                WHERE job_id = %(job_id)s AND group_name = %(group)s AND in_ring AND position < %(position)s
            ) AS before FROM queue_groups WHERE job_id = %(job_id)s AND name = %(group)s
        )
        SELECT sum(least(size, before + (queue_group.turn < own.turn)::integer))::bigint
        FROM queue_groups AS queue_group, own WHERE job_id = %(job_id)s""",
        job_id=run["job_id"],
        group=run["group_name"],
        position=run["position"],
    )
    return ahead


def _next_cursor(rows: list[Row], limit: int, column: str) -> str | None:
    return write_cursor(rows[limit - 1][column]) if rows[limit:] else None
