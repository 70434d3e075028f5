"""Reads a Job's queue: its groups in the order of their turns, and its waiting runs with their places in line.

The places come from the planner's own functions, so they cannot disagree with dispatch.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, TypeAdapter

from rota.model.job import WAITING_FOR_GROUP
from rota.model.job_records import GroupRecord
from rota.model.reasons import POOL_REASONS, Reason
from rota.model.records import Page, RunRecord
from rota.policy.dispatch.groups import places_in_line, runs_ahead
from rota.policy.dispatch.limits import full_groups
from rota.resources.runnable import Concurrency
from rota.resources.values import MAX_PRIORITY, Priority
from rota.store import queue, specs
from rota.store.reading.page_size import PAGE_BYTES, RUN_BYTES, bytes_before
from rota.store.reading.run_records import run_fields
from rota.store.reading.scope import OWNER, JobScope, read_cursor, write_cursor
from rota.store.session import Row, Session

_BEFORE_FIRST = -(2**63)
_Turn = Annotated[int, Field(gt=_BEFORE_FIRST, lt=2**63)]
_POSITION_CURSOR: TypeAdapter[int] = TypeAdapter(_Turn)
_GROUP_CURSOR: TypeAdapter[tuple[int, int]] = TypeAdapter(tuple[Priority, _Turn])
_PLACES_IN_A_LISTING, _MOST_GROUPS = 2000, 20_000
_REASONS_AFTER_THE_GROUP = {*POOL_REASONS, Reason.MAX_RUNNING}


async def groups(session: Session, scope: JobScope, *, limit: int, after: str | None) -> Page[GroupRecord]:
    priority, turn = read_cursor(after, _GROUP_CURSOR) if after else (MAX_PRIORITY, _BEFORE_FIRST)
    rows = await session.rows(
        f"""SELECT queue_group.*, head.* FROM jobs, LATERAL (
            SELECT * FROM queue_groups
            WHERE job_id = jobs.id AND priority <= %(priority)s AND (priority < %(priority)s OR turn > %(turn)s)
            ORDER BY priority DESC, turn LIMIT %(limit)s
        ) AS queue_group, LATERAL (
            SELECT name AS head, earliest_start AS head_since FROM runs
            WHERE job_id = jobs.id AND group_name = queue_group.name AND priority = queue_group.priority AND is_ready
            ORDER BY position LIMIT 1
        ) AS head WHERE {scope.condition} ORDER BY queue_group.priority DESC, queue_group.turn""",
        **scope.parameters,
        priority=priority,
        turn=turn,
        limit=limit + 1,
    )
    if not rows:
        return Page(items=[])
    concurrency = await _concurrency(session, rows[0]["job_id"])
    running = (await queue.running_by_group(session, [rows[0]["job_id"]])).get(rows[0]["job_id"], {})
    items = [
        GroupRecord(
            **row,
            weight=concurrency.group_weights.get(row["name"], 1),
            limit=concurrency.limit_of_group(row["name"]),
            running=running.get(row["name"], 0),
        )
        for row in rows[:limit]
    ]
    last = rows[len(items) - 1]
    return Page(items=items, next=write_cursor((last["priority"], last["turn"])) if rows[limit:] else None)


async def waiting(
    session: Session, scope: JobScope, *, group: str | None, limit: int, after: str | None
) -> Page[RunRecord]:
    rows = await session.rows(
        f"""SELECT * FROM (
            SELECT run.*, {OWNER}, count(*) OVER () AS found, {bytes_before(RUN_BYTES, "position")}
            FROM jobs, LATERAL (
                SELECT * FROM runs WHERE job_id = jobs.id AND phase = 'Queued' AND position > %(after)s
                    AND coalesce(group_name = %(group)s, true)
                ORDER BY position LIMIT %(limit)s
            ) AS run WHERE {scope.condition}
        ) AS sized WHERE bytes_before < {PAGE_BYTES} ORDER BY position""",
        **scope.parameters,
        group=group,
        after=read_cursor(after, _POSITION_CURSOR) if after else _BEFORE_FIRST,
        limit=limit + 1,
    )
    places = await _places_near_the_front(session, [row for row in rows[:limit] if row["is_ready"]])
    items = [RunRecord(**run_fields(row) | places.get(row["key"], {})) for row in rows[:limit]]
    has_more = rows and rows[0]["found"] > len(items)
    return Page(items=items, next=write_cursor(rows[len(items) - 1]["position"]) if has_more else None)


async def place_of(session: Session, run: Row) -> Row:
    """Return the fields of a RunRecord that say where a ready run stands in its Job's queue."""
    if not run["is_ready"]:
        return {}
    job_id, concurrency = run["job_id"], await _concurrency(session, run["job_id"])
    fields = _group_reason(run, await _full_groups(session, job_id, concurrency))
    found = (await queue.front_groups(session, {job_id: queue.WantedGroups(_MOST_GROUPS + 1)}))[job_id]
    own = next((group for group in found if (group.name, group.priority) == _group_of(run)), None)
    if own is None or len(found) > _MOST_GROUPS:
        return fields
    (before,) = await _runs_before(session, [run], most=own.size)
    return fields | {"ahead": runs_ahead(found, concurrency.group_weights, own, before)}


async def _places_near_the_front(session: Session, ready: Sequence[Row]) -> dict[str, Row]:
    """Do the same as `place_of` for consecutive runs of one Job, by key. Those far back get no place."""
    if not ready:
        return {}
    job_id, concurrency = ready[0]["job_id"], await _concurrency(session, ready[0]["job_id"])
    front = (await queue.front_groups(session, {job_id: queue.WantedGroups(_PLACES_IN_A_LISTING)}))[job_id]
    places = places_in_line(front, concurrency.group_weights, _PLACES_IN_A_LISTING)
    runs_by_group = defaultdict(list)
    for run in ready:
        runs_by_group[_group_of(run)].append(run)
    full = await _full_groups(session, job_id, concurrency)
    fields = {run["key"]: _group_reason(run, full) for run in ready}
    firsts = [runs[0] for runs in runs_by_group.values()]
    for first, before in zip(
        firsts, await _runs_before(session, firsts, most=_PLACES_IN_A_LISTING), strict=True
    ):
        for run, place in zip(
            runs_by_group[_group_of(first)], places.get(_group_of(first), [])[before:], strict=False
        ):
            fields[run["key"]]["ahead"] = place
    return fields


async def _runs_before(session: Session, runs: Sequence[Row], *, most: int) -> list[int]:
    """Count, for each run, the earlier ready runs of its group and priority."""
    return await session.column(
        """SELECT (SELECT count(*) FROM (
            SELECT FROM runs WHERE job_id = %(job_id)s AND group_name = given.name AND priority = given.priority
                AND is_ready AND position < given.position LIMIT %(most)s
        ) AS earlier)
        FROM unnest(%(names)s::text[], %(priorities)s::integer[], %(positions)s::bigint[])
            WITH ORDINALITY AS given (name, priority, position, number) ORDER BY number""",
        job_id=runs[0]["job_id"],
        names=[run["group_name"] for run in runs],
        priorities=[run["priority"] for run in runs],
        positions=[run["position"] for run in runs],
        most=most,
    )


async def _concurrency(session: Session, job_id: int) -> Concurrency:
    digest = await session.value("SELECT spec FROM jobs WHERE id = %(id)s", id=job_id)
    spec = (await specs.load(session, [digest])).get(digest)
    return spec.concurrency if spec else Concurrency()


async def _full_groups(session: Session, job_id: int, concurrency: Concurrency) -> set[str]:
    running = await queue.running_by_group(session, [job_id] if concurrency.limits_groups else [])
    return set(full_groups(concurrency, running.get(job_id, {})))


def _group_reason(run: Row, full: set[str]) -> Row:
    """The Job's reason is that of its next run. A run in a full group has not got as far as a pool."""
    if run["group_name"] in full and run["owner_waiting_reason"]["reason"] in _REASONS_AFTER_THE_GROUP:
        return {"reason": WAITING_FOR_GROUP.reason.value, "message": WAITING_FOR_GROUP.message}
    return {}


def _group_of(run: Row) -> tuple[str, int]:
    return run["group_name"], run["priority"]
