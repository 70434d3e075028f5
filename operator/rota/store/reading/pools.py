"""Reads the pools that a namespace uses, and a run's place in a pool's queue.

Of other namespaces, only totals are returned.
"""

from datetime import datetime
from itertools import islice

from rota.model.job_records import PoolRecord
from rota.model.pool import EntryState, NamespaceUse
from rota.model.records import Page
from rota.policy.dispatch.pool_queues import serving_order
from rota.policy.pools.job_claims import slots_claimed
from rota.policy.pools.loaded_pool import LoadedPool, load_pool
from rota.policy.pools.room import PoolState
from rota.resources.durations import format_duration
from rota.resources.job import JobSpec
from rota.store import pool_queues, pool_slots, pools, specs
from rota.store.reading.scope import JobScope
from rota.store.session import Row, Session

_MOST_POOLS = 500
_MOST_PLACES = 2000


async def used_by(session: Session, scope: JobScope) -> Page[PoolRecord]:
    """Return the pools that apply to the scope's Job, or else those that its namespace owns or uses."""
    namespace, now = scope.namespace or "", await session.value("SELECT now()")
    paths = await session.column(
        f"""SELECT unnest(pools) FROM jobs WHERE {scope.condition} AND pools <> '{{}}'
        UNION SELECT path FROM pools WHERE namespace = %(namespace)s AND %(job_name)s::text IS NULL
        ORDER BY 1 LIMIT %(most)s""",
        **scope.parameters,
        most=_MOST_POOLS,
    )
    found = filter(None, map(load_pool, await pools.named_or_automatic(session, paths)))
    usable = {loaded.pool.path: loaded for loaded in found if loaded.entry_for(namespace)}
    slots: dict[str, int] = {}
    if scope.name:
        digest = await session.value(f"SELECT spec FROM jobs WHERE {scope.condition}", **scope.parameters)
        spec = (await specs.load(session, [digest])).get(digest)
        slots = slots_claimed(spec if isinstance(spec, JobSpec) else None, namespace, usable.values())
        usable = {path: loaded for path, loaded in usable.items() if path in slots}
    use, waiting = await pool_slots.in_use(session, usable), await pool_queues.waiting_runs(session, usable)
    return Page(
        items=[
            _record(usable[path], namespace, use[path], waiting[path], slots.get(path), now)
            for path in sorted(usable)
        ]
    )


async def place_of(session: Session, run: Row, ahead_in_job: int | None) -> Row:
    """Return the fields of a RunDetail that say which pool the run waits for, and where it stands in that queue."""
    if not (run["is_ready"] or (run["holds_slot"] and run["waiting_pods"])):
        return {}
    entries = await pool_queues.of_jobs(session, [run["job_id"]])
    own = min(
        (entry for entry in entries if entry.state is not EntryState.RESERVING),
        key=lambda one: one.pool,
        default=None,
    )
    if own is None:
        return {}
    pool = (await pools.POOLS.get(session, [own.pool])).get(own.pool)
    queue = await pool_queues.all_pending(session, own.pool, _MOST_PLACES + 1)
    earlier_of_job = 0 if run["holds_slot"] else ahead_in_job
    if not (pool and (loaded := load_pool(pool))) or earlier_of_job is None or len(queue) > _MOST_PLACES:
        return {"pool": own.pool}
    state = PoolState(loaded, progress=(await pool_queues.progress(session, [own.pool]))[own.pool])
    order = serving_order(state.capacity((), queue, await session.value("SELECT now()")), queue)
    own_places = (
        place for place, entry in enumerate(islice(order, _MOST_PLACES)) if entry.job_id == own.job_id
    )
    return {"pool": own.pool, "ahead_in_pool": next(islice(own_places, earlier_of_job, None), None)}


def _record(
    loaded: LoadedPool,
    namespace: str,
    use: dict[str, NamespaceUse],
    waiting: dict[str, int],
    slots: int | None,
    now: datetime,
) -> PoolRecord:
    entry, own, rate = loaded.entry_for(namespace), use.get(namespace, NamespaceUse()), loaded.rules.spec.rate
    return PoolRecord(
        namespace=loaded.pool.namespace,
        name=loaded.pool.name,
        automatic=loaded.applies_unasked_to(namespace),
        limit=loaded.limit_at(now),
        in_use=loaded.slots_in_use(use),
        waiting=sum(waiting.values()),
        rate_starts=rate.starts if rate else None,
        rate_per=format_duration(rate.per) if rate else None,
        weight=entry.weight if entry else 1,
        own_limit=entry.limit if entry else None,
        own_in_use=own.started + own.adopted,
        own_waiting=waiting.get(namespace, 0),
        slots=slots,
    )
