"""Decides a cycle's next step: which tasks start, which runs stop, and whether the cycle ends.

A step depends only on the cycle's state, not on what woke the caller, and a second step on the result changes
nothing. So it is safe to take a step at any time, and again after a crash. The exception is a step whose
effort is exhausted: it leaves the remaining actions and starts to the next step, and asks for that at once.
"""

from collections.abc import Sequence
from datetime import datetime

from rota.model.cycle import CycleResult, CycleState, CycleStep, Revision, RevisionStage
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows.actions import NEVER_STARTED, take_actions
from rota.policy.flows.graph import Graph
from rota.policy.flows.results import take_results
from rota.policy.flows.starts import Starter
from rota.policy.flows.wording import first_few
from rota.policy.flows.working_cycle import WorkingCycle
from rota.resources.errors import SpecError


def advance(graph: Graph, state: CycleState, now: datetime) -> CycleStep:
    cycle = state.cycle
    if not cycle.started and not cycle.phase.finished:
        # The cycle's graph is not fixed until it starts, so its actions have to wait too.
        return CycleStep()
    working = WorkingCycle(graph, state, now)
    if not cycle.started:
        return CycleStep(outcomes=take_actions(working, NEVER_STARTED))
    try:
        graph.check_start(cycle.start_at)
    except SpecError as error:
        ending = (
            CycleResult(Phase.FAILED, Reason.UNKNOWN_TASK, str(error)) if cycle.phase.holds_slot else None
        )
        return CycleStep(outcomes=take_actions(working, f"{error}; create another cycle"), ending=ending)
    return _advance(working)


def _advance(working: WorkingCycle) -> CycleStep:
    phase = working.cycle.phase
    if working.cycle.start_at and not working.latest:
        _skip_unreachable_tasks(working, working.cycle.start_at)
    take_results(working)
    outcomes = take_actions(
        working, "the cycle is stopping; ask again after it has stopped" if working.stopping else None
    )
    if working.stopping:
        for revision in working.in_flight():
            working.stop(revision, working.cycle.stop)
    elif phase.holds_slot:
        Starter(working).start_all()
    in_flight, cut_short = working.in_flight(), working.effort.exhausted
    return CycleStep(
        revisions=tuple(working.changed.values()),
        starts=tuple(working.starts),
        stops=working.stops,
        outcomes=outcomes,
        ending=_ending(working) if phase.holds_slot and not in_flight and not cut_short else None,
        reopen=phase.finished and any(outcome.refusal is None for outcome in outcomes),
        wake_at=working.now if cut_short else _next_deadline(in_flight, working.now),
    )


def _skip_unreachable_tasks(working: WorkingCycle, start_at: Sequence[str]) -> None:
    graph = working.graph
    reached = graph.mask(start_at) | graph.mask(task.name for task in graph.after(start_at))
    for name in graph.names(graph.everything & ~reached):
        working.end(working.current(name), Phase.SKIPPED, Reason.BEFORE_START)


def _next_deadline(in_flight: list[Revision], now: datetime) -> datetime | None:
    deadlines = (
        revision.check_deadline for revision in in_flight if revision.stage is RevisionStage.CHECKING
    )
    return min((deadline for deadline in deadlines if deadline and deadline > now), default=None)


def _ending(working: WorkingCycle) -> CycleResult | None:
    """Return the result of a cycle that has nothing in progress, or None if a task can still start."""
    total = len(working.graph.tasks)
    remaining = list(working.graph.names(working.unsatisfied))
    if working.stopping:
        return CycleResult(
            Phase.STOPPED, Reason.STOP_REQUESTED, f"{total - len(remaining)} of {total} tasks done"
        )
    if any(map(working.is_next, remaining)):
        return None
    if remaining:
        return _failure([working.current(name) for name in remaining])
    if warned := [name for name in working.graph.tasks if working.latest[name].phase is Phase.WARNING]:
        return CycleResult(Phase.WARNING, Reason.TASK_WARNING, f"with a warning: {first_few(warned)}")
    return CycleResult(Phase.SUCCEEDED, Reason.COMPLETED, f"{total} of {total} tasks done")


def _failure(remaining: list[Revision]) -> CycleResult:
    causes = [
        f"{revision.task} ({revision.reason or revision.phase})"
        for revision in remaining
        if revision.stage is RevisionStage.ENDED
    ]
    held = [revision.task for revision in remaining if revision.stage is not RevisionStage.ENDED]
    message = f"to repair: {first_few(causes)}" + (f"; held: {first_few(held)}" if held else "")
    return CycleResult(Phase.FAILED, Reason.TASK_FAILED, message)
