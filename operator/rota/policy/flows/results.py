"""Copies the results of finished task runs and check runs into their revisions."""

from dataclasses import replace

from rota.model.cycle import Revision, RevisionStage, RunState
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import DISRUPTIONS, Reason
from rota.policy.flows.working_cycle import WorkingCycle
from rota.resources.durations import format_duration
from rota.resources.flow import StartCheck

MAX_RESUMES = 3

_MISSING_RUN = RunState(
    phase=Phase.FAILED, reason=Reason.RUN_DELETED, message="its run is no longer on record; Rerun the task"
)
# Running the check again would get the same answer until its timeout.
_PERMANENT_CHECK_FAILURES = frozenset({Reason.INVALID_PARAMETERS, Reason.POD_REJECTED})


def take_results(working: WorkingCycle) -> None:
    for revision in working.in_flight():
        run = working.state.runs.get(revision.live_run, _MISSING_RUN) if revision.live_run else None
        check = working.graph.tasks[revision.task].check
        if revision.stage is RevisionStage.CHECKING and check:
            _follow_check(working, revision, check, run)
        elif run and run.phase.finished:
            _finish(working, revision, run)


def _finish(working: WorkingCycle, revision: Revision, run: RunState) -> None:
    ended = replace(_with_progress_of(revision, run), outputs=run.outputs)
    working.end(ended, run.phase, run.reason, run.message)
    latest = working.latest[revision.task]
    if latest.number > revision.number:
        # A job often saves its last checkpoint as it exits, after the action that stopped it.
        if latest.run == revision.run:
            working.write(_with_progress_of(latest, run))
    elif _should_resume(working, revision, run):
        working.write(replace(continuing(ended), resumes=revision.resumes + 1, why=str(run.reason)))


def _with_progress_of(revision: Revision, run: RunState) -> Revision:
    """Copy the run's checkpoint, progress and node into the revision."""
    checkpoint = revision.checkpoint if run.checkpoint is None else run.checkpoint
    return replace(revision, checkpoint=checkpoint, progress=run.progress, node=run.node)


def _should_resume(working: WorkingCycle, revision: Revision, run: RunState) -> bool:
    disrupted = run.phase is Phase.FAILED and run.reason in DISRUPTIONS
    allowed = working.graph.tasks[revision.task].resumable and revision.resumes < MAX_RESUMES
    return disrupted and allowed and not working.stopping


def continuing(revision: Revision) -> Revision:
    """Return the next revision, with all that it needs to continue where this one left off."""
    return Revision(
        task=revision.task,
        number=revision.number + 1,
        released=revision.released,
        checked=revision.checked,
        run=revision.run,
        checkpoint=revision.checkpoint,
        progress=revision.progress,
        node=revision.node,
    )


def _follow_check(working: WorkingCycle, revision: Revision, check: StartCheck, run: RunState | None) -> None:
    """Update a revision from its start check, which may have passed, timed out, or have to run again."""
    expired = revision.check_deadline is not None and working.now >= revision.check_deadline
    if run and not run.phase.finished:
        if expired:
            working.stop(revision, StopLevel.GRACEFUL)
    elif working.stopping or revision.task in working.superseded:
        working.end(revision, Phase.STOPPED, Reason.CANCELLED)
    elif run and run.phase.successful:
        working.write(
            replace(revision, stage=RevisionStage.PENDING, checked=True, stop=StopLevel.NONE, message="")
        )
    elif expired:
        message = f"the check {check.job_name} did not succeed within {format_duration(check.timeout)}"
        last = f"; it last said: {revision.message}" if revision.message else ""
        working.end(revision, Phase.FAILED, Reason.CHECK_TIMED_OUT, message + last)
    elif run and (run.phase is Phase.STOPPED or run.reason in _PERMANENT_CHECK_FAILURES):
        working.end(
            revision, run.phase, run.reason, f"the check {check.job_name}: {run.message or run.phase}"
        )
    elif run:
        working.write(replace(revision, check_run=None, message=run.message))
