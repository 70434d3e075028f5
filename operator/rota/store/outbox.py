"""Notifications that wait for delivery. They are written in the transaction that they tell of."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from rota.model.loop_names import LoopName
from rota.model.notice import Notice
from rota.store.leader import Tx
from rota.store.table import Table

OUTBOX = Table("outbox", Notice, key="id")

_WAIT_FOR_LOG = timedelta(seconds=10)


async def add(tx: Tx, notices: Sequence[Notice]) -> None:
    if notices:
        await OUTBOX.insert(tx, notices, "ON CONFLICT DO NOTHING")
        tx.wake(LoopName.NOTIFY)


async def receivers(tx: Tx) -> list[str]:
    return await tx.column(
        """WITH RECURSIVE receivers (name) AS (
            SELECT min(receiver) FROM outbox
            UNION ALL
            SELECT (SELECT min(receiver) FROM outbox WHERE receiver > receivers.name)
            FROM receivers WHERE name IS NOT NULL
        ) SELECT name FROM receivers WHERE name IS NOT NULL"""
    )


async def due(tx: Tx, counts: Mapping[str, int], *, busy: Collection[str]) -> list[Notice]:
    """That many for each receiver. One whose log is being stored waits for it, but not for long."""
    return await OUTBOX.select(
        tx,
        """SELECT notice.* FROM unnest(%(receivers)s::text[], %(counts)s::integer[]) AS wanted (receiver, count),
        LATERAL (
            SELECT * FROM outbox
            WHERE receiver = wanted.receiver AND send_at <= %(now)s AND id <> ALL(%(busy)s) AND (
                time < %(impatient)s
                OR coalesce((SELECT log = 'Done' FROM attempts WHERE pod_name = outbox.pod_name), true)
            )
            ORDER BY send_at LIMIT wanted.count
        ) AS notice""",
        receivers=list(counts),
        counts=list(counts.values()),
        now=tx.now,
        impatient=tx.now - _WAIT_FOR_LOG,
        busy=list(busy),
    )


async def remove(tx: Tx, ids: Collection[str]) -> None:
    if ids:
        await tx.execute("DELETE FROM outbox WHERE id = ANY(%(ids)s)", ids=list(ids))
