"""The fire loop, which turns due times into runs and skips.

The same transaction advances the triggers, so each due time fires exactly once.
"""

from rota.model.loop_names import LoopName
from rota.scheduler.fire.ticks import fire_triggers
from rota.scheduler.runtime.loop import BATCH_SIZE, Loop, earliest_on_monotonic_clock
from rota.store import triggers
from rota.telemetry import polls

# In a burst, a smaller batch still fires more than can be launched. Passes are shorter, so another namespace's
# tick waits less.
_BATCH_SIZE_IN_BURST = 100


class FireLoop(Loop):
    loop_name = LoopName.FIRE
    min_interval_in_burst = 0.12

    async def step(self) -> float | None:
        async with self.context.db.transaction() as tx:
            if due_triggers := await triggers.due(
                tx, _BATCH_SIZE_IN_BURST if self.context.in_burst else BATCH_SIZE
            ):
                advanced = await fire_triggers(tx, due_triggers)
                await triggers.TRIGGERS.update(tx, advanced, *triggers.PROGRESS)
                await triggers.mark_unpublished(tx, advanced)
            polls.record(tx.now, due_triggers)
            return earliest_on_monotonic_clock(tx, await triggers.TRIGGERS.earliest(tx, "next_due"))
