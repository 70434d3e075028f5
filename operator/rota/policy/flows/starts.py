"""Starts the tasks and start checks that no longer wait for anything."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial

from rota.model.cycle import Cycle, NodeTemplate, Revision, RevisionStage, TaskStart
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.task import NODE_PLACEHOLDER
from rota.policy.flows.built_ins import VARIABLES, built_ins
from rota.policy.flows.effort import CHARACTERS_PER_UNIT
from rota.policy.flows.inherited_values import InheritedValues
from rota.policy.flows.task_values import TaskValues
from rota.policy.flows.templates import TemplateError
from rota.policy.flows.working_cycle import WorkingCycle
from rota.policy.jobs.parameters import resolve
from rota.policy.jobs.patterns import Patterns
from rota.resources.errors import SpecError
from rota.resources.flow import StartCheck, Task

_NAME_LENGTH = 63
# Storing a run costs more than deciding to start it.
_UNITS_PER_START = 50
_MATCH_WORK_PER_UNIT = 400
_INSTRUCTIONS_PER_UNIT = 20


def start_blocker(working: WorkingCycle, task: Task) -> tuple[Reason, str] | None:
    """Return what keeps a task from starting, once the tasks before it are done. None if nothing does."""
    revision = working.current(task.name)
    if task.manual and not revision.released:
        return Reason.WAITING_FOR_RELEASE, f"{task.name} waits for a Release action"
    if blocked_reason := working.state.blocked_reason:
        return blocked_reason.reason, blocked_reason.message
    if working.lacks_config:
        return Reason.CONFIG_MAP_NOT_FOUND, f'there is no ConfigMap "{working.graph.spec.config_map_name}"'
    job = task.check.job_name if task.check and not revision.checked else task.job_name
    if job not in working.state.job_parameters:
        return Reason.JOB_NOT_FOUND, f'{task.name} needs the Job "{job}"'
    return None


def run_name(cycle: Cycle, task: str, revision: int, check: int = 0) -> str:
    """Return the name of a task's run, or of its nth check.

    The hash keeps names distinct that would be equal once they are shortened and in lower case.
    """
    digest = _digest(cycle.uid, task, revision, check)
    suffix = f"-{revision}-check{check}-{digest}" if check else f"-{revision}-{digest}"
    max_length = _NAME_LENGTH - len(suffix)
    task = task[: max(max_length // 2, max_length - len(cycle.name) - 1)]
    prefix = f"{cycle.name[: max_length - len(task) - 1]}-{task}"
    return re.sub(r"[^a-z0-9]+", "-", prefix.lower()).strip("-") + suffix


def revision_of_run(name: str, cycle_uid: str, task: str) -> int | None:
    """Return the revision whose run has this name, or None if the name is not that of one of the task's runs."""
    suffix = re.search(r"-([0-9]{1,9})-([0-9a-f]+)$", name[-_NAME_LENGTH:])
    return int(suffix[1]) if suffix and suffix[2] == _digest(cycle_uid, task, int(suffix[1]), 0) else None


def _digest(cycle_uid: str, task: str, revision: int, check: int) -> str:
    return hashlib.sha256(f"{cycle_uid}/{task}/{revision}/{check}".encode()).hexdigest()[:10]


class Starter:
    def __init__(self, working: WorkingCycle) -> None:
        self._working = working
        self._compiled_jobs: set[str] = set()

    def start_all(self) -> None:
        """Start every task that can start, until the step's effort is exhausted.

        One pass in dependency order is enough, even if a task ends at once and so unblocks the next.
        """
        working = self._working
        for task in working.graph.in_order:
            if working.effort.exhausted:
                return
            if working.unfinished_before(task.name) or task.name in working.superseded:
                continue
            revision = working.current(task.name)
            between_checks = revision.stage is RevisionStage.CHECKING and revision.check_run is None
            startable = revision.stage is RevisionStage.PENDING or between_checks
            if startable and not start_blocker(working, task):
                self._start(task, revision)
            if task.propagate and not working.lacks_config:
                self._propagate_without_run(task)

    def _start(self, task: Task, revision: Revision) -> None:
        try:
            if task.check and not revision.checked:
                self._start_check(task, task.check, revision)
            else:
                self._start_run(task, revision)
        except TemplateError as error:
            self._working.end(revision, Phase.FAILED, Reason.INVALID_PARAMETERS, str(error))

    def _start_run(self, task: Task, revision: Revision) -> None:
        task_values = self._task_values(task, revision)
        # Expand every parameter, so that a mistake fails the task even if the Job does not use the value.
        for name in task.parameters:
            task_values.value(name)
        propagated = {name: task_values.to_propagate(name) for name in task.propagate}
        run = self._launch(task_values, task.job_name, revision)
        self._working.write(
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
        now = self._working.now
        deadline = revision.check_deadline or now + check.timeout
        wake_at = now + check.interval if revision.checks else None
        # The next check would come too late. Every later step finds the same, so the task just times out.
        if wake_at and wake_at >= deadline:
            return
        number = revision.checks + 1
        run = self._launch(self._task_values(task, revision), check.job_name, revision, number, wake_at)
        self._working.write(
            replace(
                revision, stage=RevisionStage.CHECKING, checks=number, check_run=run, check_deadline=deadline
            )
        )

    def _launch(
        self,
        task_values: TaskValues,
        job: str,
        revision: Revision,
        check: int = 0,
        wake_at: datetime | None = None,
    ) -> str:
        cycle = self._working.cycle
        variables = {VARIABLES[name]: value for name, value in self._built_ins(revision).items()}
        start = TaskStart(
            name=run_name(cycle, revision.task, revision.number, check),
            job_name=job,
            task=revision.task,
            revision=revision.number,
            is_check=bool(check),
            parameters=task_values.values_for(self._working.state.job_parameters[job]),
            variables={"ROTA_FLOW": cycle.flow, **variables},
            checkpoint=None if check else revision.checkpoint,
            wake_at=wake_at,
        )
        self._working.starts.append(start)
        self._working.effort.spent += _UNITS_PER_START + self._units_to_admit(start)
        return start.name

    def _units_to_admit(self, start: TaskStart) -> int:
        """Return the effort of checking the run's values against its Job, which the same transaction will do."""
        declared = self._working.state.job_parameters[start.job_name]
        units = sum(
            1 + len(parameter.choices) + len(str(parameter.default)) // CHARACTERS_PER_UNIT
            for parameter in declared
        )
        if all(parameter.pattern is None for parameter in declared):
            return units
        patterns = Patterns()
        with suppress(SpecError):
            resolve(
                declared,
                {
                    name: NODE_PLACEHOLDER.join(value) if isinstance(value, tuple) else value
                    for name, value in start.parameters.items()
                },
                patterns,
            )
        if start.job_name not in self._compiled_jobs:
            self._compiled_jobs.add(start.job_name)
            units += patterns.compile_work // _INSTRUCTIONS_PER_UNIT
        return units + patterns.match_work // _MATCH_WORK_PER_UNIT

    def _propagate_without_run(self, task: Task) -> None:
        """Let a task that was skipped or bypassed still pass on those of its values that can be computed."""
        revision = self._working.current(task.name)
        if not revision.satisfied or revision.propagated is not None:
            return
        task_values = self._task_values(task, revision)
        propagated = {}
        for name in task.propagate:
            with suppress(TemplateError):
                propagated[name] = task_values.to_propagate(name)
        self._working.write(replace(revision, propagated=propagated))

    def _task_values(self, task: Task, revision: Revision) -> TaskValues:
        working = self._working
        return TaskValues(
            working.graph,
            task,
            inherited=partial(self._inherited_values.value, task.name),
            cycle_parameters=working.cycle.parameters.get,
            config=(working.state.config or {}).get,
            built_in=self._built_ins(revision),
            effort=working.effort,
        )

    def _built_ins(self, revision: Revision) -> dict[str, str | NodeTemplate]:
        position = self._working.graph.position[revision.task]
        return built_ins(self._working.cycle, task=revision.task, position=position, revision=revision.number)

    @cached_property
    def _inherited_values(self) -> InheritedValues:
        return InheritedValues(self._working.graph, self._working.latest, self._working.effort)
