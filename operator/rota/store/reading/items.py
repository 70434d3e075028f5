"""Reads the items of a task that has `forEach`, each with its run and the actions that it allows."""

import json
from itertools import takewhile
from typing import Annotated

from pydantic import Field, TypeAdapter

from rota.model.cycle import Revision
from rota.model.cycle_records import ItemRecord, ItemState
from rota.model.items import Items, indexes_in
from rota.model.outputs import NOT_READ, shown
from rota.model.records import Page, RunMark
from rota.policy.flows.item_lists import read_items
from rota.policy.flows.wording import shortened
from rota.resources.task import MAX_ITEMS
from rota.store import large_values, revisions
from rota.store.reading.cycles import allowed_records, working_cycle
from rota.store.reading.run_records import RUN_MARK_COLUMNS
from rota.store.reading.scope import read_cursor, write_cursor
from rota.store.session import Row, Session

_LONGEST_ITEM = 300
_OFFSET: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, le=MAX_ITEMS)])


async def page(
    session: Session,
    cycle: Row,
    *,
    task: str,
    revision: int | None,
    state: ItemState | None,
    search: str,
    start_index: int,
    limit: int,
    after: str | None,
) -> Page[ItemRecord]:
    """Return a page of the items, by index. It is empty if the task has not read its list."""
    key = cycle["key"]
    of_task = [stored for stored in await revisions.history(session, key) if stored.task == task]
    until_wanted = [stored for stored in of_task if revision is None or stored.number <= revision]
    if not until_wanted or (items := until_wanted[-1].items) is None:
        return Page(items=[], total=0)
    is_latest = len(until_wanted) == len(of_task)
    texts, masks = await _texts(session, key, items), _masks(items)
    needle = search.strip().lower()
    matching = [
        index
        for index in (indexes_in(masks[state]) if state else range(items.total))
        if index >= start_index and needle in (texts[index] or "").lower()
    ]
    start = read_cursor(after, _OFFSET) if after else 0
    indexes = matching[start : start + limit]
    runs = await _latest_runs(session, key, _with_same_list(until_wanted, items), indexes)
    outputs = await _outputs(session, key, task, indexes) if is_latest else {}
    working = await working_cycle(session, cycle) if is_latest else None
    failures = {failure.index: failure.message or "" for failure in items.failures}
    records = []
    for index in indexes:
        item_state = next(name for name, mask in masks.items() if mask >> index & 1)
        run = runs.get(index) if item_state != "Waiting" else None
        records.append(
            ItemRecord(
                index=index,
                item=texts[index] and shortened(texts[index] or "", _LONGEST_ITEM),
                state=item_state,
                run=RunMark(**run) if run else None,
                message=run["message"] if run else failures.get(index, ""),
                outputs=outputs.get(index, {}) if items.done >> index & 1 else {},
                allowed=allowed_records(working, task, index),
            )
        )
    return Page(
        items=records,
        next=write_cursor(start + limit) if start + limit < len(matching) else None,
        previous=write_cursor(max(min(start, len(matching)) - limit, 0)) if start else None,
        total=len(matching),
    )


def _masks(items: Items) -> dict[ItemState, int]:
    return {
        "Skipped": items.skipped,
        "Running": items.running & ~items.skipped,
        "Failed": items.failed,
        "Warning": items.warning,
        "Succeeded": items.succeeded,
        "Waiting": items.pending,
    }


async def _texts(session: Session, key: str, items: Items) -> tuple[str | None, ...]:
    text = (await large_values.load(session, key, [items.digest])).get(items.digest)
    return read_items(text) if text else (None,) * items.total


def _with_same_list(of_task: list[Revision], items: Items) -> list[Revision]:
    """Return the latest revisions that have worked on this list. An index meant another item in those before."""
    return list(
        takewhile(lambda stored: stored.items and stored.items.digest == items.digest, reversed(of_task))
    )


async def _latest_runs(
    session: Session, key: str, of_list: list[Revision], indexes: list[int]
) -> dict[int, Row]:
    rows = await session.rows(
        f"""SELECT DISTINCT ON (item) item, message, {RUN_MARK_COLUMNS} FROM (
            SELECT *, (request #>> '{{taskSettings,item}}')::integer AS item FROM runs
            WHERE cycle_key = %(key)s AND request #>> '{{task,variables,ROTA_TASK_NAME}}' = %(task)s
                AND request #>> '{{task,variables,ROTA_REVISION}}' = ANY(%(revisions)s)
        ) AS of_task WHERE item = ANY(%(indexes)s::integer[]) ORDER BY item, position DESC""",
        key=key,
        task=of_list[0].task,
        revisions=[str(stored.number) for stored in of_list],
        indexes=indexes,
    )
    return {row["item"]: row for row in rows}


async def _outputs(session: Session, key: str, task: str, indexes: list[int]) -> dict[int, Row]:
    rows = await session.rows(
        """SELECT index, outputs FROM item_results
        WHERE cycle_key = %(key)s AND task = %(task)s AND index = ANY(%(indexes)s::integer[])""",
        key=key,
        task=task,
        indexes=indexes,
    )
    by_index = {row["index"]: json.loads(row["outputs"]) for row in rows}
    return {
        index: shown({name: output for name, output in outputs.items() if output != NOT_READ})
        for index, outputs in by_index.items()
    }
