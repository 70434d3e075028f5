"""Decides why a Job's queue does not move, and when the dispatch loop should look at it again."""

from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.custom_object import Why
from rota.model.job import WAITING_FOR_SLOT, Job
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs.retry import doubled

_WAITING_FOR_MAX_RUNNING = Why(
    Reason.MAX_RUNNING, "Waiting for its turn within the installation's ROTA_MAX_RUNNING"
)
# These two reasons can alternate whenever a run ends. Far back in a queue, that is not worth a write.
_SLOT_REASONS = (Reason.WAITING_FOR_SLOT, Reason.MAX_RUNNING)
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(milliseconds=500), timedelta(seconds=5)


def after_dispatch(loaded_job: LoadedJob, taken: int, started: int, *, starved: bool, now: datetime) -> Job:
    """Return the Job's state after a dispatch, with its waiting reason and the time of its next dispatch.

    `taken` ready runs left the queue, and `started` of them took a slot. `starved` says that ROTA_MAX_RUNNING
    left the Job with fewer slots than it could have used.
    """
    job = replace(
        loaded_job.job, ready=loaded_job.job.ready - taken, running=loaded_job.job.running + started
    )
    if started and job.refusal and loaded_job.gate(now).hold == job.refusal:
        # Wait to see whether the pods of these runs are accepted, which ends the wait early.
        job = replace(job, refused_until=now + _LONGEST_BACKOFF)
    if not job.ready:
        return replace(job, hold=WAITING_FOR_SLOT, dispatch_at=None, explain_after=None)
    if taken and job.retrying_ticks:
        # The counts of ticks may have changed, so the next pass reads them again.
        return replace(job, dispatch_at=now)
    gate = replace(loaded_job, job=job).gate(now)
    if gate.room and not starved:
        return _with_waiting_reason(job, gate.hold, job.dispatch_at or now)
    return (
        _with_waiting_reason(job, _WAITING_FOR_MAX_RUNNING, None)
        if gate.room
        else _with_waiting_reason(job, gate.hold, gate.recheck_at)
    )


def refused(job: Job, why: Why, now: datetime) -> Job:
    """Record that the API server refuses the Job's pods for now, and back off before the next try."""
    # A long queue keeps its message, which may contain changing counts: each change would rewrite every run.
    why = job.refusal if job.refusal and job.refusal.reason is why.reason and job.queued > 20 else why
    until = now + doubled(_FIRST_BACKOFF, job.refusals, _LONGEST_BACKOFF)
    return replace(job, refusal=why, refusals=job.refusals + 1, probes=1, refused_until=until)


def woken(run: Run, job: Job) -> Run:
    """Turn a delayed run into a ready one, which shows the Job's waiting reason."""
    return replace(run, wake_at=None, reason=job.hold.reason, message=job.hold.message)


def shows_another_hold(run: Run, job: Job, *, near_front: bool) -> bool:
    """Whether a ready run shows an outdated waiting reason that is worth correcting."""
    if (
        run.phase is not Phase.QUEUED
        or run.wake_at
        or (run.reason, run.message) == (job.hold.reason, job.hold.message)
    ):
        return False
    return near_front or not (run.reason in _SLOT_REASONS and job.hold.reason in _SLOT_REASONS)


def _with_waiting_reason(job: Job, hold: Why, dispatch_at: datetime | None) -> Job:
    """Set the Job's waiting reason. If it changes, all queued runs are marked to be updated."""
    explain_after = job.explain_after if hold == job.hold else 0
    return replace(job, hold=hold, dispatch_at=dispatch_at, explain_after=explain_after)
