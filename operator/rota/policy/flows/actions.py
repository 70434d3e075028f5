"""Carries out people's actions, each as the task's next revision, or says why not."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from rota.model.cycle import ActionOutcome, Revision, RevisionStage
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.policy.flows.board import Board
from rota.policy.flows.results import continuing
from rota.resources.flow import Action

NEVER_STARTED = "the cycle never started; create another"

_OPTIONS = {"downstream": "Rerun", "outputs": "Skip", "force": "Stop"}
_OUTPUT_NAME = re.compile(r"[-.\w]{1,253}", re.ASCII)


def take_actions(board: Board, obstacle: str | None) -> tuple[ActionOutcome, ...]:
    """With an obstacle, all are refused for that reason."""
    outcomes = []
    for index, action in sorted(board.state.actions.items()):
        refusal = obstacle or _malformed(board, action) or _REFUSALS[action.action](board, action)
        if refusal is None:
            _DEEDS[action.action](board, action)
        revision = None if refusal else board.latest[action.task].number
        outcomes.append(outcome_of(index, action, board.now, revision, refusal))
    return tuple(outcomes)


def refuse_all(actions: Mapping[int, Action], why: str, now: datetime) -> tuple[ActionOutcome, ...]:
    return tuple(outcome_of(index, action, now, None, why) for index, action in sorted(actions.items()))


def outcome_of(
    index: int, action: Action, time: datetime, revision: int | None, refusal: str | None
) -> ActionOutcome:
    return ActionOutcome(
        index=index,
        task=action.task,
        action=action.action,
        requested_by=action.requested_by,
        why=action.reason,
        time=time,
        revision=revision,
        refusal=refusal,
    )


def _malformed(board: Board, action: Action) -> str | None:
    if action.task not in board.graph.tasks:
        return f'this cycle has no task "{action.task}"'
    for option, verb in _OPTIONS.items():
        if getattr(action, option) and action.action != verb:
            return f"{option} goes only with {verb}"
    if not all(map(_OUTPUT_NAME.fullmatch, action.outputs)):
        return "the name of an output has up to 253 letters, digits, dots, dashes and underscores"
    return None


def _why_not_again(board: Board, action: Action) -> str | None:
    stage = board.current(action.task).stage
    if stage is RevisionStage.PENDING:
        # A cycle that was stopped between two tasks has no other way to go on.
        stranded = board.cycle.phase.finished and board.is_due(action.task)
        untouched = (action.task, board.current(action.task).number) not in board.written
        return None if stranded and untouched else f"{action.task} is still waiting to start"
    return None if stage is RevisionStage.ENDED else f"{action.task} is in progress; Stop it first"


def _why_not_resume(board: Board, action: Action) -> str | None:
    revision = board.current(action.task)
    if not board.graph.tasks[action.task].resumable:
        return f"{action.task} is not resumable; Rerun it"
    if revision.satisfied and revision.result and revision.result.successful:
        return f"{action.task} ran to its end, so there is nothing to resume; Rerun it"
    return _why_not_again(board, action)


def _why_not_skip(board: Board, action: Action) -> str | None:
    revision = board.current(action.task)
    if revision.action == "Skip":
        return f"{action.task} is already skipped" if revision.outputs == action.outputs else None
    if revision.phase and revision.phase.successful:
        return f"{action.task} has already ended as {revision.phase}, and holds nothing"
    return None


def _why_not_stop(board: Board, action: Action) -> str | None:
    revision, outgoing = board.current(action.task), board.outgoing.get(action.task)
    if revision.stage is not RevisionStage.ENDED:
        # An earlier action of the same step may be about to reopen it.
        at_rest = board.cycle.phase.finished and not board.written
        return "the cycle has ended, so nothing in it runs" if at_rest else None
    if outgoing is None:
        return f"{action.task} has already ended as {revision.phase}"
    return None if action.force and outgoing.stop < StopLevel.FORCE else f"{action.task} is already stopping"


def _why_not_release(board: Board, action: Action) -> str | None:
    revision = board.current(action.task)
    if not board.graph.tasks[action.task].manual:
        return f"{action.task} is not manual"
    if revision.stage is RevisionStage.ENDED:
        return f"{action.task} has already ended as {revision.phase}; Rerun it"
    return f"{action.task} is already released" if revision.released else None


def _rerun(board: Board, action: Action) -> None:
    _supersede(board, replace(_afresh(board, action.task), released=True), action)
    for task in board.graph.after([action.task]) if action.downstream else ():
        revision = board.current(task.name)
        if revision.stage is not RevisionStage.PENDING or revision.run or revision.checked:
            _supersede(board, _afresh(board, task.name), action)


def _resume(board: Board, action: Action) -> None:
    _supersede(board, replace(_going_on(board, action.task), released=True), action)


def _release(board: Board, action: Action) -> None:
    _supersede(board, replace(_afresh(board, action.task), released=True), action)


def _skip(board: Board, action: Action) -> None:
    ended = _ended_by(board, action, Phase.WARNING, Reason.SKIP_REQUESTED, "skipped")
    _supersede(board, replace(ended, outputs=action.outputs), action)


def _stop(board: Board, action: Action) -> None:
    _supersede(board, _ended_by(board, action, Phase.STOPPED, Reason.STOP_REQUESTED, "stopped"), action)


def _afresh(board: Board, task: str) -> Revision:
    return Revision(task=task, number=board.latest[task].number + 1 if task in board.latest else 1)


def _going_on(board: Board, task: str) -> Revision:
    return continuing(board.latest[task]) if task in board.latest else _afresh(board, task)


def _ended_by(board: Board, action: Action, phase: Phase, reason: Reason, deed: str) -> Revision:
    """onWarning does not apply: it judges a run, and this is a person's decision."""
    who = f" by {action.requested_by}" if action.requested_by else ""
    why = f": {action.reason}" if action.reason else ""
    return replace(
        _going_on(board, action.task),
        stage=RevisionStage.ENDED,
        phase=phase,
        reason=reason,
        message=deed + who + why,
        finish_time=board.now,
    )


def _supersede(board: Board, successor: Revision, action: Action) -> None:
    level = StopLevel.FORCE if action.force else StopLevel.GRACEFUL
    if outgoing := board.outgoing.get(successor.task):
        board.halt(outgoing, level)
    previous = board.latest.get(successor.task)
    if previous and previous.live_run:
        board.halt(previous, level)
    elif previous and previous.stage is not RevisionStage.ENDED:
        board.end(previous, Phase.SKIPPED, Reason.SUPERSEDED)
    board.write(replace(successor, action=action.action, requested_by=action.requested_by, why=action.reason))


_REFUSALS = {
    "Rerun": _why_not_again,
    "Resume": _why_not_resume,
    "Skip": _why_not_skip,
    "Stop": _why_not_stop,
    "Release": _why_not_release,
}
_DEEDS = {"Rerun": _rerun, "Resume": _resume, "Skip": _skip, "Stop": _stop, "Release": _release}
