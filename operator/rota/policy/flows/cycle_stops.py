"""Carries out a Stop action without a task, which stops the whole cycle."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from rota.model.cycle import ActionOutcome, CycleStep
from rota.model.phases import Phase, StopLevel
from rota.policy.flows.action_refusals import why_malformed
from rota.policy.flows.actions import outcome_of, refuse_all
from rota.resources.flow import Action


def stop_step(
    actions: Mapping[int, Action], *, phase: Phase, stop: StopLevel, started: bool, now: datetime
) -> CycleStep | None:
    """Return a step that handles a Stop of the cycle, if one is next among its pending actions.

    The actions on the tasks of a cycle that has not started wait for its start. A Stop does not wait behind them.
    """
    index = min((index for index, action in actions.items() if action.task is None), default=None)
    if index is None or (started and index > min(actions)):
        return None
    action = actions[index]
    earlier = {position: other for position, other in actions.items() if position < index}
    level = StopLevel.FORCE if action.force else StopLevel.GRACEFUL
    refusal = why_malformed(action) or _why_not_stop(phase, stop, level)
    outcomes = (
        *refuse_all(earlier, "the cycle was asked to stop before it started", now),
        outcome_of(index, action, now, None, refusal),
    )
    return CycleStep(outcomes=outcomes, cycle_stop=StopLevel.NONE if refusal else level, wake_at=now)


def stop_in_force(outcomes: Sequence[ActionOutcome], asked: Sequence[Action]) -> StopLevel:
    """Return the level of the cycle's Stop actions that no later action has undone by reopening it."""
    for outcome in reversed(outcomes):
        if not outcome.refusal:
            action = asked[outcome.index]
            return StopLevel.NONE if action.task else StopLevel.FORCE if action.force else StopLevel.GRACEFUL
    return StopLevel.NONE


def _why_not_stop(phase: Phase, stop: StopLevel, level: StopLevel) -> str | None:
    # To stop a failed cycle is to give up on it.
    if phase.finished and (phase is not Phase.FAILED or stop >= StopLevel.GRACEFUL):
        return f"the cycle has already ended as {phase}"
    return "the cycle is already stopping" if level <= stop else None
