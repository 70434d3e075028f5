"""Turns due times into runs and skips, in the transaction that advances their triggers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.loop_names import LoopName
from rota.model.trigger import Trigger
from rota.policy.fire import firing
from rota.policy.fire.firing import Firing, LoadedSchedule
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.sync import schedule_objects
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import record_skips
from rota.scheduler.runtime.loading import load_jobs_by_id, load_schedules
from rota.scheduler.runtime.loop import BATCH, Loop, soonest
from rota.store import runs, triggers
from rota.store.leader import Tx
from rota.telemetry import polls

_RUNS_PER_PASS = 500
# Still more than can be launched, and another namespace's tick waits for a shorter pass.
_BATCH_IN_BURST = 100
# Objects may be applied in any order, and a one-off must not be spent before its Job has arrived.
_WAIT_FOR_REFERENCES = timedelta(seconds=10)
_LOOK_AGAIN = timedelta(milliseconds=200)


class Fire(Loop):
    loop_name = LoopName.FIRE
    pace_in_burst = 0.12

    async def step(self) -> float | None:
        async with self.context.db.transaction() as tx:
            if due := await triggers.due(tx, _BATCH_IN_BURST if self.context.in_burst else BATCH):
                advanced = await fire_triggers(tx, due)
                await triggers.TRIGGERS.update(tx, advanced, *triggers.PROGRESS)
                await triggers.mark_unpublished(tx, advanced)
            polls.record(tx.now, due)
            return soonest(tx, await triggers.TRIGGERS.earliest(tx, "next_due"))


async def fire_triggers(
    tx: Tx, due: Sequence[Trigger], final: dict[str, datetime] | None = None
) -> list[Trigger]:
    """Returns them advanced, for the caller to save. `final` gives, by UID, when their specs end."""
    schedules = await load_schedules(tx, due)
    loaded_jobs = await load_jobs_by_id(tx, (trigger.job_id for trigger in due))
    firings: list[Firing] = []
    count = 0
    for trigger in due:
        schedule, loaded_job = schedules.get(trigger.uid), loaded_jobs.get(trigger.job_id or 0)
        if schedule is None or loaded_job is None:
            firings.append(Firing(replace(trigger, next_due=None)))
        elif final:
            firings.append(firing.fire(trigger, schedule, loaded_job.job, tx.now, final=final[trigger.uid]))
        elif _awaits_references(trigger, schedule, loaded_job, tx.now):
            firings.append(Firing(replace(trigger, next_due=tx.now + _LOOK_AGAIN)))
        elif count < _RUNS_PER_PASS:
            firings.append(firing.fire(trigger, schedule, loaded_job.job, tx.now))
            count += len(firings[-1].runs)
    return await _record(tx, firings, loaded_jobs)


async def past_found_runs(
    tx: Tx, given: Sequence[Trigger], latest_runs: Mapping[str, datetime]
) -> list[Trigger]:
    """Returns them all, advanced to the latest run that a restored database has taken from the cluster.

    Runs get their pods and objects in no fixed order, so an earlier due time may have left no trace.
    """
    if not (behind := [one for one in given if latest_runs.get(one.uid, one.cursor) > one.cursor]):
        return list(given)
    schedules, loaded_jobs = (
        await load_schedules(tx, behind),
        await load_jobs_by_id(tx, (one.job_id for one in behind)),
    )
    found = await runs.due_times_past_cursors(tx, behind)
    firings = [
        firing.fire_between(one, schedules[one.uid], loaded_jobs[one.job_id], tx.now, found.get(one.uid, ()))
        for one in behind
        if one.uid in schedules and one.job_id in loaded_jobs
    ]
    advanced = {one.uid: one for one in await _record(tx, firings, loaded_jobs)}
    return [schedule_objects.past_run(advanced.get(one.uid, one), latest_runs.get(one.uid)) for one in given]


async def _record(tx: Tx, firings: Sequence[Firing], loaded_jobs: dict[int, LoadedJob]) -> list[Trigger]:
    await record_skips(tx, (skip for one in firings for skip in one.skips), loaded_jobs)
    arrivals = sorted((run for one in firings for run in one.runs), key=lambda run: run.scheduled_time)
    latest = {run.schedule_uid: run.scheduled_time for run in await enqueue(tx, arrivals, loaded_jobs)}
    return [
        replace(one.trigger, last_schedule_time=latest.get(one.trigger.uid, one.trigger.last_schedule_time))
        for one in firings
    ]


def _awaits_references(
    trigger: Trigger, schedule: LoadedSchedule, loaded_job: LoadedJob, now: datetime
) -> bool:
    missing = loaded_job.job.uid is None or schedule.missing_calendar or loaded_job.missing_calendar
    return bool(schedule.spec.at and missing) and now < trigger.create_time + _WAIT_FOR_REFERENCES
