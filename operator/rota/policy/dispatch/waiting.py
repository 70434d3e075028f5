"""Decides why a Job's queue does not move, and when the dispatch loop should look at it again."""

from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.custom_object import Why
from rota.model.job import WAITING_FOR_SLOT, Job
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs.retry import exponential_backoff

_WAITING_FOR_MAX_RUNNING = Why(
    Reason.MAX_RUNNING, "Waiting for its turn within the installation's ROTA_MAX_RUNNING"
)
# These two reasons can alternate whenever a run ends. Far back in a queue, that is not worth a write.
_SLOT_REASONS = (Reason.WAITING_FOR_SLOT, Reason.MAX_RUNNING)
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(milliseconds=500), timedelta(seconds=5)


def after_dispatch(
    loaded_job: LoadedJob, taken: int, started: int, *, limited_by_max_running: bool, now: datetime
) -> Job:
    """Return the Job's state after a dispatch, with its waiting reason and the time of its next dispatch.

    `taken` ready runs left the queue, and `started` of them took a slot. `limited_by_max_running` says that
    ROTA_MAX_RUNNING left the Job with fewer slots than it could have used.
    """
    job = replace(
        loaded_job.job, ready=loaded_job.job.ready - taken, running=loaded_job.job.running + started
    )
    if started and job.refusal and loaded_job.start_allowance(now).waiting_reason == job.refusal:
        # Wait to see whether the pods of these runs are accepted, which ends the wait early.
        job = replace(job, refused_until=now + _LONGEST_BACKOFF)
    if not job.ready:
        return replace(job, waiting_reason=WAITING_FOR_SLOT, dispatch_at=None, outdated_reasons_after=None)
    if taken and job.retrying_ticks:
        # The counts of ticks may have changed, so the next pass reads them again.
        return replace(job, dispatch_at=now)
    allowance = replace(loaded_job, job=job).start_allowance(now)
    if allowance.free_slots and not limited_by_max_running:
        return _with_waiting_reason(job, allowance.waiting_reason, job.dispatch_at or now)
    return (
        _with_waiting_reason(job, _WAITING_FOR_MAX_RUNNING, None)
        if allowance.free_slots
        else _with_waiting_reason(job, allowance.waiting_reason, allowance.recheck_at)
    )


def after_refusal(job: Job, why: Why, now: datetime) -> Job:
    """Record that the API server refuses the Job's pods for now, and back off before the next try."""
    # A long queue keeps its message, which may contain changing counts: each change would rewrite every run.
    why = job.refusal if job.refusal and job.refusal.reason is why.reason and job.queued > 20 else why
    until = now + exponential_backoff(_FIRST_BACKOFF, job.refusals, _LONGEST_BACKOFF)
    return replace(job, refusal=why, refusals=job.refusals + 1, trial_runs=1, refused_until=until)


def make_ready(run: Run, job: Job) -> Run:
    """Turn a delayed run into a ready one, which shows the Job's waiting reason."""
    return replace(run, wake_at=None, reason=job.waiting_reason.reason, message=job.waiting_reason.message)


def has_outdated_reason(run: Run, job: Job, *, near_front: bool) -> bool:
    """Whether a ready run shows an outdated waiting reason that is worth correcting."""
    if (
        run.phase is not Phase.QUEUED
        or run.wake_at
        or (run.reason, run.message) == (job.waiting_reason.reason, job.waiting_reason.message)
    ):
        return False
    return near_front or not (run.reason in _SLOT_REASONS and job.waiting_reason.reason in _SLOT_REASONS)


def _with_waiting_reason(job: Job, waiting_reason: Why, dispatch_at: datetime | None) -> Job:
    """Set the Job's waiting reason. If it changes, all queued runs are marked to be updated."""
    outdated_reasons_after = job.outdated_reasons_after if waiting_reason == job.waiting_reason else 0
    return replace(
        job,
        waiting_reason=waiting_reason,
        dispatch_at=dispatch_at,
        outdated_reasons_after=outdated_reasons_after,
    )
