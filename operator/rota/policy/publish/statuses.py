"""Builds the status of each kind of object, and the objects that Rota creates for its own runs."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from rota.model.custom_object import Pause, Why
from rota.model.outputs import shown
from rota.model.pool import Pool
from rota.model.reasons import Reason
from rota.model.run import CycleRun, Run
from rota.model.schedule import Calendar, Skip, StoredSchedule
from rota.model.text import storable
from rota.policy.fire.firing import LoadedSchedule
from rota.policy.jobs import parameters, pauses
from rota.policy.jobs.loaded_job import LoadedJob, why_no_calendar
from rota.policy.runs import memory
from rota.policy.runs.identity import (
    IDENTITY_ANNOTATION,
    ORIGIN_LABEL,
    identity_of,
    labels_of,
    owner_of,
)
from rota.policy.sync.schedule_objects import read_handled_time
from rota.resources.base import API_VERSION
from rota.resources.durations import format_duration
from rota.resources.errors import SpecError
from rota.resources.flow import MAX_REQUESTED_CYCLE
from rota.resources.values import NOTIFICATION_PARAMETER, NotifyRule, format_instant
from rota.timing.budget import Outlook

Json = dict[str, Any]

NO_RUN = "No run is coming"

_CHECKING = Why(Reason.CHECKING, "The template awaits its dry run, which delays no launch")
_VALID = Why(Reason.VALID)
_DURATION_PRECISION = timedelta(milliseconds=100)


def job_status(
    loaded_job: LoadedJob,
    next_run: datetime | None,
    receivers: Container[str],
    now: datetime,
    unready: Why | None = None,
) -> Json:
    """Build the status of a Job or JobFlow.

    `unready` says what is missing or wrong among a Job's pools, or among the Jobs and the ConfigMap of a flow.
    """
    job = loaded_job.job
    pause = pauses.in_force(loaded_job.job.pause, now)
    problems = (
        _edit_problem(job.problem, older_in_force=job.spec is not None and job.spec == job.accepted_spec),
        pauses.pause_problem(job.pause),
        why_no_calendar(loaded_job.missing_calendar) if loaded_job.missing_calendar else None,
        _receiver_problem(loaded_job.own_notify, receivers),
        _CHECKING if job.check_at else unready,
    )
    average = job.average_duration
    return _with_fields(
        ready_fields(job.generation, next(filter(None, problems), _VALID)),
        running=job.running,
        queued=job.queued,
        waitingReason=job.waiting_reason.reason if job.ready else None,
        lastRun=job.last_run
        and job.last_run.as_written() | {"finishTime": _format_seconds(job.last_run.finish_time)},
        lastSuccessTime=job.last_success_time,
        averageDuration=None if average is None else format_duration(average - average % _DURATION_PRECISION),
        nextRunTime=next_run,
        memory=memory.as_quantities(memory.learned(job.learned_memory, loaded_job.job_spec)),
        pause=_pause_status(pause),
    )


def next_run_time(
    stored: StoredSchedule,
    schedule: LoadedSchedule | None,
    loaded_job: LoadedJob | None,
    deferred: datetime | None,
) -> datetime | None:
    """Return when the schedule next starts a run.

    `deferred` is the start time of its earliest deferred tick.
    """
    if (outlook := _search_run(stored, schedule, loaded_job)) is None:
        return deferred
    if loaded_job and loaded_job.job.suspended:
        return None
    return min(filter(None, (outlook.time, deferred)), default=None)


def _search_run(
    stored: StoredSchedule, schedule: LoadedSchedule | None, loaded_job: LoadedJob | None
) -> Outlook | None:
    """Search for the first run of the schedule's future ticks. Return None if it will not fire any."""
    if schedule is None or loaded_job is None or stored.next_due_time is None or schedule.missing_calendar:
        return None
    pause_ends = [
        pause.until - timedelta(microseconds=1) for pause in (stored.pause, loaded_job.job.pause) if pause
    ]
    return schedule.timetable.search_run(max([stored.cursor, *pause_ends]))


def _why_no_run(stored: StoredSchedule, schedule: LoadedSchedule | None, loaded_job: LoadedJob | None) -> str:
    """Explain that the schedule's calendars leave it no run, if that is so."""
    outlook = _search_run(stored, schedule, loaded_job)
    if outlook and outlook.none_before:
        return (
            f"{NO_RUN} before {format_instant(outlook.none_before)}: its calendars allow none until then,"
            " and Rota will look further as that time nears"
        )
    # A pause can outlast the schedule's due times too, and is shown separately.
    if (
        outlook
        and not outlook.time
        and stored.calendars
        and not (stored.pause or (loaded_job and loaded_job.job.pause))
    ):
        return f"{NO_RUN}: its calendars exclude every due time"
    return ""


def schedule_status(
    stored: StoredSchedule,
    schedule: LoadedSchedule | None,
    loaded_job: LoadedJob | None,
    next_run: datetime | None,
    skip: Skip | None,
    now: datetime,
    receivers: Container[str] = (),
) -> Json:
    problems = (
        _edit_problem(stored.problem, older_in_force=schedule is not None),
        pauses.pause_problem(stored.pause),
        why_no_calendar(schedule.missing_calendar) if schedule and schedule.missing_calendar else None,
        _target_problem(schedule, loaded_job) if schedule and loaded_job else None,
        _receiver_problem(schedule.spec.notify, receivers) if schedule else None,
    )
    no_run = "" if next_run else _why_no_run(stored, schedule, loaded_job)
    note = " (suspended)" if stored.suspended else f". {no_run.partition(': ')[0]}" if no_run else ""
    return _with_fields(
        ready_fields(stored.generation, next(filter(None, problems), Why(Reason.VALID, no_run))),
        summary=schedule and schedule.timetable.summary + note,
        nextRunTime=next_run,
        lastScheduleTime=stored.last_schedule_time,
        lastSkip=skip
        and {"time": _format_seconds(skip.last_time), "reason": skip.reason, "count": skip.count},
        prestart=_prestart_status(stored),
        pause=_pause_status(pauses.in_force(stored.pause, now)),
    )


def calendar_status(calendar: Calendar) -> Json:
    problem = _edit_problem(calendar.problem, older_in_force=calendar.spec is not None)
    return ready_fields(calendar.generation, problem or _VALID)


def pool_status(pool: Pool, *, limit: int | None, in_use: int, waiting: int) -> Json:
    problem = _edit_problem(pool.problem, older_in_force=pool.spec is not None)
    return _with_fields(
        ready_fields(pool.generation, problem or _VALID), limit=limit, inUse=in_use, waiting=waiting
    )


def run_status(run: Run) -> Json:
    reason = run.reason or run.phase
    succeeded = str(run.phase.successful) if run.phase.finished else "Unknown"
    conditions = [
        {"type": "Finished", "status": str(run.phase.finished), "reason": reason},
        {"type": "Succeeded", "status": succeeded, "reason": reason},
    ]
    return _with_fields(
        {"conditions": conditions},
        phase=run.phase,
        reason=run.reason,
        message=run.message or None,
        priority=run.priority or None,
        attempt=run.attempt or None,
        podName=None if run.worker_pod else run.attempt_name,
        workerPod=run.worker_pod,
        exitCode=run.exit_code,
        startTime=run.start_time,
        finishTime=run.finish_time,
        expectedFinishTime=run.expected_finish_time,
        atRisk=run.at_risk or None,
        progress=run.progress,
        outputs=shown(run.outputs) or None,
    )


def repeat_status(first: Run) -> Json:
    """Build the status of an object that repeats this run's idempotency key."""
    left_out = ("attempt", "podName", "workerPod", "exitCode") if isinstance(first, CycleRun) else ()
    return {name: value for name, value in run_status(first).items() if name not in left_out} | {
        "repeatOf": first.name
    }


def run_object(run: Run, job_uid: str) -> Json:
    """Build the JobRun or JobFlowRun that Rota creates for a run that no user's object requested."""
    kind = run.object_kind
    if isinstance(run, CycleRun):
        spec = {"flowName": run.job_name}
        shown_fields = {"parameters", "scheduledDate", "cycle"}
    else:
        spec = {"jobName": run.job_name, "group": run.group_name}
        shown_fields = {"parameters", "scheduledDate", "retry", "notify"}
    requested = {
        name: value for name, value in run.request.as_written().items() if name in shown_fields and value
    }
    if not 0 <= requested.get("cycle", 0) <= MAX_REQUESTED_CYCLE:
        # The flow's numbers have passed the highest that a spec may ask for. The status shows the number.
        del requested["cycle"]
    return {
        "apiVersion": API_VERSION,
        "kind": kind.name,
        "metadata": {
            "name": run.name,
            "namespace": run.namespace,
            "labels": labels_of(run) | {ORIGIN_LABEL: run.origin},
            "annotations": {IDENTITY_ANNOTATION: identity_of(run)},
            "ownerReferences": owner_of(run, job_uid),
        },
        "spec": spec | requested | {"scheduledTime": _format_seconds(run.scheduled_time)},
    }


def merge_with_current(status: Json, current: Mapping[str, Any], now: datetime) -> Json:
    """Merge a new status with the one that the object has now, and return the status to write.

    A condition keeps its `lastTransitionTime` unless it has changed.
    """
    transition_times = {
        (condition["type"], condition["status"]): condition["lastTransitionTime"]
        for condition in current.get("conditions", ())
    }
    conditions = [
        condition
        | {
            "lastTransitionTime": transition_times.get(
                (condition["type"], condition["status"]), _format_seconds(now)
            )
        }
        for condition in status["conditions"]
    ]
    # Keep a later skip that a restored database has forgotten. It stops that due time from firing again.
    has_skip = read_handled_time(current.get("lastSkip", {}).get("time"), now)
    kept = {"lastSkip": current["lastSkip"]} if has_skip else {}
    if "lastSkip" in status and kept and kept["lastSkip"]["time"] > status["lastSkip"]["time"]:
        status = status | kept
    # Keep the tasks of a cycle that was recovered without its flow. It has no graph to list them from.
    kept |= {"tasks": current["tasks"]} if "tasks" in current else {}
    return kept | status | {"conditions": conditions}


def _receiver_problem(rules: Iterable[NotifyRule], receivers: Container[str]) -> Why | None:
    if (rule := next((rule for rule in rules if rule.destination not in receivers), None)) is None:
        return None
    if rule.job_name:
        cause = f"there is no Job {rule.job_name} that declares the parameter {NOTIFICATION_PARAMETER}"
    else:
        cause = (
            f"no receiver {rule.receiver} serves this namespace; correct the name, or have it added to the"
            " installation"
        )
    return Why(Reason.RECEIVER_NOT_FOUND, f"notify: {cause}")


def _target_problem(schedule: LoadedSchedule, loaded_job: LoadedJob) -> Why | None:
    """Return what is wrong with the schedule's Job or JobFlow, or with the parameters that it passes."""
    unavailable = loaded_job.unavailable_reason()
    if unavailable and unavailable.reason is not Reason.JOB_SUSPENDED:
        return replace(
            unavailable,
            message=f"{'flowName' if schedule.spec.flow_name else 'jobName'}: {unavailable.message}",
        )
    try:
        if loaded_job.spec:
            parameters.resolve(loaded_job.declared_parameters, schedule.spec.parameters)
    except SpecError as error:
        return Why(Reason.INVALID_PARAMETERS, storable(str(error)))
    return None


def _edit_problem(problem: Why | None, *, older_in_force: bool) -> Why | None:
    if problem and older_in_force:
        return replace(
            problem, message=f"{problem.message.rstrip('.')}. The last valid version stays in force"
        )
    return problem


def ready_fields(generation: int, why: Why) -> Json:
    status = {Reason.VALID: "True", Reason.CHECKING: "Unknown"}.get(why.reason, "False")
    ready = {"type": "Ready", "status": status, "reason": why.reason, "message": why.message}
    return {"conditions": [ready | {"observedGeneration": generation}], "observedGeneration": generation}


def _prestart_status(stored: StoredSchedule) -> Json | None:
    if (state := stored.prestart) is None or state.due_time != stored.next_due_time:
        return None
    return _with_fields(
        {"state": state.state, "pods": state.pods, "readyPods": state.ready_pods},
        dueTime=state.due_time,
        reason=state.obstacle and state.obstacle.reason,
        message=state.obstacle and state.obstacle.message,
    )


def _pause_status(pause: Pause | None) -> Json | None:
    if pause is None:
        return None
    return _with_fields(
        {}, until=pause.until if pause.unreadable is None else None, reason=pause.reason, by=pause.by
    )


def _with_fields(base: Json, **fields: object) -> Json:
    """Add the fields that are not None to `base`, and format the times among them."""
    given = {name: value for name, value in fields.items() if value is not None}
    return base | {
        name: _format_seconds(value) if isinstance(value, datetime) else value
        for name, value in given.items()
    }


def _format_seconds(time: datetime) -> str:
    return format_instant(time.replace(microsecond=0))
