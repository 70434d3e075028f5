"""Works out, for each unpublished mark, what the cluster should show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from rota.model.custom_object import Name, Pause
from rota.model.reasons import Reason
from rota.model.run import Origin, Run
from rota.model.trigger import Trigger
from rota.policy.jobs import pauses
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.publish import statuses
from rota.resources.kinds import CALENDAR, CYCLE, FLOW, KINDS, RUN, SCHEDULE, Kind
from rota.scheduler.flows.statuses import cycle_statuses, flow_status
from rota.scheduler.runtime.context import Options
from rota.scheduler.runtime.loading import load_jobs_by_id, load_schedules
from rota.store import calendars, jobs, queue, runs, skips, triggers
from rota.store.leader import Tx
from rota.store.unpublished import Mark, Subject

Json = dict[str, Any]

OBJECTS_AHEAD_OF_A_STATUS = 50

_KINDS = {kind.name: kind for kind in KINDS}


@dataclass(frozen=True, slots=True)
class Publication:
    kind: Kind
    name: Name
    uid: str | None
    status: Json
    again_at: datetime | None = None
    """When the status changes by itself, as a pause does."""
    trigger: Trigger | None = None
    run: Run | None = None
    new_object: Json | None = None
    ahead: Sequence["Publication"] = ()
    """Objects to create first. A database that is rebuilt takes a schedule's status for the truth."""


async def publications_for(
    tx: Tx, marks: Sequence[Mark], options: Options
) -> dict[tuple[Subject, str], Publication]:
    """A mark whose subject is gone has none."""
    keys = {subject: [mark.key for mark in marks if mark.subject is subject] for subject in Subject}
    found = {
        Subject.TRIGGER: await _of_triggers(tx, keys[Subject.TRIGGER]),
        Subject.JOB: await _of_jobs(tx, keys[Subject.JOB], options),
        Subject.RUN: await _of_runs(tx, keys[Subject.RUN]),
        Subject.CALENDAR: await _of_calendars(tx, keys[Subject.CALENDAR]),
    }
    return {(subject, key): one for subject, by_key in found.items() for key, one in by_key.items()}


async def _of_jobs(tx: Tx, keys: Sequence[str], options: Options) -> dict[str, Publication]:
    if not keys:
        return {}
    loaded_jobs, found = await load_jobs_by_id(tx, map(int, keys)), {}
    next_runs = await jobs.next_run_times(tx, loaded_jobs)
    for job, loaded_job in (
        (loaded_job.job, loaded_job) for loaded_job in loaded_jobs.values() if loaded_job.job.uid
    ):
        receivers = [name for name, one in options.receivers.items() if one.serves(job.namespace)]
        if job.kind == FLOW.name:
            status = await flow_status(tx, loaded_job, next_runs[job.id], receivers)
        else:
            status = statuses.job_status(loaded_job, next_runs[job.id], receivers, tx.now)
        found[str(job.id)] = Publication(_KINDS[job.kind], job.key, job.uid, status, _end_of(job.pause, tx))
    return found


async def _of_triggers(tx: Tx, uids: Sequence[str]) -> dict[str, Publication]:
    if not (live := [one for one in (await triggers.TRIGGERS.get(tx, uids)).values() if not one.delete_time]):
        return {}
    schedules, loaded_jobs = (
        await load_schedules(tx, live),
        await load_jobs_by_id(tx, (one.job_id for one in live)),
    )
    last_skips = await skips.latest(tx, uids)
    deferred = await queue.first_deferred(tx, [one.uid for one in live if one.calendars])
    ahead = await _objects_owed(tx, uids, loaded_jobs)
    found, moved = {}, []
    for trigger in live:
        schedule, loaded_job, start = (
            schedules.get(trigger.uid),
            loaded_jobs.get(trigger.job_id or 0),
            deferred.get(trigger.uid),
        )
        next_run = statuses.next_run_time(trigger, schedule, loaded_job, start)
        status = statuses.schedule_status(
            trigger, schedule, loaded_job, next_run, last_skips.get(trigger.uid), tx.now
        )
        again_at = min(filter(None, (start, _end_of(trigger.pause, tx))), default=None)
        found[trigger.uid] = Publication(
            SCHEDULE, trigger.key, trigger.uid, status, again_at, trigger=trigger, ahead=ahead[trigger.uid]
        )
        if next_run != trigger.next_run:
            moved.append(replace(trigger, next_run=next_run))
    await triggers.TRIGGERS.update(tx, moved, "next_run")
    await jobs.mark_unpublished(
        tx, (loaded_jobs[one.job_id].job for one in moved if one.job_id in loaded_jobs)
    )
    return found


async def _objects_owed(
    tx: Tx, uids: Sequence[str], loaded_jobs: Mapping[int, LoadedJob]
) -> dict[str, list[Publication]]:
    owed: dict[str, list[Publication]] = {uid: [] for uid in uids}
    for run in await runs.without_objects(tx, uids, OBJECTS_AHEAD_OF_A_STATUS):
        if run.schedule_uid and (loaded_job := loaded_jobs.get(run.job_id)) and loaded_job.job.uid:
            owed[run.schedule_uid].append(_of_run(run, {}, loaded_job.job.uid))
    return owed


def _of_run(run: Run, status: Json, owner_uid: str | None) -> Publication:
    new_object = statuses.run_object(run, owner_uid) if owner_uid else None
    name = Name(run.namespace, run.name)
    return Publication(CYCLE if run.is_cycle else RUN, name, run.uid, status, run=run, new_object=new_object)


async def _of_runs(tx: Tx, keys: Sequence[str]) -> dict[str, Publication]:
    found = await runs.RUNS.get(tx, keys)
    unmade = {key for key, run in found.items() if _deserves_an_object(run)}
    owners = await jobs.JOBS.get(tx, (found[key].job_id for key in unmade))
    of_cycles = await cycle_statuses(tx, [key for key, run in found.items() if run.is_cycle])
    return {
        key: _of_run(
            run,
            of_cycles[key] if run.is_cycle else statuses.run_status(run),
            owners[run.job_id].uid if key in unmade else None,
        )
        for key, run in found.items()
    }


def _deserves_an_object(run: Run) -> bool:
    if run.origin is Origin.CHECK and (run.wake_at or run.reason is Reason.NOT_YET):
        return False  # it may be asked every minute, all night
    return run.is_own and run.uid is None and (run.kept or not run.phase.finished)


async def _of_calendars(tx: Tx, uids: Sequence[str]) -> dict[str, Publication]:
    found = await calendars.CALENDARS.get(tx, uids)
    return {
        uid: Publication(CALENDAR, one.key, uid, statuses.calendar_status(one)) for uid, one in found.items()
    }


def _end_of(pause: Pause | None, tx: Tx) -> datetime | None:
    return pause.until if pause and pauses.in_force(pause, tx.now) else None
