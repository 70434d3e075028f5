"""One term of leadership: recover, then run every loop until it ends."""

import asyncio
from collections.abc import Callable

from rota.scheduler.cleanup.expire import Expire
from rota.scheduler.cleanup.sweep import Sweep
from rota.scheduler.dispatch.loop import Dispatch
from rota.scheduler.dispatch.waiting_runs import Queue
from rota.scheduler.fire.loop import Fire
from rota.scheduler.flows.advance import Advance
from rota.scheduler.flows.verify import Verify
from rota.scheduler.launch.check_templates import Check
from rota.scheduler.launch.loop import Launch
from rota.scheduler.publish.loop import Publish
from rota.scheduler.publish.notify import Notify
from rota.scheduler.recovery.recover import recover
from rota.scheduler.runtime.context import Context
from rota.scheduler.sync import Sync
from rota.scheduler.track.collect_logs import Collect
from rota.scheduler.track.loop import Track
from rota.scheduler.track.stop_pods import Stop

_LOOPS = (
    Fire,
    Dispatch,
    Launch,
    Queue,
    Stop,
    Collect,
    Check,
    Publish,
    Expire,
    Sweep,
    Notify,
    Advance,
    Verify,
)


async def lead(context: Context, recovered: Callable[[], None], *, after_rollback: bool) -> None:
    """Ends only by being cancelled, or with an exception group."""
    cache, sync, track = context.cache, Sync(context), Track(context)
    cache.listen(sync.changes, track.changes)
    try:
        await recover(context, sync, track, after_rollback=after_rollback)
        recovered()
        async with asyncio.TaskGroup() as group:
            for loop in (*(kind(context) for kind in _LOOPS), sync, track):
                group.create_task(loop.run(), name=loop.loop_name)
    finally:
        cache.listen({}, None)
        await track.close()
