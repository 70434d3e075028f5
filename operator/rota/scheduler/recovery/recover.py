"""Once a term, before anything fires: catch the database up with the cluster.

The mirror is warm, so this costs little more than reading what the database knows. It is also all that an
empty or restored database needs.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial

from rota.kube.cache import Changes
from rota.kube.resync import refresh_all
from rota.model.custom_object import CustomObject, Name
from rota.model.phases import StopLevel
from rota.policy.runs.identity import identify_object, identify_pod
from rota.policy.sync import run_objects, schedule_objects
from rota.resources.kinds import CALENDAR, CYCLE, FLOW, JOB, RUN, SCHEDULE, Kind
from rota.scheduler.launch.loop import DOUBT
from rota.scheduler.recovery.adopt import adopt
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import BATCH, handle_apart
from rota.scheduler.sync import Sync
from rota.scheduler.track.loop import Track
from rota.store import attempts, inventory, triggers, unpublished, unserved
from rota.store import runs as run_rows
from rota.store.inventory import Known


async def recover(context: Context, sync: Sync, track: Track, *, after_rollback: bool) -> None:
    async def catch_up(
        kind: Kind, names: Sequence[Name], latest_runs: Mapping[str, datetime] | None = None
    ) -> None:
        await _in_batches(names, partial(sync.sync, kind, latest_runs=latest_runs), sync.changes[kind])

    async with context.db.transaction() as tx:
        if context.options.namespaces:
            await unserved.let_go(tx, context.options.namespaces)
        # The last leader may have sent any of them.
        await attempts.doubt_unsent(tx, tx.now + DOUBT)
        ended = await attempts.ended_pods(tx)
        # Only this process may know that these existed, and it may not lead for long.
        departed = [name for name in await attempts.open_pods(tx) if name in context.cache.pods.departed]
    comparison = _Comparison(context, rolled_back=after_rollback)
    for kind in (JOB, FLOW):
        await catch_up(kind, await comparison.differences(kind))
    pods = [name for name, pod in context.cache.pods.objects.items() if not (name in ended and pod.at_rest)]
    await _in_batches(pods, partial(_adopt, context), track.changes)
    # A result that an object shows goes before what its pod suggests: it may have been stopped.
    await catch_up(RUN, runs := await comparison.differences(RUN))
    await _in_batches([*dict.fromkeys([*pods, *departed])], track.track, track.changes)
    # After the runs of their tasks, whose results they take.
    await catch_up(CYCLE, cycles := await comparison.differences(CYCLE))
    # These two may fire, so they wait until every run in the cluster is known.
    await catch_up(CALENDAR, await comparison.differences(CALENDAR))
    latest = _latest_runs(context, pods, {RUN: runs, CYCLE: cycles})
    await catch_up(SCHEDULE, await comparison.differences(SCHEDULE, latest), latest)
    await catch_up(SCHEDULE, await _revive_schedules(context), latest)
    async with context.db.transaction() as tx:
        await attempts.review_stopping_now(tx)
        if comparison.rolled_back:
            await unpublished.mark_all(tx)


async def _in_batches(
    names: Sequence[Name], handle: Callable[[list[Name]], Awaitable[object]], later: Changes
) -> None:
    for start in range(0, len(names), BATCH):
        later.add(await handle_apart(list(names[start : start + BATCH]), handle))


async def _adopt(context: Context, names: list[Name]) -> None:
    async with context.db.transaction() as tx:
        known = await attempts.ATTEMPTS.get(tx, (name.name for name in names))
        pods = (context.cache.pods.objects.get(name) for name in names if name.name not in known)
        await adopt(tx, context.cache, list(filter(None, pods)))


class _Comparison:
    """Compares the database with the cluster, one kind at a time."""

    def __init__(self, context: Context, *, rolled_back: bool) -> None:
        self._context = context
        self.rolled_back = rolled_back
        """Whether the cluster is known to be older than the database, as it is after a restore of etcd."""

    async def differences(self, kind: Kind, latest_runs: Mapping[str, datetime] | None = None) -> list[Name]:
        """The objects to sync: the deleted first, then the others by age."""
        context, store = self._context, self._context.cache.custom_objects[kind]
        async with context.db.transaction() as tx:
            known = await inventory.known(tx, kind.name)
        # Where the database knows more than the mirror, the mirror may be the one that is behind.
        doubtful = [
            name
            for name, row in known.items()
            if (shown := store.objects.get(name)) is None or shown.uid != row.uid or _is_older(shown, row)
        ]
        served = context.options.namespaces
        await refresh_all(
            context.api, store, (name for name in doubtful if not served or name.namespace in served)
        )
        self.rolled_back |= any(
            _is_older(store.objects[name], known[name]) for name in doubtful if name in store.objects
        )
        missing = [name for name in doubtful if name not in store.objects]
        if self.rolled_back and kind in (RUN, CYCLE):
            # Nobody deleted these objects, so Rota's own runs go on and get new ones.
            async with context.db.transaction() as tx:
                await run_rows.forget_own_objects(tx, [known[name].uid for name in missing])
        changed = [
            shown
            for name, shown in store.objects.items()
            if _differs(shown, known.get(name), latest_runs or {})
        ]
        changed.sort(key=lambda shown: (shown.create_time, shown.version))
        return [*missing, *(shown.key for shown in changed)]


def _is_older(custom_object: CustomObject, row: Known) -> bool:
    """Whether the object is an earlier version than Rota has read, or lacks a result that Rota has written."""
    if custom_object.uid != row.uid:
        return False
    return custom_object.version < row.version or (
        row.result_published and not run_objects.shows_result(custom_object)
    )


async def _revive_schedules(context: Context) -> list[Name]:
    """Take up the schedules that the database knows as deleted, and that a restore of etcd has brought back."""
    store = context.cache.custom_objects[SCHEDULE]
    async with context.db.transaction() as tx:
        deleted = await triggers.deleted_names(tx)

    def present() -> dict[str, Name]:
        return {
            uid: name
            for uid, name in deleted.items()
            if name in store.objects and store.objects[name].uid == uid
        }

    await refresh_all(context.api, store, present().values())
    if revived := present():
        async with context.db.transaction() as tx:
            await triggers.revive(tx, revived)
    return list(revived.values())


def _differs(custom_object: CustomObject, row: Known | None, latest_runs: Mapping[str, datetime]) -> bool:
    # A spec that was invalid gets another look, because the last leader may have been of an older release.
    if row is None or row.uid != custom_object.uid or row.invalid or custom_object.version < row.version:
        return True
    if custom_object.kind == RUN.name:
        stop = StopLevel.of(custom_object.spec.get("stop")) if row.through is None else StopLevel.NONE
        return row.through is None and (stop > row.stop or run_objects.shows_result(custom_object))
    if custom_object.kind == CYCLE.name:
        left_queue = "startTime" in custom_object.status or run_objects.shows_result(custom_object)
        return (row.through is None and left_queue) or row.generation != custom_object.generation
    if custom_object.kind == FLOW.name and custom_object.status.get("lastCycle") != row.last_cycle:
        return True
    if row.generation != custom_object.generation or row.pause != custom_object.pause:
        return True
    if row.through is None:
        return False
    done = (schedule_objects.shown_as_done(custom_object.status), latest_runs.get(custom_object.uid))
    return any(time > row.through for time in done if time)


def _latest_runs(
    context: Context, pods: Iterable[Name], runs: Mapping[Kind, Iterable[Name]]
) -> dict[str, datetime]:
    cache = context.cache
    identities = [
        *(identify_pod(pod.identity, *name) for name in pods if (pod := cache.pods.objects.get(name))),
        *(
            identify_object(one.identity, one.name)
            for kind, names in runs.items()
            for name in names
            if (one := cache.custom_objects[kind].objects.get(name))
        ),
    ]
    in_order = sorted(filter(None, identities), key=lambda identity: identity.scheduled_time)
    return {one.schedule_uid: one.scheduled_time for one in in_order if one.schedule_uid}
