"""Tracks the statuses that still have to be written to the cluster.

Each change marks its object and raises the mark's `revision`. A mark is removed only when the status of that
same revision has been written, so a change during the write is not lost.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from rota.model.loop_names import LoopName
from rota.model.work_item import Subject, WorkItem
from rota.store.due_rows import DueRows
from rota.store.leader import Tx
from rota.store.table import Table

# Marks are handled in the order of `due`, so a backdated mark goes ahead of those from the last minute.
FIRST = timedelta(minutes=-1)
NOW = timedelta()
SOON = timedelta(seconds=1)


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
_BUSY_CYCLE = "EXISTS (SELECT FROM runs WHERE runs.key = given.key AND is_cycle AND holds_slot)"


async def mark(
    tx: Tx,
    subject: Subject,
    keys: Iterable[tuple[object, str]],
    delay: timedelta = NOW,
    *,
    of_task: bool = False,
) -> None:
    """Mark statuses to be published after `delay`. `keys` are pairs of a key and its namespace."""
    if namespaces := {str(key): namespace for key, namespace in keys}:
        await tx.execute(
            """INSERT INTO unpublished AS known (subject, key, namespace, due, of_task)
            SELECT %(subject)s, *, %(due)s, %(of_task)s FROM unnest(%(keys)s::text[], %(namespaces)s::text[])
            ON CONFLICT (key, subject) DO UPDATE
            SET revision = known.revision + 1, due = least(known.due, excluded.due)""",
            subject=subject.value,
            keys=list(namespaces),
            namespaces=list(namespaces.values()),
            due=tx.now + delay,
            of_task=of_task,
        )
        tx.wake(LoopName.PUBLISH)


async def mark_all(tx: Tx) -> None:
    """Mark every object, so that each status is compared with the cluster again."""
    await tx.execute(
        """INSERT INTO unpublished (subject, key, namespace, due)
        SELECT *, %(now)s FROM (
            SELECT 'job', id::text, namespace FROM jobs WHERE uid IS NOT NULL
            UNION ALL SELECT 'trigger', uid, namespace FROM triggers WHERE delete_time IS NULL
            UNION ALL SELECT 'calendar', uid, namespace FROM calendars
            UNION ALL SELECT 'pool', path, namespace FROM pools
            UNION ALL SELECT 'run', key, namespace FROM runs WHERE listed
        ) AS subjects ON CONFLICT DO NOTHING""",
        now=tx.now,
    )
    tx.wake(LoopName.PUBLISH)


async def marks_of(tx: Tx, items: Collection[WorkItem]) -> list[Mark]:
    if not items:
        return []
    statement = "SELECT * FROM unpublished WHERE key = ANY(%(keys)s) ORDER BY due"
    found, wanted = await _MARKS.select(tx, statement, keys=[item.key for item in items]), set(items)
    return [mark for mark in found if mark.item in wanted]


async def next_due(tx: Tx) -> datetime | None:
    time: datetime | None = await tx.value("SELECT min(due) FROM unpublished WHERE due > %(now)s", now=tx.now)
    return time


async def complete(tx: Tx, marks: Sequence[tuple[Mark, datetime | None]]) -> None:
    """Remove the marks that were handled, or postpone each to the time that is given with it.

    A mark whose object has changed in the meantime stays, and is due again soon.
    """
    if not marks:
        return
    parameters = {
        "subjects": [mark.subject.value for mark, _ in marks],
        "keys": [mark.key for mark, _ in marks],
        "revisions": [mark.revision for mark, _ in marks],
        "dues": [retry_time for _, retry_time in marks],
    }
    same_mark = "unpublished.key = given.key AND unpublished.subject = given.subject"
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
