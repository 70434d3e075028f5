"""Stores notifications until they are delivered.

Each is written in the same transaction as the event it reports.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from rota.model.loop_names import LoopName
from rota.model.outbox_entry import OutboxEntry
from rota.store.leader import Tx
from rota.store.table import Table

OUTBOX = Table("outbox", OutboxEntry, key="id")

_WAIT_FOR_LOG = timedelta(seconds=10)


async def add(tx: Tx, outbox_entries: Sequence[OutboxEntry]) -> None:
    if outbox_entries:
        await OUTBOX.insert(tx, outbox_entries, "ON CONFLICT DO NOTHING")
        tx.wake(LoopName.NOTIFY)


async def receivers(tx: Tx) -> list[str]:
    """Return the receivers that have notifications waiting."""
    return await tx.column(
        """WITH RECURSIVE receivers (name) AS (
            SELECT min(receiver) FROM outbox
            UNION ALL
            SELECT (SELECT min(receiver) FROM outbox WHERE receiver > receivers.name)
            FROM receivers WHERE name IS NOT NULL
        ) SELECT name FROM receivers WHERE name IS NOT NULL"""
    )


async def due(tx: Tx, counts: Mapping[str, int], *, in_flight: Collection[str]) -> list[OutboxEntry]:
    """Return the notifications to send, at most `counts[receiver]` for each receiver.

    A notification that includes a log waits a short time for that log to be stored.
    """
    return await OUTBOX.select(
        tx,
        """SELECT entry.* FROM unnest(%(receivers)s::text[], %(counts)s::integer[]) AS wanted (receiver, count),
        LATERAL (
            SELECT * FROM outbox
            WHERE receiver = wanted.receiver AND send_at <= %(now)s AND id <> ALL(%(in_flight)s) AND (
                time < %(log_cutoff)s
                OR coalesce((SELECT log = 'Done' FROM attempts WHERE pod_name = outbox.pod_name), true)
            )
            ORDER BY send_at LIMIT wanted.count
        ) AS entry""",
        receivers=list(counts),
        counts=list(counts.values()),
        now=tx.now,
        log_cutoff=tx.now - _WAIT_FOR_LOG,
        in_flight=list(in_flight),
    )


async def remove(tx: Tx, ids: Collection[str]) -> None:
    if ids:
        await tx.execute("DELETE FROM outbox WHERE id = ANY(%(ids)s)", ids=list(ids))
