"""A cycle's status. Messages share a fixed budget, so it fits the API server whatever the jobs report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rota.model.cycle import ActionOutcome, CycleState, Revision, RevisionStage
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows.board import Board
from rota.policy.flows.graph import Graph
from rota.policy.flows.starts import obstacle
from rota.policy.flows.wording import clipped, first_few, stored_size
from rota.resources.flow import ActionStatus, JobFlowRunStatus, Task, TaskStatus
from rota.resources.status import RunStatus
from rota.resources.values import EPOCH

WAITING = "Waiting"
MESSAGE_BUDGET = 96 * 1024
OUTPUT_BUDGET = 128 * 1024
_LONGEST_MESSAGE = 1024
_COMPLETE = 1000


@dataclass(frozen=True, slots=True)
class _View:
    phase: str
    reason: Reason | None
    message: str = ""
    progress: int | None = None
    run: str | None = None
    node: str | None = None


def cycle_status(
    graph: Graph, state: CycleState, outcomes: Sequence[ActionOutcome], base: RunStatus
) -> JobFlowRunStatus:
    """Adds the tasks and actions to the status that the cycle has as a run."""
    board = Board(graph, state, EPOCH)
    broken = graph.mask(
        one.task for one in board.latest.values() if one.stage is RevisionStage.ENDED and not one.satisfied
    )
    views = {task.name: _view(board, task, broken) for task in graph.spec.tasks}
    messages = sum(bool(view.message) for view in views.values()) + sum(bool(one.refusal) for one in outcomes)
    size = min(_LONGEST_MESSAGE, MESSAGE_BUDGET // max(messages, 1))
    fields = {name: getattr(base, name) for name in RunStatus.model_fields}
    if state.cycle.phase.holds_slot and not board.stopping:
        fields["reason"], fields["message"] = _summary(board, views)
    outputs = _outputs_that_fit(board)
    return JobFlowRunStatus(
        **{**fields, "progress": _progress(views)},
        cycle=state.cycle.number,
        tasks=tuple(
            _task_status(board.current(name), view, size, outputs.get(name)) for name, view in views.items()
        ),
        actions=tuple(_action_status(one, size) for one in sorted(outcomes, key=lambda one: one.index)),
    )


def status_without_tasks(
    number: int | None, outcomes: Sequence[ActionOutcome], base: RunStatus
) -> JobFlowRunStatus:
    """For a cycle that has no graph, as before it starts."""
    actions = tuple(_action_status(one, _LONGEST_MESSAGE) for one in outcomes)
    return JobFlowRunStatus(**dict(base), cycle=number, actions=actions)


def _outputs_that_fit(board: Board) -> dict[str, Mapping[str, str | int]]:
    """A task's are shown whole or not at all, since a lost database is rebuilt from them."""
    room, shown = OUTPUT_BUDGET, {}
    for name in board.graph.tasks:
        outputs = board.latest[name].outputs if name in board.latest else None
        if outputs and (size := stored_size(str({"outputs": outputs}))) <= room:
            room, shown[name] = room - size, outputs
    return shown


def _view(board: Board, task: Task, broken: int) -> _View:
    revision = board.current(task.name)
    if outgoing := board.outgoing.get(task.name):
        view = _of_run(board, outgoing)
        return replace(view, phase=Phase.STOPPING, reason=Reason.STOP_REQUESTED, message=revision.message)
    if revision.phase:
        progress = _COMPLETE if revision.phase.successful else revision.progress
        return _View(revision.phase, revision.reason, revision.message, progress, revision.run, revision.node)
    if revision.stage is RevisionStage.RUNNING:
        return _of_run(board, revision)
    return _View(WAITING, *_why_waiting(board, task, broken), run=revision.live_run)


def _of_run(board: Board, revision: Revision) -> _View:
    run = board.state.runs.get(revision.live_run or "")
    if run is None:
        return _View(Phase.QUEUED, None, run=revision.live_run)
    # Until a step has judged the result, it may yet count as another, or be resumed.
    phase = Phase.RUNNING if run.phase.finished else run.phase
    return _View(phase, run.reason, run.message, run.progress, revision.live_run, run.node)


def _why_waiting(board: Board, task: Task, broken: int) -> tuple[Reason, str]:
    graph, revision = board.graph, board.current(task.name)
    ahead = board.ahead_of(task.name)
    if causes := ahead & broken:
        return Reason.HELD_BY_TASK, f"held by {first_few(graph.names(causes), causes.bit_count())}"
    if ahead:
        nearest = ahead & graph.mask(graph.nearest[task.name]) or ahead
        return Reason.WAITING_FOR_TASKS, f"after {first_few(graph.names(nearest), nearest.bit_count())}"
    if board.stopping or board.cycle.phase.finished:
        return Reason.CANCELLED, "the cycle did not get this far"
    if found := obstacle(board, task):
        return found
    if revision.stage is RevisionStage.CHECKING and task.check:
        said = f": {revision.message}" if revision.message else ""
        return Reason.WAITING_FOR_CHECK, f"{task.name} waits for the check {task.check.job_name}{said}"
    return Reason.WAITING_FOR_SLOT, "the cycle waits for its turn"


def _summary(board: Board, views: dict[str, _View]) -> tuple[Reason | None, str]:
    """An open cycle in which no pod is at work says what it waits for."""
    total = len(views)
    done = f"{total - board.unsatisfied.bit_count()} of {total} tasks done"
    phases = (Phase.STARTING, Phase.RUNNING, Phase.STOPPING)
    if working := [name for name, view in views.items() if view.phase in phases]:
        return None, f"{done}; running: {first_few(working)}"
    for name, view in views.items():
        if view.phase == Phase.QUEUED:
            return view.reason, f"{done}; {name} is queued"
        if view.phase == WAITING and not board.ahead_of(name):
            return view.reason, f"{done}; {clipped(view.message, _LONGEST_MESSAGE)}"
    return None, done


def _progress(views: dict[str, _View]) -> int:
    counted = [view.progress or 0 for view in views.values() if view.reason is not Reason.BEFORE_START]
    return sum(counted) // max(len(counted), 1)


def _task_status(
    revision: Revision, view: _View, size: int, outputs: Mapping[str, str | int] | None
) -> TaskStatus:
    return TaskStatus(
        name=revision.task,
        phase=view.phase,
        reason=view.reason,
        message=clipped(view.message, size) or None,
        revision=revision.number,
        progress=view.progress,
        run=view.run,
        node=view.node,
        outputs=dict(outputs) if outputs else None,
    )


def _action_status(outcome: ActionOutcome, size: int) -> ActionStatus:
    return ActionStatus(
        index=outcome.index,
        task=outcome.task,
        action=outcome.action,
        outcome="Refused" if outcome.refusal else "Done",
        revision=outcome.revision,
        message=clipped(outcome.refusal, size) if outcome.refusal else None,
        time=outcome.time.replace(microsecond=0),
    )
