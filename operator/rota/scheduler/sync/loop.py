"""The sync loop, which copies changed objects from the cache into the database in idempotent batches."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

from rota.kube.cache import Changes
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.resources.kinds import CALENDAR, CYCLE, FLOW, JOB, RUN, SCHEDULE, Kind
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import IMMEDIATELY, Loop, handle_changes
from rota.scheduler.sync.calendars import sync_calendars
from rota.scheduler.sync.cycles import sync_cycles
from rota.scheduler.sync.jobs import sync_jobs
from rota.scheduler.sync.runs import sync_runs
from rota.scheduler.sync.schedules import sync_schedules

# A kind comes before the kinds that refer to it.
_KINDS_IN_SYNC_ORDER = (CALENDAR, JOB, FLOW, SCHEDULE, RUN, CYCLE)


class SyncLoop(Loop):
    loop_name = LoopName.SYNC
    min_interval = 0.02

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.changes = {kind: Changes(self.wake) for kind in _KINDS_IN_SYNC_ORDER}

    async def step(self) -> float | None:
        for kind, changes in self.changes.items():
            await handle_changes(changes, partial(self.sync, kind))
            # Finish these kinds first, because objects of the later kinds may refer to them.
            if changes and kind in (CALENDAR, JOB, FLOW):
                break
        return IMMEDIATELY if any(self.changes.values()) else None

    async def sync(
        self,
        kind: Kind,
        names: Sequence[Name],
        last_recovered_due_times: Mapping[str, datetime] | None = None,
    ) -> None:
        """Sync the named objects of one kind in one transaction.

        Recovery passes `last_recovered_due_times`: for each schedule UID, the latest due time that has a run in the
        cluster.
        """
        async with self.context.db.transaction() as tx:
            objects = {name: self.context.cache.custom_objects[kind].objects.get(name) for name in names}
            if kind is CALENDAR:
                await sync_calendars(tx, objects, self.context.cache.custom_objects[SCHEDULE].objects)
            elif kind is SCHEDULE:
                await sync_schedules(tx, objects, last_recovered_due_times or {})
            elif kind is RUN:
                await sync_runs(tx, objects)
            elif kind is CYCLE:
                await sync_cycles(tx, objects)
            else:
                await sync_jobs(tx, kind, objects)
