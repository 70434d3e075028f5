"""Decides a cycle's next step: which tasks start, which runs stop, and whether the cycle ends.

A step depends only on the cycle's state, not on what woke the caller, and a second step on the result changes
nothing. So it is safe to take a step at any time, and again after a crash. The exception is a step whose
effort is exhausted, or that lacks some stored value: it leaves the rest to the next step, and asks for that at once.
"""

from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter

from rota.model.cycle import CycleResult, CycleState, CycleStep, Revision, RevisionStage
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.policy.flows import finally_tasks
from rota.policy.flows.actions import NEVER_STARTED, has_consequences, take_actions
from rota.policy.flows.approvals import awaits_approval
from rota.policy.flows.cycle_stops import stop_step
from rota.policy.flows.flow_outputs import with_outputs
from rota.policy.flows.graph import Graph
from rota.policy.flows.repairs import follow_repaired_cycles, repair_for_caller
from rota.policy.flows.results import take_results
from rota.policy.flows.starts import Starter
from rota.policy.flows.wording import first_few
from rota.policy.flows.working_cycle import WorkingCycle, lacking_approval
from rota.resources.errors import SpecError


def advance(graph: Graph, state: CycleState, now: datetime) -> CycleStep:
    cycle = state.cycle
    if stopping := stop_step(
        state.actions, phase=cycle.phase, stop=cycle.stop, started=cycle.started, now=now
    ):
        return stopping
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
    cycle = working.cycle
    graph = working.graph
    if cycle.start_at:
        _skip_unreachable_tasks(working, cycle.start_at)
    take_results(working)
    if cycle.phase.finished and cycle.stop >= StopLevel.GRACEFUL:
        # The cycle was stopped in the queue, while it followed the repair of a sub-flow.
        for revision in filter(attrgetter("has_live_runs"), working.in_flight()):
            working.stop(revision, cycle.stop)
    if working.state.repair and not (cycle.phase.finished or working.stopping):
        repair_for_caller(working, working.state.repair)
    followed = follow_repaired_cycles(working)
    outcomes = take_actions(working)
    for revision in working.in_flight():
        if finally_tasks.is_being_stopped(working, revision.task):
            working.stop(revision, cycle.stop)
    actions_left = len(outcomes) < len(working.state.actions)
    if cycle.phase.holds_slot and not actions_left:
        _start_tasks(working)
    in_flight = working.in_flight()
    is_idle = cycle.phase.holds_slot and not in_flight and not _is_cut_short(working, actions_left)
    result = _ending(working) if is_idle else None
    ending = with_outputs(working, result) if result else None
    cut_short = ending is None and _is_cut_short(working, actions_left)
    repaired = followed | graph.mask(
        outcome.task
        for outcome in outcomes
        if outcome.refusal is None and has_consequences(working, outcome.task, outcome.action)
    )
    reopen = cycle.phase.finished and bool(repaired)
    # To rerun the cleanup of a cycle that was stopped must not start the tasks that the stop kept from running.
    stays_stopped = reopen and cycle.stop >= StopLevel.GRACEFUL and not repaired & graph.main
    return CycleStep(
        revisions=tuple(working.changed.values()),
        starts=tuple(working.starts),
        stops=working.stops,
        outcomes=outcomes,
        repairs=working.repairs,
        ending=ending,
        awaits_approval=bool(in_flight) and all(awaits_approval(working, revision) for revision in in_flight),
        reopen=reopen,
        cycle_stop=StopLevel.GRACEFUL if stays_stopped else StopLevel.NONE,
        wake_at=working.now if cut_short else _next_deadline(in_flight, working.now),
        large_values=working.large_values,
        restarted_lists=tuple(working.restarted_lists),
        item_results=tuple(working.item_results),
        wanted_values=frozenset(working.wanted_values),
        wanted_item_outputs=frozenset(working.wanted_item_outputs),
        item_counts=working.item_counts,
        wanted_cycles=frozenset(working.wanted_cycles),
        wanted_volumes=working.wanted_volumes,
    )


def _is_cut_short(working: WorkingCycle, actions_left: bool) -> bool:
    waits_for_data = working.wanted_values or working.wanted_item_outputs or working.wanted_cycles
    return bool(working.effort.exhausted or working.needs_next_step or actions_left or waits_for_data)


def _start_tasks(working: WorkingCycle) -> None:
    graph = working.graph
    starter = Starter(working)
    # A repair waits for a cleanup that it has interrupted.
    if not working.stopping and not finally_tasks.any_in_flight(working):
        starter.start_all(graph.main)
    if (
        graph.final
        and not finally_tasks.are_cancelled(working)
        and finally_tasks.main_tasks_are_over(working)
        and finally_tasks.collect_unfinished_lists(working)
    ):
        starter.start_all(graph.final)


def _skip_unreachable_tasks(working: WorkingCycle, start_at: Sequence[str]) -> None:
    graph = working.graph
    reached = graph.mask(start_at) | graph.mask(task.name for task in graph.after(start_at))
    for name in graph.names(graph.everything & ~reached):
        if name not in working.latest:
            working.end(working.current(name), Phase.SKIPPED, Reason.BEFORE_START)


def _next_deadline(in_flight: list[Revision], now: datetime) -> datetime | None:
    deadlines = (
        revision.check_deadline for revision in in_flight if revision.stage is not RevisionStage.RUNNING
    )
    return min((deadline for deadline in deadlines if deadline and deadline > now), default=None)


def _ending(working: WorkingCycle) -> CycleResult | None:
    """Return the result of a cycle that has nothing in progress, or None if a task can still start."""
    graph = working.graph
    total = len(working.graph.tasks)
    remaining = list(map(working.current, graph.names(working.unsatisfied)))
    if any(
        working.is_next(revision.task) and not finally_tasks.is_being_stopped(working, revision.task)
        for revision in remaining
    ):
        return None
    main_result = finally_tasks.result_of_main_tasks(working)
    final = [revision for revision in remaining if graph.is_final(revision.task)]
    if main_result is Phase.STOPPED or (final and finally_tasks.are_cancelled(working)):
        if failed := [revision for revision in final if revision.phase is Phase.FAILED]:
            return _failure(failed)
        return CycleResult(
            Phase.STOPPED, Reason.STOP_REQUESTED, f"{total - len(remaining)} of {total} tasks done"
        )
    if remaining:
        return _failure(remaining)
    if warned := [name for name in graph.tasks if working.latest[name].phase is Phase.WARNING]:
        return CycleResult(Phase.WARNING, Reason.TASK_WARNING, f"with a warning: {first_few(warned)}")
    skipped = [name for name in graph.tasks if working.latest[name].condition_false]
    note = f"; skipped for a condition: {first_few(skipped)}" if skipped else ""
    return CycleResult(Phase.SUCCEEDED, Reason.COMPLETED, f"{total} of {total} tasks done{note}")


def _failure(remaining: list[Revision]) -> CycleResult:
    causes = [
        f"{revision.task} ({revision.reason or revision.phase})"
        for revision in remaining
        if revision.stage is RevisionStage.ENDED
    ]
    held = [revision.task for revision in remaining if revision.stage is not RevisionStage.ENDED]
    message = f"To repair: {first_few(causes)}" + (f"; held: {first_few(held)}" if held else "")
    # A caller must be able to tell such a failure from one that its `onFailed` may mask.
    return CycleResult(
        Phase.FAILED, next(filter(None, map(lacking_approval, remaining)), Reason.TASK_FAILED), message
    )
