"""Stores the entries of the audit.

No setting of a Job shortens their life, so that whoever edits a Job cannot erase the record of that.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from rota.model.audit import AuditEntry
from rota.store.table import Table
from rota.store.transaction import Tx

RETENTION = timedelta(days=90)
MOST_PER_NAMESPACE = 10_000
"""So many starts are kept, and as many other entries. A flood of starts thus displaces no pause."""

ENTRIES = Table("audit_entries", AuditEntry, key="job_id")


async def add(tx: Tx, entries: Iterable[AuditEntry]) -> None:
    is_checked = tx.memory.names_are_checked
    await ENTRIES.insert(
        tx,
        [
            replace(entry, verified=is_checked and entry.verified and bool(entry.requested_by))
            for entry in entries
        ],
    )


async def purge(tx: Tx) -> None:
    await tx.execute(
        f"""DELETE FROM audit_entries WHERE id = ANY(ARRAY(
            SELECT old.id FROM (SELECT DISTINCT namespace FROM jobs) AS served, LATERAL (
                SELECT id FROM audit_entries WHERE namespace = served.namespace AND time < %(before)s
                UNION ALL
                SELECT surplus.id FROM unnest(ARRAY[true, false]) AS is_start, LATERAL (
                    SELECT id FROM audit_entries WHERE namespace = served.namespace AND (action = 'Start') = is_start
                    ORDER BY time DESC, id DESC OFFSET {MOST_PER_NAMESPACE}
                ) AS surplus
            ) AS old
        ))""",
        before=tx.now - RETENTION,
    )
