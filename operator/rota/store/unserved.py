"""Drops the state of namespaces that Rota no longer serves, and in which it may have no permissions left.

Only their history stays. If a namespace is served again, the rest is rebuilt from the cluster.
"""

from collections.abc import Collection

from rota.store.leader import Tx

_UNSERVED = "namespace = ANY(%(namespaces)s)"
_STATEMENTS = (
    f"DELETE FROM triggers WHERE {_UNSERVED}",
    f"DELETE FROM calendars WHERE {_UNSERVED}",
    f"DELETE FROM pools WHERE {_UNSERVED}",
    f"DELETE FROM job_triggers WHERE {_UNSERVED}",
    f"DELETE FROM trigger_events WHERE {_UNSERVED}",
    f"DELETE FROM pool_waiters WHERE {_UNSERVED}",
    f"DELETE FROM unpublished WHERE {_UNSERVED}",
    f"DELETE FROM runs WHERE phase = 'Queued' AND {_UNSERVED}",
    f"DELETE FROM runs WHERE holds_slot AND {_UNSERVED}",
    f"DELETE FROM queue_groups USING jobs WHERE id = job_id AND {_UNSERVED}",
    f"UPDATE jobs SET running = 0, queued = 0, ready = 0, waiting_ticks = 0 WHERE {_UNSERVED} AND running + queued > 0",
    f"UPDATE runs SET listed = false, delete_at = NULL WHERE listed AND {_UNSERVED}",
    f"UPDATE attempts SET in_cluster = false, log = 'Done' WHERE in_cluster AND state = 'Ended' AND {_UNSERVED}",
)


async def drop_unserved_namespaces(tx: Tx, served: Collection[str]) -> None:
    """Drop everything but the history of each namespace that is not in `served`."""
    namespaces = await tx.column(
        """SELECT namespace FROM jobs WHERE namespace <> ALL(%(served)s)
        UNION SELECT namespace FROM triggers WHERE namespace <> ALL(%(served)s)
        UNION SELECT namespace FROM job_triggers WHERE namespace <> ALL(%(served)s)
        UNION SELECT namespace FROM pools WHERE namespace <> ALL(%(served)s)
        UNION SELECT namespace FROM calendars WHERE namespace <> ALL(%(served)s)""",
        served=list(served),
    )
    for statement in _STATEMENTS if namespaces else ():
        await tx.execute(statement, namespaces=namespaces)
