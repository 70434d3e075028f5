"""Stores what became of each Job's latest test notification."""

from collections.abc import Sequence

from rota.model.job_records import DeliveryRecord
from rota.model.outbox_entry import OutboxEntry
from rota.store.reading.scope import JobScope
from rota.store.session import Session
from rota.store.transaction import Tx


async def begin(tx: Tx, job_id: int, test_id: str, entries: Sequence[OutboxEntry]) -> bool:
    """Replace the Job's earlier test. Returns False if this one has been begun already."""
    test = {"job_id": job_id, "test_id": test_id}
    if await tx.value(
        "SELECT true FROM notification_tests WHERE job_id = %(job_id)s AND test_id = %(test_id)s LIMIT 1",
        **test,
    ):
        return False
    await tx.execute("DELETE FROM notification_tests WHERE job_id = %(job_id)s", job_id=job_id)
    # A Job that notifies nobody gets one row without a receiver, which tells that from a test not yet begun.
    await tx.execute(
        """INSERT INTO notification_tests (job_id, test_id, notification_id, receiver)
        SELECT %(job_id)s, %(test_id)s, * FROM unnest(%(ids)s::text[], %(receivers)s::text[])""",
        **test,
        ids=[entry.id for entry in entries] or [str(job_id)],
        receivers=[entry.receiver for entry in entries] or [""],
    )
    return True


async def record(tx: Tx, notification_id: str, *, delivered: bool, detail: str) -> None:
    await tx.execute(
        """UPDATE notification_tests SET delivered = %(delivered)s, detail = %(detail)s
        WHERE notification_id = %(id)s""",
        id=notification_id,
        delivered=delivered,
        detail=detail,
    )


async def deliveries(session: Session, scope: JobScope, test_id: str) -> list[DeliveryRecord]:
    rows = await session.rows(
        f"""SELECT receiver, delivered, detail FROM notification_tests JOIN jobs ON jobs.id = job_id
        WHERE {scope.condition} AND test_id = %(test_id)s ORDER BY receiver""",
        **scope.parameters,
        test_id=test_id,
    )
    return [DeliveryRecord(**row) for row in rows]
