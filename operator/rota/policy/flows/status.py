"""Builds a cycle's status.

The messages share a fixed number of bytes, so the status fits the API server's limit whatever the jobs
report.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rota.model.cycle import ActionOutcome, CycleState, Revision, RevisionStage
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows.graph import Graph
from rota.policy.flows.starts import start_blocker
from rota.policy.flows.wording import first_few, stored_size, truncate_to_size
from rota.policy.flows.working_cycle import WorkingCycle
from rota.resources.flow import ActionStatus, JobFlowRunStatus, Task, TaskStatus
from rota.resources.status import RunStatus
from rota.resources.values import EPOCH

WAITING = "Waiting"
MESSAGE_BUDGET = 96 * 1024
OUTPUT_BUDGET = 128 * 1024
_LONGEST_MESSAGE = 1024
_FULL_PROGRESS = 1000


@dataclass(frozen=True, slots=True)
class _TaskView:
    """What the status says about one task, before its message is shortened."""

    phase: str
    reason: Reason | None
    message: str = ""
    progress: int | None = None
    run: str | None = None
    node: str | None = None


def cycle_status(
    graph: Graph, state: CycleState, outcomes: Sequence[ActionOutcome], base: RunStatus
) -> JobFlowRunStatus:
    """Add the tasks and actions to `base`, which is the status that the cycle has as a run."""
    working = WorkingCycle(graph, state, EPOCH)
    failed_mask = graph.mask(
        revision.task
        for revision in working.latest.values()
        if revision.stage is RevisionStage.ENDED and not revision.satisfied
    )
    views = {task.name: _task_view(working, task, failed_mask) for task in graph.spec.tasks}
    message_count = sum(bool(view.message) for view in views.values()) + sum(
        bool(outcome.refusal) for outcome in outcomes
    )
    message_size = min(_LONGEST_MESSAGE, MESSAGE_BUDGET // max(message_count, 1))
    fields = {name: getattr(base, name) for name in RunStatus.model_fields}
    if state.cycle.phase.holds_slot and not working.stopping:
        fields["reason"], fields["message"] = _summary(working, views)
    outputs = _outputs_that_fit(working)
    return JobFlowRunStatus(
        **{**fields, "progress": _progress(views)},
        cycle=state.cycle.number,
        tasks=tuple(
            _task_status(working.current(name), view, message_size, outputs.get(name))
            for name, view in views.items()
        ),
        actions=tuple(
            _action_status(outcome, message_size)
            for outcome in sorted(outcomes, key=lambda outcome: outcome.index)
        ),
    )


def status_without_tasks(
    number: int | None, outcomes: Sequence[ActionOutcome], base: RunStatus
) -> JobFlowRunStatus:
    """Build the status of a cycle that has no graph, such as one that has not started."""
    actions = tuple(_action_status(outcome, _LONGEST_MESSAGE) for outcome in outcomes)
    return JobFlowRunStatus(**dict(base), cycle=number, actions=actions)


def _outputs_that_fit(working: WorkingCycle) -> dict[str, Mapping[str, str | int]]:
    """Return the outputs that fit in the status, by task.

    A task's outputs are included whole or not at all, because a lost database is rebuilt from them.
    """
    bytes_left, included = OUTPUT_BUDGET, {}
    for name in working.graph.tasks:
        outputs = working.latest[name].outputs if name in working.latest else None
        if outputs and (size := stored_size(str({"outputs": outputs}))) <= bytes_left:
            bytes_left, included[name] = bytes_left - size, outputs
    return included


def _task_view(working: WorkingCycle, task: Task, failed_mask: int) -> _TaskView:
    revision = working.current(task.name)
    if superseded := working.superseded.get(task.name):
        view = _view_of_run(working, superseded)
        return replace(view, phase=Phase.STOPPING, reason=Reason.STOP_REQUESTED, message=revision.message)
    if revision.phase:
        progress = _FULL_PROGRESS if revision.phase.successful else revision.progress
        return _TaskView(
            revision.phase, revision.reason, revision.message, progress, revision.run, revision.node
        )
    if revision.stage is RevisionStage.RUNNING:
        return _view_of_run(working, revision)
    return _TaskView(WAITING, *_why_waiting(working, task, failed_mask), run=revision.live_run)


def _view_of_run(working: WorkingCycle, revision: Revision) -> _TaskView:
    run = working.state.runs.get(revision.live_run or "")
    if run is None:
        return _TaskView(Phase.QUEUED, None, run=revision.live_run)
    # A finished run shows as Running until the next step, which may count its result as another or resume it.
    phase = Phase.RUNNING if run.phase.finished else run.phase
    return _TaskView(phase, run.reason, run.message, run.progress, revision.live_run, run.node)


def _why_waiting(working: WorkingCycle, task: Task, failed_mask: int) -> tuple[Reason, str]:
    graph, revision = working.graph, working.current(task.name)
    unfinished = working.unfinished_before(task.name)
    if causes := unfinished & failed_mask:
        return Reason.HELD_BY_TASK, f"held by {first_few(graph.names(causes), causes.bit_count())}"
    if unfinished:
        nearest = unfinished & graph.nearest[task.name] or unfinished
        return Reason.WAITING_FOR_TASKS, f"after {first_few(graph.names(nearest), nearest.bit_count())}"
    if working.stopping or working.cycle.phase.finished:
        return Reason.CANCELLED, "the cycle did not get this far"
    if blocker := start_blocker(working, task):
        return blocker
    if revision.stage is RevisionStage.CHECKING and task.check:
        check_message = f": {revision.message}" if revision.message else ""
        return (
            Reason.WAITING_FOR_CHECK,
            f"{task.name} waits for the check {task.check.job_name}{check_message}",
        )
    return Reason.WAITING_FOR_SLOT, "the cycle waits for its turn"


def _summary(working: WorkingCycle, views: dict[str, _TaskView]) -> tuple[Reason | None, str]:
    """Return the reason and message of an open cycle: which tasks are running, or else what it waits for."""
    total = len(views)
    done = f"{total - working.unsatisfied.bit_count()} of {total} tasks done"
    phases = (Phase.STARTING, Phase.RUNNING, Phase.STOPPING)
    if working := [name for name, view in views.items() if view.phase in phases]:
        return None, f"{done}; running: {first_few(working)}"
    for name, view in views.items():
        if view.phase == Phase.QUEUED:
            return view.reason, f"{done}; {name} is queued"
        if view.phase == WAITING and not working.unfinished_before(name):
            return view.reason, f"{done}; {truncate_to_size(view.message, _LONGEST_MESSAGE)}"
    return None, done


def _progress(views: dict[str, _TaskView]) -> int:
    counted = [view.progress or 0 for view in views.values() if view.reason is not Reason.BEFORE_START]
    return sum(counted) // max(len(counted), 1)


def _task_status(
    revision: Revision, view: _TaskView, size: int, outputs: Mapping[str, str | int] | None
) -> TaskStatus:
    return TaskStatus(
        name=revision.task,
        phase=view.phase,
        reason=view.reason,
        message=truncate_to_size(view.message, size) or None,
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
        message=truncate_to_size(outcome.refusal, size) if outcome.refusal else None,
        time=outcome.time.replace(microsecond=0),
    )
