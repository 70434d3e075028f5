"""Carries out the actions that users request on a cycle's tasks.

An action either creates the task's next revision, or is refused with a message that says why.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from rota.model.cycle import ActionOutcome, Revision, RevisionStage
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.policy.flows.results import continuing
from rota.policy.flows.working_cycle import WorkingCycle
from rota.resources.flow import Action

NEVER_STARTED = "the cycle never started; create another"

_VERB_OF_OPTION = {"downstream": "Rerun", "outputs": "Skip", "force": "Stop"}
_OUTPUT_NAME = re.compile(r"[-.\w]{1,253}", re.ASCII)


def take_actions(working: WorkingCycle, refuse_all_because: str | None) -> tuple[ActionOutcome, ...]:
    """Carry out or refuse each pending action, in the order in which they were requested.

    Those that are left when the step's effort is exhausted stay pending.
    """
    outcomes = []
    for index, action in sorted(working.state.actions.items()):
        if working.effort.exhausted:
            break
        refusal = (
            refuse_all_because
            or _why_malformed(working, action)
            or _REFUSAL_CHECKS[action.action](working, action)
        )
        if refusal is None:
            _HANDLERS[action.action](working, action)
        revision = None if refusal else working.latest[action.task].number
        outcomes.append(outcome_of(index, action, working.now, revision, refusal))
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


def _why_malformed(working: WorkingCycle, action: Action) -> str | None:
    if action.task not in working.graph.tasks:
        return f'this cycle has no task "{action.task}"; status.tasks lists its tasks'
    for option, verb in _VERB_OF_OPTION.items():
        if getattr(action, option) and action.action != verb:
            return f"{option} goes only with {verb}"
    if not all(map(_OUTPUT_NAME.fullmatch, action.outputs)):
        return "the name of an output has up to 253 letters, digits, dots, dashes and underscores"
    return None


def _why_not_rerun(working: WorkingCycle, action: Action) -> str | None:
    stage = working.current(action.task).stage
    if stage is RevisionStage.PENDING:
        # Rerun is the only way to continue a cycle that was stopped between two tasks.
        never_reached = working.cycle.phase.finished and working.is_next(action.task)
        unchanged_in_this_step = (action.task, working.current(action.task).number) not in working.changed
        return (
            None if never_reached and unchanged_in_this_step else f"{action.task} is still waiting to start"
        )
    return None if stage is RevisionStage.ENDED else f"{action.task} is in progress; Stop it first"


def _why_not_resume(working: WorkingCycle, action: Action) -> str | None:
    revision = working.current(action.task)
    if not working.graph.tasks[action.task].resumable:
        return f"{action.task} is not resumable; Rerun it"
    if revision.satisfied and revision.result and revision.result.successful:
        return f"{action.task} ran to its end, so there is nothing to resume; Rerun it"
    return _why_not_rerun(working, action)


def _why_not_skip(working: WorkingCycle, action: Action) -> str | None:
    revision = working.current(action.task)
    if revision.action == "Skip":
        return f"{action.task} is already skipped" if revision.outputs == action.outputs else None
    if revision.phase and revision.phase.successful:
        return f"{action.task} has already ended as {revision.phase}, and holds nothing up, so there is nothing to skip"
    return None


def _why_not_stop(working: WorkingCycle, action: Action) -> str | None:
    revision, superseded = working.current(action.task), working.superseded.get(action.task)
    if revision.stage is not RevisionStage.ENDED:
        # An earlier action in the same step may be about to reopen the cycle.
        stays_finished = working.cycle.phase.finished and not working.changed
        return "the cycle has ended, so nothing in it runs" if stays_finished else None
    if superseded is None:
        return f"{action.task} has already ended as {revision.phase}"
    return (
        None if action.force and superseded.stop < StopLevel.FORCE else f"{action.task} is already stopping"
    )


def _why_not_release(working: WorkingCycle, action: Action) -> str | None:
    revision = working.current(action.task)
    if not working.graph.tasks[action.task].manual:
        return f"{action.task} is not manual, so it starts without a Release"
    if revision.stage is RevisionStage.ENDED:
        return f"{action.task} has already ended as {revision.phase}; Rerun it"
    return f"{action.task} is already released" if revision.released else None


def _rerun(working: WorkingCycle, action: Action) -> None:
    _supersede(working, replace(_fresh_revision(working, action.task), released=True), action)
    if not action.downstream:
        return
    working.effort.spent += len(working.graph.tasks)
    for task in working.graph.after([action.task]):
        revision = working.current(task.name)
        if revision.stage is not RevisionStage.PENDING or revision.run or revision.checked:
            _supersede(working, _fresh_revision(working, task.name), action)


def _resume(working: WorkingCycle, action: Action) -> None:
    _supersede(working, replace(_continuing_revision(working, action.task), released=True), action)


def _release(working: WorkingCycle, action: Action) -> None:
    _supersede(working, replace(_fresh_revision(working, action.task), released=True), action)


def _skip(working: WorkingCycle, action: Action) -> None:
    ended = _ended_by(working, action, Phase.WARNING, Reason.SKIP_REQUESTED, "skipped")
    _supersede(working, replace(ended, outputs=action.outputs), action)


def _stop(working: WorkingCycle, action: Action) -> None:
    _supersede(working, _ended_by(working, action, Phase.STOPPED, Reason.STOP_REQUESTED, "stopped"), action)


def _fresh_revision(working: WorkingCycle, task: str) -> Revision:
    """Return a next revision that starts the task from the beginning."""
    return Revision(task=task, number=working.latest[task].number + 1 if task in working.latest else 1)


def _continuing_revision(working: WorkingCycle, task: str) -> Revision:
    """Return a next revision that keeps the task's checkpoint and progress."""
    return continuing(working.latest[task]) if task in working.latest else _fresh_revision(working, task)


def _ended_by(
    working: WorkingCycle, action: Action, phase: Phase, reason: Reason, past_tense: str
) -> Revision:
    """Return a next revision that the action itself has ended.

    `onWarning` does not apply, because it judges a run, and this is a person's decision.
    """
    who = f" by {action.requested_by}" if action.requested_by else ""
    why = f": {action.reason}" if action.reason else ""
    return replace(
        _continuing_revision(working, action.task),
        stage=RevisionStage.ENDED,
        phase=phase,
        reason=reason,
        message=past_tense + who + why,
        finish_time=working.now,
    )


def _supersede(working: WorkingCycle, successor: Revision, action: Action) -> None:
    """Make `successor` the task's latest revision, and stop or end the revisions before it."""
    level = StopLevel.FORCE if action.force else StopLevel.GRACEFUL
    if superseded := working.superseded.get(successor.task):
        working.stop(superseded, level)
    previous = working.latest.get(successor.task)
    if previous and previous.live_run:
        working.stop(previous, level)
    elif previous and previous.stage is not RevisionStage.ENDED:
        working.end(previous, Phase.SKIPPED, Reason.SUPERSEDED)
    working.write(
        replace(successor, action=action.action, requested_by=action.requested_by, why=action.reason)
    )


_REFUSAL_CHECKS = {
    "Rerun": _why_not_rerun,
    "Resume": _why_not_resume,
    "Skip": _why_not_skip,
    "Stop": _why_not_stop,
    "Release": _why_not_release,
}
_HANDLERS = {"Rerun": _rerun, "Resume": _resume, "Skip": _skip, "Stop": _stop, "Release": _release}
