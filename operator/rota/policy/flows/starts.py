"""Starts the tasks and checks whose turn has come."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial

from rota.model.cycle import AroundNode, Cycle, Revision, RevisionStage, TaskStart
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows.board import Board
from rota.policy.flows.built_ins import VARIABLES, built_ins
from rota.policy.flows.handover import Handover
from rota.policy.flows.scope import Scope
from rota.policy.flows.templates import TemplateError
from rota.resources.flow import StartCheck, Task

_NAME_LENGTH = 63


def obstacle(board: Board, task: Task) -> tuple[Reason, str] | None:
    """What a task that is due still waits for."""
    revision = board.current(task.name)
    if task.manual and not revision.released:
        return Reason.WAITING_FOR_RELEASE, f"{task.name} waits for a Release action"
    if hold := board.state.hold:
        return hold.reason, hold.message
    if board.lacks_config:
        return Reason.CONFIG_MAP_NOT_FOUND, f'there is no ConfigMap "{board.graph.spec.config_map_name}"'
    job = task.check.job_name if task.check and not revision.checked else task.job_name
    if job not in board.state.declared:
        return Reason.JOB_NOT_FOUND, f'{task.name} needs the Job "{job}"'
    return None


def run_name(cycle: Cycle, task: str, revision: int, check: int = 0) -> str:
    """The hash keeps apart what reads the same once it is shortened and in lower case."""
    digest = _digest(cycle.uid, task, revision, check)
    tail = f"-{revision}-check{check}-{digest}" if check else f"-{revision}-{digest}"
    room = _NAME_LENGTH - len(tail)
    task = task[: max(room // 2, room - len(cycle.name) - 1)]
    head = f"{cycle.name[: room - len(task) - 1]}-{task}"
    return re.sub(r"[^a-z0-9]+", "-", head.lower()).strip("-") + tail


def is_run_of(name: str, cycle_uid: str, task: str, revision: int) -> bool:
    return name.endswith(_digest(cycle_uid, task, revision, 0))


def _digest(cycle_uid: str, task: str, revision: int, check: int) -> str:
    return hashlib.sha256(f"{cycle_uid}/{task}/{revision}/{check}".encode()).hexdigest()[:10]


class Starter:
    def __init__(self, board: Board) -> None:
        self._board = board

    def start_all(self) -> None:
        """One pass in order is enough, even where a task ends at once and so frees the next."""
        board = self._board
        for task in board.graph.in_order:
            if board.ahead_of(task.name) or task.name in board.outgoing:
                continue
            revision = board.current(task.name)
            between_checks = revision.stage is RevisionStage.CHECKING and revision.check_run is None
            if (revision.stage is RevisionStage.PENDING or between_checks) and not obstacle(board, task):
                self._start(task, revision)
            if task.propagate and not board.lacks_config:
                self._propagate_without_run(task)

    def _start(self, task: Task, revision: Revision) -> None:
        try:
            if task.check and not revision.checked:
                self._start_check(task, task.check, revision)
            else:
                self._start_run(task, revision)
        except TemplateError as error:
            self._board.end(revision, Phase.FAILED, Reason.INVALID_PARAMETERS, str(error))

    def _start_run(self, task: Task, revision: Revision) -> None:
        scope = self._scope(task, revision)
        for name in task.parameters:
            scope.value(name)
        propagated = {name: scope.to_propagate(name) for name in task.propagate}
        run = self._launch(scope, task.job_name, revision)
        self._board.write(
            replace(
                revision,
                stage=RevisionStage.RUNNING,
                run=run,
                propagated=propagated,
                progress=None,
                node=None,
            )
        )

    def _start_check(self, task: Task, check: StartCheck, revision: Revision) -> None:
        now = self._board.now
        deadline = revision.check_deadline or now + check.timeout
        wake_at = now + check.interval if revision.checks else None
        # Judged afresh at each step, and stays true, so the task just waits for its deadline.
        if wake_at and wake_at >= deadline:
            return
        number = revision.checks + 1
        run = self._launch(self._scope(task, revision), check.job_name, revision, number, wake_at)
        self._board.write(
            replace(
                revision, stage=RevisionStage.CHECKING, checks=number, check_run=run, check_deadline=deadline
            )
        )

    def _launch(
        self, scope: Scope, job: str, revision: Revision, check: int = 0, wake_at: datetime | None = None
    ) -> str:
        cycle = self._board.cycle
        variables = {VARIABLES[name]: value for name, value in self._built_ins(revision).items()}
        launch = TaskStart(
            name=run_name(cycle, revision.task, revision.number, check),
            job_name=job,
            task=revision.task,
            revision=revision.number,
            is_check=bool(check),
            parameters=scope.values_for(self._board.state.declared[job]),
            variables={"ROTA_FLOW": cycle.flow, **variables},
            checkpoint=None if check else revision.checkpoint,
            wake_at=wake_at,
        )
        self._board.launches.append(launch)
        return launch.name

    def _propagate_without_run(self, task: Task) -> None:
        """A task that was skipped or passed over still hands on what can be worked out."""
        revision = self._board.current(task.name)
        if not revision.satisfied or revision.propagated is not None:
            return
        scope = self._scope(task, revision)
        propagated = {}
        for name in task.propagate:
            with suppress(TemplateError):
                propagated[name] = scope.to_propagate(name)
        self._board.write(replace(revision, propagated=propagated))

    def _scope(self, task: Task, revision: Revision) -> Scope:
        board = self._board
        return Scope(
            board.graph,
            task,
            handed=partial(self._handover.value, task.name),
            given=board.cycle.parameters.get,
            config=(board.state.config or {}).get,
            built_in=self._built_ins(revision),
        )

    def _built_ins(self, revision: Revision) -> dict[str, str | AroundNode]:
        position = self._board.graph.position[revision.task]
        return built_ins(self._board.cycle, task=revision.task, position=position, revision=revision.number)

    @cached_property
    def _handover(self) -> Handover:
        return Handover(self._board.graph, self._board.latest)
