"""One term of leadership: recover, then run every loop until it ends."""

import asyncio
from collections.abc import Callable

from rota.scheduler.check import Check
from rota.scheduler.collect import Collect
from rota.scheduler.context import Context
from rota.scheduler.dispatch import Dispatch
from rota.scheduler.expire import Expire
from rota.scheduler.fire import Fire
from rota.scheduler.flows.advance import Advance
from rota.scheduler.flows.verify import Verify
from rota.scheduler.launch import Launch
from rota.scheduler.notify import Notify
from rota.scheduler.publish import Publish
from rota.scheduler.queue import Queue
from rota.scheduler.recover import recover
from rota.scheduler.stop import Stop
from rota.scheduler.sweep import Sweep
from rota.scheduler.sync import Sync
from rota.scheduler.track import Track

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
    mirror, sync, track = context.mirror, Sync(context), Track(context)
    mirror.listen(sync.changes, track.changes)
    try:
        await recover(context, sync, track, after_rollback=after_rollback)
        recovered()
        async with asyncio.TaskGroup() as group:
            for loop in (*(kind(context) for kind in _LOOPS), sync, track):
                group.create_task(loop.run(), name=loop.duty)
    finally:
        mirror.listen({}, None)
        await track.close()
