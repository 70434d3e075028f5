"""Revisions and outcomes from what a cycle's object shows, for a database that is empty or behind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rota.model.cycle import ActionOutcome, Revision, RevisionStage, RunState
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows.actions import outcome_of
from rota.policy.flows.starts import is_run_of
from rota.policy.flows.status import WAITING
from rota.resources.flow import Action, JobFlowRunStatus, TaskStatus

_REASONS = {reason.value: reason for reason in Reason}
_FINISHED = {phase.value: phase for phase in Phase if phase.finished}
_ENDED_BY = {"Skip": (Phase.WARNING, Reason.SKIP_REQUESTED), "Stop": (Phase.STOPPED, Reason.STOP_REQUESTED)}
_RELEASING = ("Release", "Rerun", "Resume")


def shown_outcomes(status: JobFlowRunStatus, asked: Sequence[Action]) -> list[ActionOutcome]:
    return [
        outcome_of(index, action, shown.time, shown.revision, shown.message and storable(shown.message))
        for index, (shown, action) in enumerate(zip(status.actions, asked, strict=False))
    ]


def missing_revisions(
    cycle_uid: str,
    status: JobFlowRunStatus,
    asked: Sequence[Action],
    stored: Sequence[Revision],
    runs: Mapping[str, RunState],
) -> list[Revision]:
    """Those in which the status is ahead of what is stored. `runs` are the known ones of those that it names."""
    made_by = {(one.task, one.revision): asked[one.index] for one in shown_outcomes(status, asked)}
    latest = {one.task: one for one in sorted(stored, key=lambda one: one.number)}
    found: dict[tuple[str, int], Revision] = {}
    for task in status.tasks:
        *outgoing, shown = _revisions(cycle_uid, task, made_by.get((task.name, task.revision)), runs)
        if _standing(shown) > _standing(latest.get(task.name) or Revision(task=task.name, number=1)):
            found |= {(one.task, one.number): one for one in (*outgoing, shown)}
    newest = {task.name: task.revision for task in status.tasks}
    stopping = {task.run for task in status.tasks if task.phase == Phase.STOPPING}
    overtaken = (
        replace(one, stage=RevisionStage.ENDED, phase=Phase.SKIPPED, reason=Reason.SUPERSEDED)
        for one in stored
        if one.stage is not RevisionStage.ENDED
        and one.number < newest.get(one.task, 0)
        and one.live_run not in stopping
    )
    return list(({(one.task, one.number): one for one in overtaken} | found).values())


def _standing(revision: Revision) -> tuple[int, int]:
    return revision.number, {RevisionStage.RUNNING: 2, RevisionStage.ENDED: 3}.get(
        revision.stage, int(revision.released)
    )


def _revisions(
    cycle_uid: str, task: TaskStatus, action: Action | None, runs: Mapping[str, RunState]
) -> Iterator[Revision]:
    """The latest comes last."""
    revision, run = _made(task, action), runs.get(task.run or "")
    has_own_run = task.run is not None and is_run_of(task.run, cycle_uid, task.name, task.revision)
    if has_own_run:
        revision = replace(revision, released=True, checked=True)
    if task.phase in _FINISHED:
        yield _ended(revision, task, run)
    elif has_own_run:
        # A run that left no trace in the cluster is launched again, under the same name.
        yield replace(revision, stage=RevisionStage.RUNNING, run=task.run) if run else revision
    elif task.phase == WAITING:
        yield revision
    else:
        for number in range(1, task.revision):
            if run and is_run_of(task.run or "", cycle_uid, task.name, number):
                yield Revision(task=task.name, number=number, stage=RevisionStage.RUNNING, run=task.run)
        yield _successor(revision, task, action)


def _made(task: TaskStatus, action: Action | None) -> Revision:
    revision = Revision(task=task.name, number=task.revision)
    if action is None:
        return revision
    return replace(
        revision,
        action=action.action,
        requested_by=action.requested_by,
        why=action.reason,
        released=action.action in _RELEASING,
    )


def _ended(revision: Revision, task: TaskStatus, run: RunState | None) -> Revision:
    phase, by_its_run = _FINISHED[task.phase], revision.action not in _ENDED_BY
    result = run.phase if run and run.phase.finished else phase
    outputs = run.outputs if run and by_its_run and task.outputs is None else task.outputs
    return replace(
        revision,
        stage=RevisionStage.ENDED,
        run=task.run,
        result=result if by_its_run else None,
        phase=phase,
        reason=_REASONS.get(task.reason or ""),
        message=storable(task.message or ""),
        outputs=outputs or {},
        checkpoint=run.checkpoint if run else None,
        progress=task.progress,
        node=task.node,
    )


def _successor(revision: Revision, task: TaskStatus, action: Action | None) -> Revision:
    """Of a revision whose run is still being stopped."""
    if action is None or action.action not in _ENDED_BY:
        return revision
    phase, reason = _ENDED_BY[action.action]
    ended = replace(revision, stage=RevisionStage.ENDED, phase=phase, reason=reason, run=task.run)
    return replace(ended, message=storable(task.message or ""), outputs=action.outputs)
