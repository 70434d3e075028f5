"""Decides what changes when a run ends: the run itself, its Job's latest results, and the notifications to
send.
"""

import uuid
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from rota.model.job import Job
from rota.model.outbox_entry import OutboxEntry
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.run import Origin, Result, Run
from rota.model.trigger import Skip
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.track.outcome import COULD_NOT_RUN
from rota.resources.status import LastRun
from rota.resources.values import NotifyRule, format_instant

_WEIGHT_OF_NEWEST = 0.2
# A start check that fails for one of these reasons means "not yet". After an error, its exit code decides.
_NOT_YET = (Reason.ERRORS_REPORTED, Reason.TIMED_OUT, Reason.OUTSIDE_WINDOW)
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def finish_run(run: Run, result: Result, now: datetime) -> Run:
    """Return the run with its result filled in. Raises ValueError if it cannot end that way."""
    if not run.phase.may_become(result.phase):
        raise ValueError(f"run {run.namespace}/{run.name} is {run.phase} and cannot become {result.phase}")
    if run.origin is Origin.CHECK and result.phase is Phase.FAILED and _means_not_yet(run, result):
        result = Result(Phase.SKIPPED, Reason.NOT_YET, result.message)
    finish_time, ttl = run.finish_time or now, run.request.ttl_after_finished
    return replace(
        run,
        phase=result.phase,
        reason=result.reason,
        message=result.message,
        finish_time=finish_time,
        wake_at=None,
        kept=run.created_by_rota or run.attempt > 0,
        delete_at=finish_time + ttl if ttl is not None and run.has_object else None,
    )


def _means_not_yet(check: Run, result: Result) -> bool:
    if result.reason is not Reason.ERROR:
        return result.reason in _NOT_YET
    if COULD_NOT_RUN in result.message:
        return False
    codes = check.request.settings.not_yet_exit_codes
    return check.exit_code not in (_NOT_EXECUTABLE, _NOT_FOUND) if codes is None else check.exit_code in codes


def with_finished_run(job: Job, run: Run) -> Job:
    """Update the Job's last run, last success and average duration with a run that has finished."""
    finish_time = run.finish_time or run.create_time
    if run.phase is Phase.SKIPPED:
        return job
    if run.phase.successful:
        job = replace(
            job,
            last_success_time=max(finish_time, job.last_success_time or finish_time),
            last_success_scheduled_time=max(
                run.scheduled_time, job.last_success_scheduled_time or run.scheduled_time
            ),
        )
        if run.start_time:
            duration, average = finish_time - run.start_time, job.average_duration
            job = replace(
                job,
                average_duration=average + (duration - average) * _WEIGHT_OF_NEWEST if average else duration,
            )
    if job.last_run and job.last_run.finish_time > finish_time:
        return job
    last_run = LastRun(
        name=run.name, phase=run.phase.value, reason=run.reason and run.reason.value, finish_time=finish_time
    )
    failing = run.phase is Phase.FAILED or (job.failing and not run.phase.successful)
    return replace(job, last_run=last_run, failing=failing)


def notification_events(job: Job, run: Run) -> list[str]:
    """Return the notification events for a finished run. `job` must not yet include this run's result."""
    return [run.phase.value, "Recovered"] if job.failing and run.phase.successful else [run.phase.value]


def outbox_entries_for_run(
    loaded_job: LoadedJob, run: Run, events: Iterable[str], now: datetime
) -> list[OutboxEntry]:
    """Build a notification for each event and each receiver that has subscribed to it."""
    rules = (*(loaded_job.spec.notify if loaded_job.spec else ()), *run.request.notify)
    if not rules:
        return []
    data = {
        "run": run.name,
        "phase": run.phase,
        "reason": run.reason,
        "message": run.message,
        "group": run.group_name,
        "schedule": run.schedule_name,
        "scheduledTime": run.scheduled_time,
        "startTime": run.start_time,
        "finishTime": run.finish_time,
        "cycle": run.request.cycle,
        "attempt": None if run.is_cycle else run.attempt or None,
        "exitCode": run.exit_code,
        "parameters": run.request.parameters,
        "outputs": run.outputs,
        "requestedBy": run.request.requested_by,
    }
    pod_name = run.pod_name if run.phase.finished else None
    return [
        replace(entry, pod_name=pod_name)
        for event in events
        for entry in _outbox_entries(loaded_job.job, rules, event, run.key, data, now)
    ]


def outbox_entries_for_missed_ticks(loaded_job: LoadedJob, skip: Skip, now: datetime) -> list[OutboxEntry]:
    data = {
        "reason": skip.reason,
        "message": skip.message,
        "schedule": skip.schedule_name,
        "scheduledTime": skip.last_time,
        "count": skip.count,
    }
    subject = f"{skip.schedule_uid}/{skip.first_time.timestamp()}"
    return _outbox_entries(
        loaded_job.job, loaded_job.spec.notify if loaded_job.spec else (), "Missed", subject, data, now
    )


def _outbox_entries(
    job: Job, rules: Iterable[NotifyRule], event: str, subject: str, data: dict[str, Any], now: datetime
) -> list[OutboxEntry]:
    details = {
        name: format_instant(value) if isinstance(value, datetime) else value
        for name, value in data.items()
        if value not in (None, "", {})
    }
    return [
        OutboxEntry(
            id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{subject}/{event}/{receiver}/{now.timestamp()}")),
            receiver=receiver,
            event=event,
            time=now,
            namespace=job.namespace,
            kind=job.kind,
            name=job.name,
            data=details,
            send_at=now,
        )
        for receiver in dict.fromkeys(rule.receiver for rule in rules if event in rule.events)
    ]
