"""The JobFlow resource, which lists tasks and their order, and the JobFlowRun, which is one cycle of a flow."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from rota.resources.base import CelRule, Model, immutable
from rota.resources.run import RequestSpec
from rota.resources.runnable import RunnableSpec
from rota.resources.status import JobStatus, RunStatus
from rota.resources.values import (
    MAX_PARAMETERS,
    VARIABLE_NAME,
    Instant,
    Line,
    ObjectName,
    Paragraph,
    Timeout,
    Value,
    Values,
    VariableName,
)

MAX_TASKS = 1000
MAX_ACTIONS = 1000
MAX_REQUESTED_CYCLE = 999_999_999_999_999

TaskName = Annotated[
    str, StringConstraints(min_length=1, max_length=63, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")
]
TaskNames = Annotated[tuple[TaskName, ...], Field(max_length=MAX_TASKS)]
Directory = Annotated[Paragraph, Field(min_length=1)]
CountAs = Literal["Succeeded", "Warning", "Failed"]
Verb = Literal["Rerun", "Resume", "Skip", "Stop", "Release"]

# CEL in Kubernetes 1.30 cannot slice a list or count, so the rule builds each index from three digits.
_DIGITS = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
_INDEX = "100 * h + 10 * t + u"
_APPEND_ONLY = CelRule(
    "!has(oldSelf.actions) || size(oldSelf.actions) == 0"
    " || has(self.actions) && size(self.actions) >= size(oldSelf.actions)"
    f" && {_DIGITS}.all(h, {_DIGITS}.all(t, {_DIGITS}.all(u, {_INDEX} >= size(oldSelf.actions)"
    f" || self.actions[{_INDEX}] == oldSelf.actions[{_INDEX}])))",
    "actions can only be appended to; those already there cannot be changed, moved or removed",
)

# An action cannot be removed, so one that the API server accepted must never make the spec unreadable. A NUL
# character is therefore replaced instead of refused.
_STORABLE = BeforeValidator(lambda text: text.replace("\0", "\ufffd") if isinstance(text, str) else text)


def _validate_names(values: dict[str, object]) -> dict[str, object]:
    for name in values:
        if not re.fullmatch(VARIABLE_NAME, name):
            raise ValueError(f'"{name}" is not a name: use letters, digits and _, and no digit first')
    return values


# The names are checked here, because a CRD's schema cannot put a pattern on keys.
_VALID_NAMES = AfterValidator(_validate_names)


class StartCheck(Model):
    job_name: ObjectName
    """The Job that checks. It must succeed once the task may start, and gets the values that it declares."""
    interval: Timeout = timedelta(minutes=1)
    """How long to wait before checking again after the check has failed."""
    timeout: Timeout = timedelta(hours=2)
    """How long to keep checking, counted from the first check. Then the task fails with CheckTimedOut."""


class Task(Model):
    name: TaskName
    """The task's name. It must be unique in the flow."""
    job_name: ObjectName
    """The Job that the task runs."""
    description: Paragraph = ""
    """A description of the task, for people."""
    next: TaskNames = ()
    """The tasks that follow this one. A task starts once all tasks before it have ended as Succeeded or
    Warning in this cycle.
    """
    parameters: Annotated[Values, _VALID_NAMES] = Field(default_factory=dict)
    """Values for the Job's parameters. `{Name}` is replaced by the value of that name, and a trailing `;NAME`
    puts the directory of that name in front.
    """
    propagate: tuple[VariableName, ...] = Field((), max_length=MAX_PARAMETERS)
    """The names of values to pass on to all later tasks. The task's outputs are always passed on."""
    check: StartCheck | None = None
    """A start condition: a Job that is run repeatedly, and must succeed before the task starts."""
    manual: bool = False
    """If true, the task waits for a Release action before it starts."""
    resumable: bool = False
    """If true, the task can continue from its checkpoint: after a Resume action, and automatically up to 3
    times after a disruption.
    """
    on_failed: CountAs = "Failed"
    """What a Failed run of this task counts as. With Succeeded or Warning, the later tasks still start."""
    on_warning: CountAs = "Warning"
    """What a run that ends as Warning counts as. With Failed, the later tasks do not start."""


class JobFlowSpec(RunnableSpec):
    config_map_name: ObjectName | None = None
    """A ConfigMap with more values for `{Name}`. It is read when each task starts."""
    directories: Annotated[dict[Line, Directory], Field(max_length=MAX_PARAMETERS), _VALID_NAMES] = Field(
        default_factory=dict
    )
    """Directory paths by name. A value that ends in `;NAME` gets that path put in front of it."""
    after_failure: Literal["Continue", "Hold"] = "Continue"
    """What later cycles do after a cycle has failed. With Continue they run. With Hold they wait in the queue
    until the failed cycle is repaired or stopped.
    """
    tasks: tuple[Task, ...] = Field(min_length=1, max_length=MAX_TASKS)
    """The flow's tasks. An edit does not affect the cycles that have already started."""


class Action(Model):
    task: TaskName
    """The name of the task to act on."""
    action: Verb
    """What to do with the task. If that is not possible, status.actions says why it was refused."""
    downstream: bool = False
    """Only for Rerun. If true, all later tasks are run again too."""
    force: bool = False
    """Only for Stop. If true, the run is stopped at once, with no safe point and no grace period."""
    outputs: dict[str, Annotated[Value, _STORABLE]] = Field(default_factory=dict, max_length=MAX_PARAMETERS)
    """Only for Skip. These values are passed on to later tasks in place of the task's own outputs."""
    reason: Annotated[Paragraph, _STORABLE] = ""
    """Why the action was requested. It is kept in the history."""
    requested_by: Annotated[Line, _STORABLE] | None = None
    """Who requested the action. It is kept in the history."""


class JobFlowRunSpec(RequestSpec):
    flow_name: ObjectName
    """The JobFlow to run. If it does not exist, the cycle waits for it."""
    cycle: int | None = Field(None, ge=0, le=MAX_REQUESTED_CYCLE)
    """The cycle's number, which must be unique in the flow. If unset, the cycle gets the next number."""
    start_at: TaskNames = ()
    """The tasks at which to begin. Tasks that these do not lead to are skipped, and count as done. If empty,
    the whole flow runs.
    """
    actions: tuple[Action, ...] = Field((), max_length=MAX_ACTIONS)
    """Requests to rerun, resume, skip, stop or release a task. You can only append to this list. Each action
    is carried out once, and creates the task's next revision.
    """

    rules: ClassVar = (*RequestSpec.rules, *immutable("flowName", "cycle", "startAt"), _APPEND_ONLY)


class JobFlowStatus(JobStatus):
    last_cycle: int | None = None
    """The highest number that a cycle of this flow has had."""


class TaskStatus(Model):
    name: str
    """The task's name."""
    phase: str
    """Waiting until the task has a run, and then that run's phase, after onFailed and onWarning are applied.
    """
    reason: str | None = None
    """Why the task is waiting, or how it ended, as one word for programs."""
    message: str | None = None
    """The reason, explained for people. It is shortened in a large flow."""
    revision: int
    """The task's revision, counted from 1. Each action, and each resume after a disruption, adds one."""
    progress: int | None = None
    """The task's progress, from 0 to 1000."""
    run: str | None = None
    """The name of the task's JobRun. While the task waits for its start check, it is the check's JobRun."""
    node: str | None = None
    """The node on which that run's pod was placed."""
    outputs: dict[str, Value] | None = None
    """The outputs that the task passes on. They are left out here once all tasks' outputs exceed 128 KiB."""


class ActionStatus(Model):
    index: int
    """The action's index in spec.actions, counted from 0."""
    task: str
    """The task that the action names."""
    action: str
    """What was requested, such as Rerun."""
    outcome: Literal["Done", "Refused"]
    """Whether the action was carried out or refused."""
    revision: int | None = None
    """The revision of the task that the action created."""
    message: str | None = None
    """Why the action was refused."""
    time: Instant
    """When the action was carried out or refused."""


class JobFlowRunStatus(RunStatus):
    cycle: int | None = None
    """The cycle's number."""
    tasks: tuple[TaskStatus, ...] = ()
    """The latest revision of each task, in the flow's order."""
    actions: tuple[ActionStatus, ...] = ()
    """The outcome of each action in spec.actions."""
