"""Records the pool slots that attempts hold, and the starts that count against a pool's rate."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from rota.model.attempt import Attempt
from rota.model.pool import NamespaceUse, RecentStarts
from rota.resources.pool import EVERY_NAMESPACE
from rota.store import pools
from rota.store.session import Session
from rota.store.table import looked_up
from rota.store.transaction import Tx


async def take(tx: Tx, attempts: Sequence[Attempt], *, adopted: bool) -> None:
    claims = [(attempt, pool, slots) for attempt in attempts for pool, slots in attempt.pools.items()]
    if claims:
        await tx.execute(
            """INSERT INTO pool_claims (attempt_name, namespace, pool, slots, adopted) SELECT *, %(adopted)s
            FROM unnest(%(pods)s::text[], %(namespaces)s::text[], %(pools)s::text[], %(slots)s::integer[])""",
            pods=[attempt.name for attempt, _, _ in claims],
            namespaces=[attempt.namespace for attempt, _, _ in claims],
            pools=[pool for _, pool, _ in claims],
            slots=[slots for _, _, slots in claims],
            adopted=adopted,
        )
        pools.mark_unpublished(tx, {pool for _, pool, _ in claims})


async def take_for_running_pods(tx: Tx, path: str, namespaces: Collection[str]) -> None:
    """Give a slot of an automatic pool to each pod that these namespaces already have."""
    await tx.execute(
        """INSERT INTO pool_claims (attempt_name, namespace, pool, slots, adopted)
        SELECT name, namespace, %(path)s, 1, false FROM attempts
        WHERE state <> 'Ended' AND (%(all)s OR namespace = ANY(%(namespaces)s)) ON CONFLICT DO NOTHING""",
        path=path,
        all=EVERY_NAMESPACE in namespaces,
        namespaces=list(namespaces),
    )


async def free(tx: Tx, attempt_names: Collection[str]) -> None:
    """Free the slots of these attempts, and have dispatch give them to those who wait."""
    if not attempt_names or not await tx.has_rows("pool_claims"):
        return
    statement = "DELETE FROM pool_claims WHERE attempt_name = ANY(%(names)s) RETURNING pool"
    if paths := set(await tx.column(statement, names=list(attempt_names))):
        await pools.set_dispatch_times(tx, dict.fromkeys(paths, tx.now))
        pools.mark_unpublished(tx, paths)


async def in_use(session: Session, paths: Collection[str]) -> dict[str, dict[str, NamespaceUse]]:
    """Return the slots in use, by pool and then by namespace."""
    found: dict[str, dict[str, NamespaceUse]] = {path: {} for path in paths}
    statement = """SELECT pool, namespace, sum(slots * (NOT adopted)::integer) AS started,
        sum(slots * adopted::integer) AS adopted
        FROM pool_claims WHERE pool = ANY(%(paths)s) GROUP BY pool, namespace"""
    for row in await session.rows(statement, paths=list(paths)) if paths else ():
        found[row["pool"]][row["namespace"]] = NamespaceUse(row["started"], row["adopted"])
    return found


async def recent_starts(session: Session, since: Mapping[str, datetime]) -> dict[str, RecentStarts]:
    """Count each pool's starts after the given time."""
    if not since:
        return {}
    rows = await session.rows(
        f"""SELECT given.path, sum(pods) AS pods, min(time) AS oldest
        FROM unnest(%(paths)s::text[], %(times)s::timestamptz[]) AS given (path, since)
        JOIN pool_starts ON {looked_up("pool", "given.path")} AND time > given.since GROUP BY given.path""",
        paths=list(since),
        times=list(since.values()),
    )
    return {row["path"]: RecentStarts(row["pods"], row["oldest"]) for row in rows}


async def record_starts(tx: Tx, pods: Mapping[str, int], since: Mapping[str, datetime]) -> None:
    """Record that pods start now, and forget each of these pools' starts up to its time in `since`."""
    if pods:
        await tx.execute(
            f"""WITH given (path, pods, since) AS (
                SELECT * FROM unnest(%(paths)s::text[], %(pods)s::integer[], %(times)s::timestamptz[])
            ), expired AS (DELETE FROM pool_starts USING given WHERE {looked_up("pool", "path")} AND time <= since)
            INSERT INTO pool_starts SELECT path, %(now)s, pods FROM given""",
            paths=list(pods),
            pods=list(pods.values()),
            times=[since[path] for path in pods],
            now=tx.now,
        )
