"""Applies `afterFailure`, which can make a failed cycle keep the flow's later cycles in the queue."""

from rota.model.phases import Phase, StopLevel
from rota.resources.flow import JobFlowSpec


def holds_later_cycles(
    spec: JobFlowSpec, *, phase: Phase, stop: StopLevel, started: bool, reopened_from: Phase | None
) -> bool:
    """Whether this cycle keeps every cycle that has never started in the queue.

    A reopened cycle is never held, or two failed cycles would keep each other from being repaired.
    `reopened_from` is the phase in which the cycle had ended when it was last reopened.
    """
    # A cycle that never started cannot be repaired, so it would hold the flow for ever.
    if spec.after_failure != "Hold" or not started:
        return False
    if phase.finished:
        return phase is Phase.FAILED and stop < StopLevel.GRACEFUL
    return reopened_from is Phase.FAILED
