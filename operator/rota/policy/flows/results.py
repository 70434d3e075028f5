"""Takes the results of finished runs into their revisions."""

from dataclasses import replace

from rota.model.cycle import Revision, RevisionStage, RunState
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import DISRUPTIONS, Reason
from rota.policy.flows.board import Board
from rota.resources.durations import format_duration
from rota.resources.flow import StartCheck

MAX_RESUMES = 3

_VANISHED = RunState(phase=Phase.FAILED, reason=Reason.RUN_DELETED, message="its run is no longer on record")
# Asking again would get the same answer until the timeout.
_HOPELESS = frozenset({Reason.INVALID_PARAMETERS, Reason.POD_REJECTED})


def take_results(board: Board) -> None:
    for revision in board.in_flight():
        run = board.state.runs.get(revision.live_run, _VANISHED) if revision.live_run else None
        check = board.graph.tasks[revision.task].check
        if revision.stage is RevisionStage.CHECKING and check:
            _follow_check(board, revision, check, run)
        elif run and run.phase.finished:
            _finish(board, revision, run)


def _finish(board: Board, revision: Revision, run: RunState) -> None:
    ended = replace(_with_traces(revision, run), outputs=run.outputs)
    board.end(ended, run.phase, run.reason, run.message)
    latest = board.latest[revision.task]
    if latest.number > revision.number:
        # The last checkpoint is often saved on the way out, after the action that stopped the run.
        if latest.run == revision.run:
            board.write(_with_traces(latest, run))
    elif _resumes(board, revision, run):
        board.write(replace(continuing(ended), resumes=revision.resumes + 1, why=str(run.reason)))


def _with_traces(revision: Revision, run: RunState) -> Revision:
    checkpoint = revision.checkpoint if run.checkpoint is None else run.checkpoint
    return replace(revision, checkpoint=checkpoint, progress=run.progress, node=run.node)


def _resumes(board: Board, revision: Revision, run: RunState) -> bool:
    disrupted = run.phase is Phase.FAILED and run.reason in DISRUPTIONS
    allowed = board.graph.tasks[revision.task].resumable and revision.resumes < MAX_RESUMES
    return disrupted and allowed and not board.stopping


def continuing(revision: Revision) -> Revision:
    """The next revision, with all that is needed to go on where this one left off."""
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


def _follow_check(board: Board, revision: Revision, check: StartCheck, run: RunState | None) -> None:
    expired = revision.check_deadline is not None and board.now >= revision.check_deadline
    if run and not run.phase.finished:
        if expired:
            board.halt(revision, StopLevel.GRACEFUL)
    elif board.stopping or revision.task in board.outgoing:
        board.end(revision, Phase.STOPPED, Reason.CANCELLED)
    elif run and run.phase.successful:
        board.write(
            replace(revision, stage=RevisionStage.PENDING, checked=True, stop=StopLevel.NONE, message="")
        )
    elif expired:
        message = f"the check {check.job_name} did not succeed within {format_duration(check.timeout)}"
        last = f"; it last said: {revision.message}" if revision.message else ""
        board.end(revision, Phase.FAILED, Reason.CHECK_TIMED_OUT, message + last)
    elif run and (run.phase is Phase.STOPPED or run.reason in _HOPELESS):
        board.end(revision, run.phase, run.reason, f"the check {check.job_name}: {run.message or run.phase}")
    elif run:
        board.write(replace(revision, check_run=None, message=run.message))
