"""Runs one term of leadership: first recovery, and then every loop until the term ends."""

import asyncio
from collections.abc import Callable

from rota.scheduler.cleanup.expire import ExpireLoop
from rota.scheduler.cleanup.sweep import SweepLoop
from rota.scheduler.cleanup.trim import TrimLoop
from rota.scheduler.dispatch.loop import DispatchLoop
from rota.scheduler.dispatch.waiting_runs import QueueLoop
from rota.scheduler.fire.loop import FireLoop
from rota.scheduler.flows.advance import AdvanceLoop
from rota.scheduler.flows.verify import VerifyLoop
from rota.scheduler.launch.check_templates import CheckLoop
from rota.scheduler.launch.loop import LaunchLoop
from rota.scheduler.notify.delivery import NotifyLoop
from rota.scheduler.notify.monitor import MonitorLoop
from rota.scheduler.prestart.loop import PrestartLoop
from rota.scheduler.publish.loop import PublishLoop
from rota.scheduler.publish.repeats import RepeatLoop
from rota.scheduler.publish.set_aside import TellLoop
from rota.scheduler.recovery.recover import recover
from rota.scheduler.runtime.context import Context
from rota.scheduler.sync.loop import SyncLoop
from rota.scheduler.sync.namespaces import NamespaceCheck
from rota.scheduler.track.collect_logs import CollectLoop
from rota.scheduler.track.count_batch_jobs import CountLoop
from rota.scheduler.track.loop import TrackLoop
from rota.scheduler.track.read_events import InspectLoop
from rota.scheduler.track.stop_pods import StopLoop
from rota.scheduler.triggers.judge_loop import JudgeLoop
from rota.scheduler.triggers.react_loop import ReactLoop
from rota.telemetry import metrics

_LOOPS = (
    FireLoop,
    DispatchLoop,
    LaunchLoop,
    PrestartLoop,
    QueueLoop,
    StopLoop,
    CollectLoop,
    CheckLoop,
    PublishLoop,
    TellLoop,
    ExpireLoop,
    SweepLoop,
    TrimLoop,
    InspectLoop,
    CountLoop,
    MonitorLoop,
    NotifyLoop,
    AdvanceLoop,
    VerifyLoop,
    ReactLoop,
    JudgeLoop,
    RepeatLoop,
)


async def lead(context: Context, on_recovered: Callable[[], None], *, after_rollback: bool) -> None:
    """Recover, call `on_recovered`, and run the loops. This ends only by cancellation or an exception."""
    # These two loops are created first, because recovery uses them and they must not miss a change.
    cache, sync, track = context.cache, SyncLoop(context), TrackLoop(context)
    namespace_check = NamespaceCheck(context, {kind: changes.add for kind, changes in sync.changes.items()})
    cache.listen(namespace_check.listeners, track.note_changes)
    try:
        await namespace_check.check_cached_objects()
        await recover(context, sync, track, after_rollback=after_rollback)
        on_recovered()
        async with asyncio.TaskGroup() as group:
            group.create_task(namespace_check.run())
            for loop in (*(loop_class(context) for loop_class in _LOOPS), sync, track):
                group.create_task(loop.run(), name=loop.loop_name)
    finally:
        cache.listen({}, None)
        metrics.ITEMS_SET_ASIDE.set(0)
        metrics.LOG_WAIT.set(0)
        metrics.JOBS_HELD_BACK.set(0)
        await context.releases.close()
        await track.close()
