"""Why a Job's queue does not move, and when to look at it again."""

from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.custom_object import Why
from rota.model.job import WAITING_FOR_SLOT, Job
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs.retry import doubled

_STARVED = Why(Reason.MAX_RUNNING, "Waiting for its turn within the installation's ROTA_MAX_RUNNING")
# These can alternate with every run that ends. Far back in a queue, the difference is not worth a write.
_FOR_A_TURN = (Reason.WAITING_FOR_SLOT, Reason.MAX_RUNNING)
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(milliseconds=500), timedelta(seconds=5)


def after_dispatch(loaded_job: LoadedJob, taken: int, started: int, *, starved: bool, now: datetime) -> Job:
    """`taken` runs left its ring, and `started` of them took a slot."""
    job = replace(
        loaded_job.job, ready=loaded_job.job.ready - taken, running=loaded_job.job.running + started
    )
    if started and job.refusal and loaded_job.gate(now).hold == job.refusal:
        job = replace(job, refused_until=now + _LONGEST_BACKOFF)  # or until their pods are accepted
    if not job.ready:
        return replace(job, hold=WAITING_FOR_SLOT, dispatch_at=None, explain_after=None)
    if taken and job.retrying_ticks:
        return replace(job, dispatch_at=now)  # the next pass reads which kinds of run are left
    gate = replace(loaded_job, job=job).gate(now)
    if gate.room and not starved:
        return _held(job, gate.hold, job.dispatch_at or now)
    return _held(job, _STARVED, None) if gate.room else _held(job, gate.hold, gate.recheck_at)


def refused(job: Job, why: Why, now: datetime) -> Job:
    """The API server takes none of its pods for the time being."""
    # The message may hold counts that change, and each change would rewrite the whole queue.
    why = job.refusal if job.refusal and job.refusal.reason is why.reason and job.queued > 20 else why
    until = now + doubled(_FIRST_BACKOFF, job.refusals, _LONGEST_BACKOFF)
    return replace(job, refusal=why, refusals=job.refusals + 1, probes=1, refused_until=until)


def woken(run: Run, job: Job) -> Run:
    return replace(run, wake_at=None, reason=job.hold.reason, message=job.hold.message)


def shows_another_hold(run: Run, job: Job, *, near_front: bool) -> bool:
    if (
        run.phase is not Phase.QUEUED
        or run.wake_at
        or (run.reason, run.message) == (job.hold.reason, job.hold.message)
    ):
        return False
    return near_front or not (run.reason in _FOR_A_TURN and job.hold.reason in _FOR_A_TURN)


def _held(job: Job, hold: Why, dispatch_at: datetime | None) -> Job:
    explain_after = job.explain_after if hold == job.hold else 0
    return replace(job, hold=hold, dispatch_at=dispatch_at, explain_after=explain_after)
