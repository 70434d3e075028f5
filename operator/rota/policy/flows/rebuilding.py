"""Rebuilds a cycle's revisions and action outcomes from its status, after the database was lost or restored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rota.model.cycle import ActionOutcome, Revision, RevisionStage, RunState
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows.actions import outcome_of
from rota.policy.flows.starts import revision_of_run
from rota.policy.flows.status import WAITING
from rota.resources.flow import Action, JobFlowRunStatus, TaskStatus

_REASONS = {reason.value: reason for reason in Reason}
_FINISHED = {phase.value: phase for phase in Phase if phase.finished}
_ENDED_BY = {"Skip": (Phase.WARNING, Reason.SKIP_REQUESTED), "Stop": (Phase.STOPPED, Reason.STOP_REQUESTED)}
_RELEASING_ACTIONS = ("Release", "Rerun", "Resume")


def outcomes_from_status(status: JobFlowRunStatus, asked: Sequence[Action]) -> list[ActionOutcome]:
    """Return the outcomes that the status records. `asked` is the cycle's `spec.actions`."""
    return [
        outcome_of(
            index,
            action,
            published.time,
            published.revision,
            published.message and storable(published.message),
        )
        for index, (published, action) in enumerate(zip(status.actions, asked, strict=False))
    ]


def missing_revisions(
    cycle_uid: str,
    status: JobFlowRunStatus,
    asked: Sequence[Action],
    stored: Sequence[Revision],
    runs: Mapping[str, RunState],
) -> list[Revision]:
    """Return the revisions to store where the status is ahead of the database.

    `runs` has the state of each run that the status names, if the database knows that run.
    """
    created_by = {
        (outcome.task, outcome.revision): asked[outcome.index]
        for outcome in outcomes_from_status(status, asked)
    }
    latest_stored = {
        revision.task: revision for revision in sorted(stored, key=lambda revision: revision.number)
    }
    rebuilt: list[Revision] = []
    for task in status.tasks:
        revisions = list(
            _revisions_from_status(cycle_uid, task, created_by.get((task.name, task.revision)), runs)
        )
        known = latest_stored.get(task.name) or Revision(task=task.name, number=1)
        if _advancement(revisions[-1]) > _advancement(known):
            rebuilt += revisions
    newest_number = {task.name: task.revision for task in status.tasks}
    stopping_runs = {task.run for task in status.tasks if task.phase == Phase.STOPPING}
    superseded = [
        replace(revision, stage=RevisionStage.ENDED, phase=Phase.SKIPPED, reason=Reason.SUPERSEDED)
        for revision in stored
        if revision.stage is not RevisionStage.ENDED
        and revision.number < newest_number.get(revision.task, 0)
        and revision.live_run not in stopping_runs
    ]
    return list({(revision.task, revision.number): revision for revision in superseded + rebuilt}.values())


def _advancement(revision: Revision) -> tuple[int, int]:
    """Return a sort key that is higher for a revision that has got further."""
    return revision.number, {RevisionStage.RUNNING: 2, RevisionStage.ENDED: 3}.get(
        revision.stage, int(revision.released)
    )


def _revisions_from_status(
    cycle_uid: str, task: TaskStatus, action: Action | None, runs: Mapping[str, RunState]
) -> Iterator[Revision]:
    """Yield the revisions that a task's status implies, with the latest last."""
    revision, run = _new_revision(task, action), runs.get(task.run or "")
    number = revision_of_run(task.run or "", cycle_uid, task.name)
    has_own_run = number == task.revision
    if has_own_run:
        revision = replace(revision, released=True, checked=True)
    if task.phase in _FINISHED:
        yield _ended_revision(revision, task, run)
    elif has_own_run:
        # If the run cannot be found, the revision stays pending, and is launched again under the same name.
        yield replace(revision, stage=RevisionStage.RUNNING, run=task.run) if run else revision
    elif task.phase == WAITING:
        yield revision
    else:
        if run and number and number < task.revision:
            yield Revision(task=task.name, number=number, stage=RevisionStage.RUNNING, run=task.run)
        yield _successor(revision, task, action)


def _new_revision(task: TaskStatus, action: Action | None) -> Revision:
    revision = Revision(task=task.name, number=task.revision)
    if action is None:
        return revision
    return replace(
        revision,
        action=action.action,
        requested_by=action.requested_by,
        why=action.reason,
        released=action.action in _RELEASING_ACTIONS,
    )


def _ended_revision(revision: Revision, task: TaskStatus, run: RunState | None) -> Revision:
    phase, ended_by_run = _FINISHED[task.phase], revision.action not in _ENDED_BY
    result = run.phase if run and run.phase.finished else phase
    outputs = run.outputs if run and ended_by_run and task.outputs is None else task.outputs
    return replace(
        revision,
        stage=RevisionStage.ENDED,
        run=task.run,
        result=result if ended_by_run else None,
        phase=phase,
        reason=_REASONS.get(task.reason or ""),
        message=storable(task.message or ""),
        outputs=outputs or {},
        checkpoint=run.checkpoint if run else None,
        progress=task.progress,
        node=task.node,
    )


def _successor(revision: Revision, task: TaskStatus, action: Action | None) -> Revision:
    """Return the latest revision of a task whose previous run is still being stopped."""
    if action is None or action.action not in _ENDED_BY:
        return revision
    phase, reason = _ENDED_BY[action.action]
    ended = replace(revision, stage=RevisionStage.ENDED, phase=phase, reason=reason, run=task.run)
    return replace(ended, message=storable(task.message or ""), outputs=action.outputs)
