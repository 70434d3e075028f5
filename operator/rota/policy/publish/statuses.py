"""The status that each kind of object should show."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from rota.model.custom_object import Pause, Why
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.model.text import storable
from rota.model.trigger import Calendar, Skip, Trigger
from rota.policy.fire.firing import LoadedSchedule
from rota.policy.jobs import parameters, pauses
from rota.policy.jobs.loaded_job import LoadedJob, why_no_calendar
from rota.policy.runs.identity import IDENTITY, ORIGIN_LABEL, identity_of, labels_of, owned_by
from rota.resources.base import API_VERSION
from rota.resources.durations import format_duration
from rota.resources.errors import SpecError
from rota.resources.kinds import CYCLE, FLOW, JOB, RUN
from rota.resources.values import format_instant

Json = dict[str, Any]

_CHECKING = Why(Reason.CHECKING, "The template awaits its dry run, which delays no launch")
_VALID = Why(Reason.VALID)
_TENTH = timedelta(milliseconds=100)


def job_status(
    loaded_job: LoadedJob,
    next_run: datetime | None,
    receivers: Collection[str],
    now: datetime,
    unready: Why | None = None,
) -> Json:
    """`unready` is what a flow lacks."""
    job, pause = loaded_job.job, pauses.in_force(loaded_job.job.pause, now)
    unknown = (
        [rule.receiver for rule in loaded_job.spec.notify if rule.receiver not in receivers]
        if loaded_job.spec
        else []
    )
    problems = (
        _edit_problem(job.problem, older_in_force=job.spec is not None and job.spec == job.proven_spec),
        pauses.pause_problem(job.pause),
        why_no_calendar(loaded_job.missing_calendar) if loaded_job.missing_calendar else None,
        Why(Reason.RECEIVER_NOT_FOUND, f"notify: no receiver {unknown[0]} serves this namespace")
        if unknown
        else None,
        _CHECKING if job.check_at else unready,
    )
    average = job.average_duration
    return _status(
        _ready(job.generation, next(filter(None, problems), _VALID)),
        running=job.running,
        queued=job.queued,
        waitingReason=job.hold.reason if job.ready else None,
        lastRun=job.last_run
        and job.last_run.as_written() | {"finishTime": _instant(job.last_run.finish_time)},
        lastSuccessTime=job.last_success_time,
        averageDuration=None if average is None else format_duration(average - average % _TENTH),
        nextRunTime=next_run,
        pause=_pause(pause),
    )


def next_run_time(
    trigger: Trigger, schedule: LoadedSchedule | None, loaded_job: LoadedJob | None, deferred: datetime | None
) -> datetime | None:
    """`deferred` is the start of its earliest tick that waits for a calendar."""
    if schedule is None or loaded_job is None or trigger.next_due is None or schedule.missing_calendar:
        return deferred
    if loaded_job.job.suspended:
        return None
    ends = [
        pause.until - timedelta(microseconds=1) for pause in (trigger.pause, loaded_job.job.pause) if pause
    ]
    coming = schedule.timetable.next_run_after(max([trigger.cursor, *ends]))
    return min(filter(None, (coming, deferred)), default=None)


def schedule_status(
    trigger: Trigger,
    schedule: LoadedSchedule | None,
    loaded_job: LoadedJob | None,
    next_run: datetime | None,
    skip: Skip | None,
    now: datetime,
) -> Json:
    problems = (
        _edit_problem(trigger.problem, older_in_force=schedule is not None),
        pauses.pause_problem(trigger.pause),
        why_no_calendar(schedule.missing_calendar) if schedule and schedule.missing_calendar else None,
        _target_problem(schedule, loaded_job) if schedule and loaded_job else None,
    )
    return _status(
        _ready(trigger.generation, next(filter(None, problems), _VALID)),
        summary=schedule and schedule.timetable.summary + (" (suspended)" if trigger.suspended else ""),
        nextRunTime=next_run,
        lastScheduleTime=trigger.last_schedule_time,
        lastSkip=skip and {"time": _instant(skip.last_time), "reason": skip.reason, "count": skip.count},
        pause=_pause(pauses.in_force(trigger.pause, now)),
    )


def calendar_status(calendar: Calendar) -> Json:
    problem = _edit_problem(calendar.problem, older_in_force=calendar.spec is not None)
    return _ready(calendar.generation, problem or _VALID)


def run_status(run: Run) -> Json:
    reason = run.reason or run.phase
    succeeded = str(run.phase.successful) if run.phase.finished else "Unknown"
    conditions = [
        {"type": "Finished", "status": str(run.phase.finished), "reason": reason},
        {"type": "Succeeded", "status": succeeded, "reason": reason},
    ]
    return _status(
        {"conditions": conditions},
        phase=run.phase,
        reason=run.reason,
        message=run.message or None,
        attempt=run.attempt or None,
        podName=run.pod_name,
        exitCode=run.exit_code,
        startTime=run.start_time,
        finishTime=run.finish_time,
        progress=run.progress,
        outputs=run.outputs or None,
    )


def run_object(run: Run, job_uid: str) -> Json:
    """The JobRun or JobFlowRun that Rota writes for a run that nobody asked for by one."""
    kind, owner = (CYCLE, FLOW) if run.is_cycle else (RUN, JOB)
    spec = {"flowName": run.job_name} if run.is_cycle else {"jobName": run.job_name, "group": run.group_name}
    asked = {
        name: value
        for name, value in run.request.as_written().items()
        if name in ("parameters", "scheduledDate", "cycle" if run.is_cycle else "retry") and value
    }
    return {
        "apiVersion": API_VERSION,
        "kind": kind.name,
        "metadata": {
            "name": run.name,
            "namespace": run.namespace,
            "labels": labels_of(run) | {ORIGIN_LABEL: run.origin},
            "annotations": {IDENTITY: identity_of(run)},
            "ownerReferences": owned_by(owner.name, run.job_name, job_uid),
        },
        "spec": spec | asked | {"scheduledTime": _instant(run.scheduled_time)},
    }


def over(status: Json, shown: Mapping[str, Any], now: datetime) -> Json:
    """The status to write over the one that is shown. Each condition is dated from when it last changed."""
    since = {(one["type"], one["status"]): one["lastTransitionTime"] for one in shown.get("conditions", ())}
    conditions = [
        one | {"lastTransitionTime": since.get((one["type"], one["status"]), _instant(now))}
        for one in status["conditions"]
    ]
    # It may tell of a skip that the database has forgotten, and guards that due time.
    kept = {"lastSkip": shown["lastSkip"]} if "lastSkip" in shown else {}
    if "lastSkip" in status and kept and kept["lastSkip"]["time"] > status["lastSkip"]["time"]:
        status = status | kept
    # A cycle that was found in the cluster without its flow has no graph to show its tasks by.
    kept |= {"tasks": shown["tasks"]} if "tasks" in shown else {}
    return kept | status | {"conditions": conditions}


def _target_problem(schedule: LoadedSchedule, loaded_job: LoadedJob) -> Why | None:
    obstacle = loaded_job.obstacle()
    if obstacle and obstacle.reason is not Reason.JOB_SUSPENDED:
        return replace(
            obstacle, message=f"{'flowName' if schedule.spec.flow_name else 'jobName'}: {obstacle.message}"
        )
    try:
        if loaded_job.spec:
            parameters.resolve(loaded_job.declarations, schedule.spec.parameters)
    except SpecError as error:
        return Why(Reason.INVALID_PARAMETERS, storable(str(error)))
    return None


def _edit_problem(problem: Why | None, *, older_in_force: bool) -> Why | None:
    if problem and older_in_force:
        return replace(
            problem, message=f"{problem.message.rstrip('.')}. The last valid version stays in force"
        )
    return problem


def _ready(generation: int, why: Why) -> Json:
    status = {Reason.VALID: "True", Reason.CHECKING: "Unknown"}.get(why.reason, "False")
    ready = {"type": "Ready", "status": status, "reason": why.reason, "message": why.message}
    return {"conditions": [ready | {"observedGeneration": generation}], "observedGeneration": generation}


def _pause(pause: Pause | None) -> Json | None:
    if pause is None:
        return None
    return _status(
        {}, until=pause.until if pause.unreadable is None else None, reason=pause.reason, by=pause.by
    )


def _status(base: Json, **fields: object) -> Json:
    given = {name: value for name, value in fields.items() if value is not None}
    return base | {
        name: _instant(value) if isinstance(value, datetime) else value for name, value in given.items()
    }


def _instant(time: datetime) -> str:
    return format_instant(time.replace(microsecond=0))
