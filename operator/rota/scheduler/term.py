"""Runs one term of leadership: first recovery, and then every loop until the term ends."""

import asyncio
import time
from collections.abc import Callable, Sequence

from rota.model.loop_names import LoopName
from rota.resources.kinds import WORKER
from rota.scheduler.cleanup.delete_finished import DeleteFinished
from rota.scheduler.cleanup.expire_history import ExpireHistory
from rota.scheduler.cleanup.trim_storage import TrimStorage
from rota.scheduler.dispatch.loop import DispatchRuns
from rota.scheduler.dispatch.waiting_runs import UpdateQueues
from rota.scheduler.fire.loop import FireTicks
from rota.scheduler.flows.advance_cycles import AdvanceCycles
from rota.scheduler.flows.validate_flows import ValidateFlows
from rota.scheduler.launch.loop import LaunchAttempts
from rota.scheduler.launch.validate_templates import ValidateTemplates
from rota.scheduler.notify.delivery import DeliverNotifications
from rota.scheduler.notify.estimate_finish_times import EstimateFinishTimes
from rota.scheduler.notify.stuck_and_late import RaiseStuckAndLate
from rota.scheduler.prestart.loop import HoldPods
from rota.scheduler.publish.loop import PublishStatuses
from rota.scheduler.publish.repeats import PublishRepeats
from rota.scheduler.publish.set_aside import PublishSetAside
from rota.scheduler.recovery.recover import recover
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.duty import Duty
from rota.scheduler.sync.loop import SyncObjects
from rota.scheduler.sync.namespaces import NamespaceCheck
from rota.scheduler.track.collect_events import CollectEvents
from rota.scheduler.track.collect_logs import CollectLogs
from rota.scheduler.track.count_batch_jobs import CountBatchJobs
from rota.scheduler.track.loop import TrackAttempts
from rota.scheduler.track.stop_attempts import StopAttempts
from rota.scheduler.triggers.start_runs import StartAfterTriggers
from rota.scheduler.triggers.validate_triggers import ValidateTriggers
from rota.scheduler.workers.desk import Desk
from rota.scheduler.workers.scale_workers import ScaleWorkers
from rota.scheduler.workers.submissions import AdmitSubmissions
from rota.scheduler.workers.track_workers import TrackWorkers
from rota.telemetry import metrics

# Each duty names its loop.
_OTHER_DUTIES = (
    FireTicks,
    HoldPods,
    StopAttempts,
    CollectLogs,
    CollectEvents,
    UpdateQueues,
    RaiseStuckAndLate,
    EstimateFinishTimes,
    CountBatchJobs,
    AdvanceCycles,
    StartAfterTriggers,
    ValidateTemplates,
    ValidateFlows,
    ValidateTriggers,
    PublishStatuses,
    PublishRepeats,
    PublishSetAside,
    ExpireHistory,
    DeleteFinished,
    TrimStorage,
    DeliverNotifications,
)


async def lead(context: Context, on_recovered: Callable[[Desk], None], *, after_rollback: bool) -> None:
    """Recover, call `on_recovered`, and run the loops. This ends only by cancellation or an exception."""
    context.db.memory.names_are_checked = context.options.names_are_checked
    launch = LaunchAttempts(context)
    # Recovery uses these two, and they must not miss a change meanwhile.
    sync = SyncObjects(context)
    track = TrackAttempts(context)
    track_workers = TrackWorkers(context)
    scale_workers = ScaleWorkers(context)
    submissions = AdmitSubmissions(context)
    desk = Desk(context, submissions)
    duties: list[Duty] = [launch, sync, submissions, track_workers, track, scale_workers]
    namespace_check = NamespaceCheck(context, {kind: changes.add for kind, changes in sync.changes.items()})
    context.cache.listen(
        {**namespace_check.listeners, WORKER: scale_workers.changes.add},
        lambda names: track.changes.add(context.pod_executor.with_news(names)),
        scale_workers.note_changed_pods,
    )
    try:
        await namespace_check.check_cached_objects()
        await recover(context, sync, track, after_rollback=after_rollback)
        await track_workers.recover()
        dispatch = DispatchRuns(context, launch)
        context.dispatch_at_once = dispatch.at_once
        duties += [dispatch, *(duty_class(context) for duty_class in _OTHER_DUTIES)]
        on_recovered(desk)
        async with asyncio.TaskGroup() as group:
            group.create_task(namespace_check.run())
            for loop_name in LoopName:
                own_duties = [duty for duty in duties if duty.loop_name is loop_name]
                group.create_task(_run_loop(context, loop_name, own_duties), name=loop_name)
            for duty in duties:
                group.create_task(duty.run_in_background())
    finally:
        context.cache.listen({})
        desk.watches.close()
        metrics.ITEMS_SET_ASIDE.set(0)
        metrics.LOG_WAIT.set(0)
        metrics.JOBS_HELD_BACK.set(0)
        await asyncio.gather(context.held_pods.releases.close(), *(duty.close() for duty in duties))


async def _run_loop(context: Context, loop_name: LoopName, duties: Sequence[Duty]) -> None:
    while True:
        # This yields even if a pass is due, because a pass that needs no SQL would never do so.
        await context.alarms.sleep(loop_name, until=min(duty.next_pass_time for duty in duties))
        for duty in duties:
            if duty.next_pass_time <= time.monotonic():
                await duty.make_pass()
