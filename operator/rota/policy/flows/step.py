"""The step from a cycle's state to its next runs.

It depends on the state alone, not on what woke the caller, and a second step on the result changes
nothing. So it may be taken at any time, and again after a crash.
"""

from collections.abc import Sequence
from datetime import datetime

from rota.model.cycle import CycleState, CycleStep, Ending, Revision, RevisionStage
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows.actions import NEVER_STARTED, take_actions
from rota.policy.flows.board import Board
from rota.policy.flows.graph import Graph
from rota.policy.flows.results import take_results
from rota.policy.flows.starts import Starter
from rota.policy.flows.wording import first_few
from rota.resources.errors import SpecError


def advance(graph: Graph, state: CycleState, now: datetime) -> CycleStep:
    cycle = state.cycle
    if not cycle.started and not cycle.phase.finished:
        # Its graph is not settled until it starts, so its actions wait too.
        return CycleStep()
    board = Board(graph, state, now)
    if not cycle.started:
        return CycleStep(outcomes=take_actions(board, NEVER_STARTED))
    try:
        graph.check_start(cycle.start_at)
    except SpecError as error:
        ending = Ending(Phase.FAILED, Reason.UNKNOWN_TASK, str(error)) if cycle.phase.holds_slot else None
        return CycleStep(outcomes=take_actions(board, f"{error}; create another cycle"), ending=ending)
    return _advance(board)


def _advance(board: Board) -> CycleStep:
    phase = board.cycle.phase
    if board.cycle.start_at and not board.latest:
        _bypass(board, board.cycle.start_at)
    take_results(board)
    outcomes = take_actions(board, "the cycle is stopping; ask again after" if board.stopping else None)
    if board.stopping:
        for revision in board.in_flight():
            board.halt(revision, board.cycle.stop)
    elif phase.holds_slot:
        Starter(board).start_all()
    in_flight = board.in_flight()
    return CycleStep(
        revisions=tuple(board.written.values()),
        launches=tuple(board.launches),
        stops=board.stops,
        outcomes=outcomes,
        ending=_ending(board) if phase.holds_slot and not in_flight else None,
        reopen=phase.finished and any(outcome.refusal is None for outcome in outcomes),
        wake_at=_next_deadline(in_flight, board.now),
    )


def _bypass(board: Board, start_at: Sequence[str]) -> None:
    graph = board.graph
    reached = graph.mask(start_at) | graph.mask(task.name for task in graph.after(start_at))
    for name in graph.names(graph.everything & ~reached):
        board.end(board.current(name), Phase.SKIPPED, Reason.BEFORE_START)


def _next_deadline(in_flight: list[Revision], now: datetime) -> datetime | None:
    deadlines = (one.check_deadline for one in in_flight if one.stage is RevisionStage.CHECKING)
    return min((deadline for deadline in deadlines if deadline and deadline > now), default=None)


def _ending(board: Board) -> Ending | None:
    total = len(board.graph.tasks)
    left = list(board.graph.names(board.unsatisfied))
    if board.stopping:
        return Ending(Phase.STOPPED, Reason.STOP_REQUESTED, f"{total - len(left)} of {total} tasks done")
    if any(map(board.is_due, left)):
        return None
    if left:
        return _failure([board.current(name) for name in left])
    if warned := [name for name in board.graph.tasks if board.latest[name].phase is Phase.WARNING]:
        return Ending(Phase.WARNING, Reason.TASK_WARNING, f"with a warning: {first_few(warned)}")
    return Ending(Phase.SUCCEEDED, Reason.COMPLETED, f"{total} of {total} tasks done")


def _failure(left: list[Revision]) -> Ending:
    causes = [f"{one.task} ({one.reason or one.phase})" for one in left if one.stage is RevisionStage.ENDED]
    held = [one.task for one in left if one.stage is not RevisionStage.ENDED]
    message = f"to repair: {first_few(causes)}" + (f"; held: {first_few(held)}" if held else "")
    return Ending(Phase.FAILED, Reason.TASK_FAILED, message)
