"""The statuses that the cluster does not show yet. A mark stays until a write of its revision succeeds."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto

from rota.model.loop_names import LoopName
from rota.store.leader import Tx
from rota.store.table import Table

# Marks are served by due time, so backdating one puts it ahead of the last minute's.
FIRST = timedelta(minutes=-1)
NOW = timedelta()
SOON = timedelta(seconds=1)


class Subject(StrEnum):
    JOB = auto()
    TRIGGER = auto()
    CALENDAR = auto()
    RUN = auto()


@dataclass(frozen=True, slots=True)
class Mark:
    subject: Subject
    key: str
    namespace: str
    revision: int
    due: datetime


_MARKS = Table("unpublished", Mark, key="key")
_GIVEN = """unnest(%(subjects)s::text[], %(keys)s::text[], %(revisions)s::bigint[], %(dues)s::timestamptz[])
    AS given (subject, key, revision, due)"""
# Its status is large, and changes with every task.
_BUSY_CYCLE = "EXISTS (SELECT FROM runs WHERE runs.key = given.key AND is_cycle AND holds_slot)"


async def mark(tx: Tx, subject: Subject, keys: Iterable[tuple[object, str]], delay: timedelta = NOW) -> None:
    """`keys` are pairs of key and namespace."""
    if namespaces := {str(key): namespace for key, namespace in keys}:
        await tx.execute(
            """INSERT INTO unpublished AS known (subject, key, namespace, due)
            SELECT %(subject)s, *, %(due)s FROM unnest(%(keys)s::text[], %(namespaces)s::text[])
            ON CONFLICT (key, subject) DO UPDATE
            SET revision = known.revision + 1, due = least(known.due, excluded.due)""",
            subject=subject.value,
            keys=list(namespaces),
            namespaces=list(namespaces.values()),
            due=tx.now + delay,
        )
        tx.wake(LoopName.PUBLISH)


async def mark_all(tx: Tx) -> None:
    """Have every status compared with its object again."""
    await tx.execute(
        """INSERT INTO unpublished (subject, key, namespace, due)
        SELECT *, %(now)s FROM (
            SELECT 'job', id::text, namespace FROM jobs WHERE uid IS NOT NULL
            UNION ALL SELECT 'trigger', uid, namespace FROM triggers WHERE delete_time IS NULL
            UNION ALL SELECT 'calendar', uid, namespace FROM calendars
            UNION ALL SELECT 'run', key, namespace FROM runs WHERE listed
        ) AS subjects ON CONFLICT DO NOTHING""",
        now=tx.now,
    )
    tx.wake(LoopName.PUBLISH)


async def due(tx: Tx, limit: int, *, busy: Collection[str], slow: Collection[str]) -> list[Mark]:
    return await _MARKS.select(
        tx,
        """SELECT * FROM unpublished
        WHERE due <= %(now)s AND subject || '/' || key <> ALL(%(busy)s) AND namespace <> ALL(%(slow)s)
        ORDER BY due LIMIT %(limit)s""",
        now=tx.now,
        busy=list(busy),
        slow=list(slow),
        limit=limit,
    )


async def next_due(tx: Tx) -> datetime | None:
    time: datetime | None = await tx.value("SELECT min(due) FROM unpublished WHERE due > %(now)s", now=tx.now)
    return time


async def settle(tx: Tx, marks: Sequence[tuple[Mark, datetime | None]]) -> None:
    """Each mark goes, or comes back at its given time. One that was renewed meanwhile comes back soon."""
    if not marks:
        return
    given = {
        "subjects": [mark.subject.value for mark, _ in marks],
        "keys": [mark.key for mark, _ in marks],
        "revisions": [mark.revision for mark, _ in marks],
        "dues": [again for _, again in marks],
    }
    same = "unpublished.key = given.key AND unpublished.subject = given.subject"
    await tx.execute(
        f"DELETE FROM unpublished USING {_GIVEN}"
        f" WHERE {same} AND unpublished.revision = given.revision AND given.due IS NULL",
        **given,
    )
    await tx.execute(
        f"""UPDATE unpublished SET due = CASE
            WHEN unpublished.revision = given.revision THEN given.due
            WHEN unpublished.subject = 'run' AND NOT {_BUSY_CYCLE} THEN unpublished.due
            ELSE %(soon)s
        END FROM {_GIVEN} WHERE {same}""",
        soon=tx.now + SOON,
        **given,
    )
