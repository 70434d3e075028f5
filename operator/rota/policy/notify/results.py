"""Decides which open problems the result of a run ends, and what receivers are told of that result."""

from collections.abc import Iterable
from datetime import datetime

from rota.model.outbox_entry import OutboxEntry
from rota.model.phases import Phase
from rota.model.problem import Affected, OpenProblem
from rota.model.run import Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.notify.notices import RECOVERED, Notice


def affected_by_lateness(run: Run) -> Affected:
    """A schedule's late ticks form a series. A run that was requested is late by itself."""
    return Affected(run.job_id, run.schedule_uid, None if run.schedule_uid else run.key)


def problems_ended_by(loaded_job: LoadedJob, run: Run, now: datetime) -> list[str]:
    """Return the keys of the problems that this finished run ends, if they are open."""
    keys = []
    if run.phase.successful:
        keys.append(Affected(run.job_id).key_for("Stuck"))
        if run.schedule_uid:
            keys += (Affected(run.job_id, run.schedule_uid).key_for(event) for event in ("Skipped", "Stuck"))
    in_time = now < run.late_at if run.late_at else loaded_job.deadline_after(run.earliest_start) is None
    if not run.schedule_uid or (in_time and (run.phase.successful or run.phase is Phase.FAILED)):
        keys.append(affected_by_lateness(run).key_for("Late"))
    return keys


def entries_for_result(
    notice: Notice, run: Run, ended: Iterable[OpenProblem], *, was_failing: bool, now: datetime
) -> list[OutboxEntry]:
    entries = notice.entries(run.phase.value, now)
    if not run.phase.successful:
        return entries
    awaiting = [receiver for problem in ended for receiver in problem.awaiting_recovery]
    after_failure = notice.subscribers(RECOVERED) if was_failing else []
    return entries + notice.entries(RECOVERED, now, [*after_failure, *awaiting])
