"""Reads and writes the queues of pools: the Jobs that wait, and the turns of their namespaces."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from rota.model.pool import PoolEntry
from rota.policy.batching import Scope
from rota.store import pools
from rota.store.due_rows import in_scope, scope_parameters
from rota.store.session import Session
from rota.store.table import Table, looked_up
from rota.store.transaction import Tx

_ENTRIES = Table("pool_entries", PoolEntry, key="job_id")
_IN_ORDER = "ORDER BY priority DESC, turn, job_id"


async def heads(
    tx: Tx, paths: Collection[str], scope: Scope, except_jobs: Collection[int]
) -> dict[str, list[PoolEntry]]:
    """Return, by pool, each namespace's first pending Job and its first Job that reserves slots."""
    statement = f"""WITH RECURSIVE present (path, name) AS (
            SELECT path, (SELECT min(namespace) FROM pool_entries WHERE pool = path)
            FROM unnest(%(paths)s::text[]) AS path
            UNION ALL
            SELECT path, (SELECT min(namespace) FROM pool_entries WHERE pool = path AND namespace > name)
            FROM present WHERE name IS NOT NULL
        )
        SELECT head.* FROM present, unnest(ARRAY['pending', 'reserving']) AS wanted, LATERAL (
            SELECT * FROM pool_entries WHERE pool = path AND namespace = name AND state = wanted
                AND {_available(scope)} {_IN_ORDER} LIMIT 1
        ) AS head"""
    found: dict[str, list[PoolEntry]] = {path: [] for path in paths}
    parameters = {"paths": list(paths), "except_jobs": list(except_jobs), **scope_parameters(scope)}
    for entry in await _ENTRIES.select(tx, statement, **parameters) if paths else ():
        found[entry.pool].append(entry)
    return found


async def first_pending(
    tx: Tx, counts: Mapping[tuple[str, str], int], scope: Scope, except_jobs: Collection[int]
) -> list[PoolEntry]:
    """Return the first `counts[pool, namespace]` Jobs that wait in each namespace's part of a queue."""
    if not counts:
        return []
    return await _ENTRIES.select(
        tx,
        f"""SELECT head.* FROM unnest(%(paths)s::text[], %(names)s::text[], %(counts)s::integer[])
            AS wanted (path, name, count),
        LATERAL (
            SELECT * FROM pool_entries WHERE pool = path AND namespace = name AND state = 'pending'
                AND {_available(scope)} {_IN_ORDER} LIMIT count
        ) AS head""",
        paths=[path for path, _ in counts],
        names=[namespace for _, namespace in counts],
        counts=list(counts.values()),
        except_jobs=list(except_jobs),
        **scope_parameters(scope),
    )


async def all_pending(session: Session, path: str, limit: int) -> list[PoolEntry]:
    statement = "SELECT * FROM pool_entries WHERE pool = %(path)s AND state = 'pending' LIMIT %(limit)s"
    return await _ENTRIES.select(session, statement, path=path, limit=limit)


async def waiting_runs(session: Session, paths: Collection[str]) -> dict[str, dict[str, int]]:
    """Count the runs that wait, by pool and then by namespace."""
    found: dict[str, dict[str, int]] = {path: {} for path in paths}
    statement = """SELECT pool, namespace, sum(runs) AS runs FROM pool_entries
        WHERE pool = ANY(%(paths)s) AND state <> 'reserving' GROUP BY pool, namespace"""
    for row in await session.rows(statement, paths=list(paths)):
        found[row["pool"]][row["namespace"]] = row["runs"]
    return found


async def of_jobs(session: Session, job_ids: Collection[int]) -> list[PoolEntry]:
    statement = "SELECT * FROM pool_entries WHERE job_id = ANY(%(ids)s)"
    return await _ENTRIES.select(session, statement, ids=list(job_ids)) if job_ids else []


async def replace_entries(tx: Tx, job_ids: Collection[int], entries: Sequence[PoolEntry]) -> set[str]:
    """Replace these Jobs' entries, and return the pools in which another Job may have moved up."""
    before = set(await of_jobs(tx, job_ids) if job_ids and await tx.has_rows("pool_entries") else ())
    gone = before - set(entries)
    added = [entry for entry in entries if entry not in before]
    if gone:
        await tx.execute(
            f"""DELETE FROM pool_entries USING unnest(%(ids)s::bigint[], %(paths)s::text[]) AS given (id, path)
            WHERE {looked_up("job_id", "id")} AND {looked_up("pool", "path")}""",
            ids=[entry.job_id for entry in gone],
            paths=[entry.pool for entry in gone],
        )
    await _ENTRIES.insert(tx, added)
    pools.mark_unpublished(tx, {entry.pool for entry in (*gone, *added)})
    same_places = {replace(entry, runs=0) for entry in added}
    return {entry.pool for entry in gone if replace(entry, runs=0) not in same_places}


async def progress(session: Session, paths: Collection[str]) -> dict[str, dict[str, float]]:
    """Return the progress of the namespaces that are ahead of the clock, by pool and then by namespace."""
    found: dict[str, dict[str, float]] = {path: {} for path in paths}
    statement = "SELECT * FROM pool_turns WHERE pool = ANY(%(paths)s)"
    for row in await session.rows(statement, paths=list(paths)) if paths else ():
        found[row["pool"]][row["namespace"]] = row["progress"]
    return found


async def save_progress(tx: Tx, clocks: Mapping[str, float], served: Mapping[tuple[str, str], float]) -> None:
    """Store the pools' clocks, and the progress of each pool and namespace that was served."""
    if not served:
        return
    await tx.execute(
        """INSERT INTO pool_turns SELECT * FROM unnest(%(paths)s::text[], %(names)s::text[], %(values)s::float8[])
        ON CONFLICT (pool, namespace) DO UPDATE SET progress = excluded.progress""",
        paths=[path for path, _ in served],
        names=[namespace for _, namespace in served],
        values=list(served.values()),
    )
    await tx.execute(
        f"""WITH moved AS (
            UPDATE pools SET clock = given.clock
            FROM unnest(%(paths)s::text[], %(clocks)s::float8[]) AS given (path, clock)
            WHERE {looked_up("pools.path", "given.path")} RETURNING pools.path, pools.clock
        ) DELETE FROM pool_turns USING moved WHERE {looked_up("pool", "path")} AND progress <= clock""",
        paths=list(clocks),
        clocks=list(clocks.values()),
    )


def _available(scope: Scope) -> str:
    return f"job_id NOT IN (SELECT unnest(%(except_jobs)s::bigint[])) AND {in_scope(scope, 'job_id')}"
