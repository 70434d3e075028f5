"""The sync loop, which copies changed objects from the cache into the database in idempotent batches."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.resources.kinds import CALENDAR, CYCLE, FLOW, JOB, JOB_TRIGGER, POOL, RUN, SCHEDULE, Kind
from rota.scheduler.runtime.batches import Batch, BatchSplitError
from rota.scheduler.runtime.changes import Changes
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import IMMEDIATELY, Loop
from rota.scheduler.sync.calendars import CalendarSync
from rota.scheduler.sync.cycles import sync_cycles
from rota.scheduler.sync.jobs import sync_jobs
from rota.scheduler.sync.pools import sync_pools
from rota.scheduler.sync.runs import sync_runs
from rota.scheduler.sync.schedules import sync_schedules
from rota.scheduler.triggers.recording import sync_job_triggers

# A kind comes before the kinds that refer to it.
_KINDS_IN_SYNC_ORDER = (CALENDAR, POOL, JOB, FLOW, JOB_TRIGGER, SCHEDULE, RUN, CYCLE)


class SyncLoop(Loop):
    loop_name = LoopName.SYNC
    min_interval = 0.02

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.changes = {
            kind: Changes(kind.name, self.add_batcher(), self.wake) for kind in _KINDS_IN_SYNC_ORDER
        }
        self._calendars = CalendarSync(context.cache.custom_objects[SCHEDULE].objects)

    async def step(self) -> float | None:
        unfinished: set[str] = set()
        for kind, changes in self.changes.items():
            with suppress(BatchSplitError):
                await changes.handle_batch(partial(self.sync, kind), skip_namespaces=unfinished)
            # A namespace finishes these kinds first, because objects of the later kinds may refer to them.
            if kind in (CALENDAR, POOL, JOB, FLOW, JOB_TRIGGER):
                unfinished |= changes.waiting_namespaces
        return IMMEDIATELY if any(changes.waiting_namespaces for changes in self.changes.values()) else None

    async def sync(
        self,
        kind: Kind,
        batch: Batch,
        names: Sequence[Name],
        last_recovered_due_times: Mapping[str, datetime] | None = None,
    ) -> list[Name]:
        """Sync the named objects of one kind, and return the names of those that need another batch.

        Recovery passes `last_recovered_due_times`: for each schedule UID, the latest due time that has a run in the
        cluster.
        """
        tx = batch.tx
        objects = {name: self.context.cache.custom_objects[kind].objects.get(name) for name in names}
        if kind is CALENDAR:
            return await self._calendars.sync(batch, objects)
        if kind is SCHEDULE:
            await sync_schedules(tx, objects, last_recovered_due_times or {})
        elif kind is POOL:
            await sync_pools(tx, objects, self.context.options.own_namespace)
        elif kind is JOB_TRIGGER:
            await sync_job_triggers(tx, objects)
        elif kind is RUN:
            await sync_runs(tx, self.context, objects)
        elif kind is CYCLE:
            await sync_cycles(tx, self.context, objects)
        else:
            await sync_jobs(tx, kind, objects, self.context.cache.custom_objects[kind].was_orphaned)
        return []
