"""Tracks the statuses that still have to be written to the cluster.

Each change marks its object and raises the mark's `revision`. A mark is removed only when the status of that
same revision has been written, so a change during the write is not lost.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from pydantic_core import to_json

from rota.model.loop_names import LoopName
from rota.model.work_item import Subject, WorkItem
from rota.store.due_rows import DueRows
from rota.store.statements import Statement
from rota.store.table import Table, looked_up
from rota.store.transaction import Buffer, Tx

# Marks are handled in the order of `due`, so a backdated mark goes ahead of those from the last minute.
FIRST = timedelta(minutes=-1)
NOW = timedelta()
SOON = timedelta(seconds=1)
QUICK_ITEM = timedelta(seconds=15)
"""How long a late item may run before it gets an object."""


@dataclass(frozen=True, slots=True)
class Mark:
    """A note that one object's status must be published."""

    subject: Subject
    key: str
    namespace: str
    revision: int
    """Counts the changes since the mark was added. It has nothing to do with a task's revision."""
    due: datetime
    """When to publish the status."""

    @property
    def item(self) -> WorkItem:
        return WorkItem(self.subject, self.key, self.namespace)


DUE = DueRows(table="unpublished", subject=None, key="key", time="due", condition="NOT of_task")
DUE_OF_TASKS = replace(DUE, condition="of_task")
_MARKS = Table("unpublished", Mark, key="key")
_GIVEN = """unnest(%(subjects)s::text[], %(keys)s::text[], %(revisions)s::bigint[], %(dues)s::timestamptz[])
    AS given (subject, key, revision, due)"""
# A running cycle's status is large and changes with every task, so it is not written again at once.
_BUSY_CYCLE = "EXISTS (SELECT FROM live_runs WHERE live_runs.key = given.key AND is_cycle AND holds_slot)"
_MARK = """INSERT INTO unpublished AS known (subject, key, namespace, due, of_task)
    SELECT subject, key, namespace, due, of_task FROM json_populate_recordset(NULL::unpublished, %(marks)s::json)
    ON CONFLICT (key, subject) DO UPDATE SET revision = known.revision + 1, due = least(known.due, excluded.due)"""


class _NewMarks(Buffer):
    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self.marks: dict[tuple[Subject, str], dict[str, Any]] = {}

    def take_statements(self) -> Iterator[Statement]:
        if marks := list(self.marks.values()):
            self.marks.clear()
            self._tx.wake_at(min(mark["due"] for mark in marks), LoopName.PUBLISH)
            yield Statement(_MARK, {"marks": to_json(marks).decode()})


def mark(
    tx: Tx,
    subject: Subject,
    keys: Iterable[tuple[object, str]],
    delay: timedelta = NOW,
    *,
    of_task: bool = False,
) -> None:
    """Mark statuses to be published after `delay`. `keys` are pairs of a key and its namespace."""
    marks = tx.buffer("unpublished", _NewMarks).marks
    due = tx.now + delay
    for key, namespace in keys:
        known = marks.get((subject, str(key)))
        if known is None or due < known["due"]:
            new = {
                "subject": subject,
                "key": str(key),
                "namespace": namespace,
                "due": due,
                "of_task": of_task,
            }
            marks[subject, str(key)] = new


async def mark_all(tx: Tx) -> None:
    """Mark every object, so that each status is compared with the cluster again."""
    await tx.execute(
        """INSERT INTO unpublished (subject, key, namespace, due)
        SELECT *, %(now)s FROM (
            SELECT 'job', id::text, namespace FROM jobs WHERE uid IS NOT NULL
            UNION ALL SELECT 'schedule', uid, namespace FROM schedules WHERE delete_time IS NULL
            UNION ALL SELECT 'calendar', uid, namespace FROM calendars
            UNION ALL SELECT 'pool', path, namespace FROM pools
            UNION ALL SELECT 'run', key, namespace FROM live_runs WHERE has_object
        ) AS subjects ON CONFLICT DO NOTHING""",
        now=tx.now,
    )
    tx.wake(LoopName.PUBLISH)


async def marks_of(tx: Tx, items: Collection[WorkItem]) -> list[Mark]:
    if not items:
        return []
    statement = "SELECT * FROM unpublished WHERE key = ANY(%(keys)s)"
    found = await _MARKS.select(tx, statement, keys=[item.key for item in items])
    wanted = set(items)
    return sorted((mark for mark in found if mark.item in wanted), key=lambda mark: mark.due)


async def complete(tx: Tx, marks: Sequence[tuple[Mark, datetime | None]]) -> None:
    """Remove the marks that were handled, or postpone each to the time that is given with it.

    A mark whose object has changed in the meantime stays, and is due again soon.
    """
    if not marks:
        return
    if retry_times := [retry_time for _, retry_time in marks if retry_time]:
        tx.wake_at(min(retry_times), LoopName.PUBLISH)
    parameters = {
        "subjects": [mark.subject.value for mark, _ in marks],
        "keys": [mark.key for mark, _ in marks],
        "revisions": [mark.revision for mark, _ in marks],
        "dues": [retry_time for _, retry_time in marks],
    }
    same_mark = f"{looked_up('unpublished.key', 'given.key')} AND unpublished.subject = given.subject"
    await tx.execute(
        f"DELETE FROM unpublished USING {_GIVEN}"
        f" WHERE {same_mark} AND unpublished.revision = given.revision AND given.due IS NULL",
        **parameters,
    )
    await tx.execute(
        f"""UPDATE unpublished SET due = CASE
            WHEN unpublished.revision = given.revision THEN given.due
            WHEN unpublished.subject = 'run' AND NOT {_BUSY_CYCLE} THEN unpublished.due
            ELSE %(soon)s
        END FROM {_GIVEN} WHERE {same_mark}""",
        soon=tx.now + SOON,
        **parameters,
    )
