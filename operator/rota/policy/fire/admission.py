"""The one door: whether an arriving run joins the queue."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from rota.model.job import WAITING_FOR_SLOT
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Origin, Result, Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.resources.runnable import Concurrency
from rota.resources.values import format_instant

CANCELLED = Result(Phase.STOPPED, Reason.CANCELLED, "Stopped on request before it started")


@dataclass
class Admission:
    admitted: list[Run] = field(default_factory=list)
    refused: list[tuple[Run, Result]] = field(default_factory=list)
    displacing: int = 0
    """How many of the admitted ticks take an earlier run's place, by QueueLatest or Replace."""


def admit(loaded_job: LoadedJob, arrivals: Iterable[Run], now: datetime) -> Admission:
    """For runs of one Job, in the order of their arrival."""
    job, admission = loaded_job.job, Admission()
    concurrency = loaded_job.spec.concurrency if loaded_job.spec else Concurrency()
    limit, queued, ticks = loaded_job.limit(now), job.queued, job.waiting_ticks
    closed = loaded_job.closed(now)
    hold = closed.hold if closed else job.hold if job.ready else WAITING_FOR_SLOT
    # Runs that are about to start are not a backlog.
    passing = max(0, limit - job.running) if hold == WAITING_FOR_SLOT else 0
    for run in arrivals:
        competes = run.origin is Origin.SCHEDULE and not run.always_queues
        crowded = competes and job.running + job.retrying_ticks + ticks >= limit
        displaces = crowded and concurrency.policy in ("QueueLatest", "Replace")
        refusal = _refusal(loaded_job, run, now)
        if not refusal and crowded and limit and concurrency.policy == "Skip":
            refusal = Result(Phase.SKIPPED, Reason.OVERLAP, _why_overlap(limit, job.retrying_ticks))
        if (
            not refusal
            and not displaces
            and queued - (0 if run.wake_at else passing) >= concurrency.max_queued
        ):
            refusal = Result(Phase.SKIPPED, Reason.QUEUE_FULL, f"{concurrency.max_queued} runs already wait")
        if refusal:
            admission.refused.append((run, refusal))
            continue
        queued += 1
        ticks += run.origin is Origin.SCHEDULE and not run.wake_at
        admission.displacing += displaces
        within = loaded_job.spec.finish_within if loaded_job.spec else None
        if not run.wake_at:
            run = replace(run, reason=hold.reason, message=hold.message)
        admission.admitted.append(replace(run, late_at=run.earliest_start + within if within else None))
    return admission


def _why_overlap(limit: int, retrying_ticks: int) -> str:
    retrying = f", counting {retrying_ticks} tick(s) waiting to retry" if retrying_ticks else ""
    return f"Earlier runs fill the limit of {limit}{retrying}"


def _refusal(loaded_job: LoadedJob, run: Run, now: datetime) -> Result | None:
    if run.stop is not StopLevel.NONE:
        return CANCELLED
    if obstacle := loaded_job.obstacle():
        suspended = obstacle.reason is Reason.JOB_SUSPENDED
        if run.origin is Origin.SCHEDULE or (suspended and run.origin is Origin.REQUEST):
            return Result(Phase.SKIPPED, obstacle.reason, obstacle.message)
    return (
        missed(run, now)
        or loaded_job.rejection_of(run)
        or (None if run.wake_at else loaded_job.outside_window(now))
    )


def missed(run: Run, now: datetime) -> Result | None:
    if run.start_by is None or run.attempt or now < run.start_by:
        return None
    return Result(Phase.SKIPPED, Reason.MISSED, "Not started within startDeadline")


def asleep(run: Run, until: datetime, reason: Reason) -> Run:
    """A new run that joins the queue later."""
    verb = "Deferred by a calendar until" if reason is Reason.DEFERRED else "Joins the queue at"
    return replace(
        run, wake_at=until, earliest_start=until, reason=reason, message=f"{verb} {format_instant(until)}"
    )


def deferred_anew(run: Run, until: datetime) -> Run:
    """Its deadlines count from its start, and move with it."""
    shift = until - run.earliest_start
    run = replace(
        run, start_by=run.start_by and run.start_by + shift, late_at=run.late_at and run.late_at + shift
    )
    return asleep(run, until, Reason.DEFERRED)
