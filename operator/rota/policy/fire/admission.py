"""Decides whether a new run joins the queue. Every run passes through here, whatever started it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from rota.model.copying import replace
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Origin, Result, Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.resources.values import format_instant

CANCELLED = Result(Phase.STOPPED, Reason.CANCELLED, "Stopped on request before it started")


@dataclass
class Admission:
    """The new runs of one Job, divided into those that join the queue and those that end at once."""

    admitted: list[Run] = field(default_factory=list)
    refused: list[tuple[Run, Result]] = field(default_factory=list)
    displacing: int = 0
    """How many of the admitted ticks take an earlier run's place, by QueueLatest or Replace."""


def admit(loaded_job: LoadedJob, arrivals: Iterable[Run], now: datetime) -> Admission:
    """Decide which of a Job's new runs join its queue. `arrivals` must be in the order in which they came."""
    job, admission = loaded_job.job, Admission()
    concurrency = loaded_job.concurrency
    limit, queued, waiting_ticks = loaded_job.concurrency_limit(now), job.queued, job.waiting_ticks
    blocked = loaded_job.blocked(now)
    waiting_reason = (
        blocked.waiting_reason if blocked else job.waiting_reason if job.ready else loaded_job.why_no_slot
    )
    # Runs that are about to take a free slot do not count against maxQueued.
    free_slots = max(0, limit - loaded_job.slots_in_use) if waiting_reason == loaded_job.why_no_slot else 0
    for run in map(loaded_job.with_priority, arrivals):
        policy_applies = run.origin is Origin.SCHEDULE and not run.ignores_concurrency_policy
        at_limit = policy_applies and loaded_job.slots_in_use + job.retrying_ticks + waiting_ticks >= limit
        displaces = at_limit and concurrency.policy in ("QueueLatest", "Replace")
        refusal = _result_if_refused(loaded_job, run, now)
        if not refusal and at_limit and limit and concurrency.policy == "Skip":
            refusal = Result(Phase.SKIPPED, Reason.OVERLAP, _why_overlap(limit, job.retrying_ticks))
        if (
            not refusal
            and not displaces
            and queued - (0 if run.wake_at else free_slots) >= concurrency.max_queued
        ):
            refusal = Result(
                Phase.SKIPPED,
                Reason.QUEUE_FULL,
                f"{concurrency.max_queued} runs already wait; raise concurrency.maxQueued to allow more",
            )
        if refusal:
            admission.refused.append((run, refusal))
            continue
        queued += 1
        waiting_ticks += run.origin is Origin.SCHEDULE and not run.wake_at
        admission.displacing += displaces
        if not run.wake_at:
            run = replace(run, reason=waiting_reason.reason, message=waiting_reason.message)
        admission.admitted.append(replace(run, late_at=loaded_job.deadline_after(run.earliest_start)))
    return admission


def _why_overlap(limit: int, retrying_ticks: int) -> str:
    retrying = f", counting {retrying_ticks} tick(s) waiting to retry" if retrying_ticks else ""
    return f"Earlier runs fill the limit of {limit}{retrying}"


def _result_if_refused(loaded_job: LoadedJob, run: Run, now: datetime) -> Result | None:
    """Return the result of a run that must not join the queue, however much room there is."""
    if run.stop is not StopLevel.NONE:
        return CANCELLED
    if unavailable := loaded_job.unavailable_reason():
        suspended = unavailable.reason is Reason.JOB_SUSPENDED
        if run.origin is Origin.SCHEDULE or (suspended and run.origin is Origin.REQUEST):
            return Result(Phase.SKIPPED, unavailable.reason, unavailable.message)
    return (
        result_if_missed(run, now)
        or loaded_job.rejection_of(run)
        or (None if run.wake_at else loaded_job.result_outside_window(now))
    )


def result_if_missed(run: Run, now: datetime) -> Result | None:
    """Return the result of a run whose `startDeadline` has passed before its first attempt."""
    if run.start_by is None or run.attempt or now < run.start_by:
        return None
    return Result(Phase.SKIPPED, Reason.MISSED, "Not started within startDeadline")


def delay_until(run: Run, until: datetime, reason: Reason) -> Run:
    """Delay a new run, so that it becomes ready only at `until`."""
    verb = "Deferred by a calendar until" if reason is Reason.DEFERRED else "Joins the queue at"
    return replace(
        run, wake_at=until, earliest_start=until, reason=reason, message=f"{verb} {format_instant(until)}"
    )


def move_deferred(run: Run, until: datetime, loaded_job: LoadedJob) -> Run:
    """Move a deferred run to another start time. Its deadlines count from that time, so they move too."""
    shift = until - run.earliest_start
    run = replace(
        run,
        start_by=run.start_by and run.start_by + shift,
        late_at=run.late_at and loaded_job.deadline_after(until),
    )
    return delay_until(run, until, Reason.DEFERRED)
