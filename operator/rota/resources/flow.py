"""JobFlow: tasks and their order. JobFlowRun: one cycle of a flow."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from rota.resources.base import Model, Rule, immutable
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

TaskName = Annotated[
    str, StringConstraints(min_length=1, max_length=63, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")
]
TaskNames = Annotated[tuple[TaskName, ...], Field(max_length=MAX_TASKS)]
Directory = Annotated[Paragraph, Field(min_length=1)]
CountAs = Literal["Succeeded", "Warning", "Failed"]
Verb = Literal["Rerun", "Resume", "Skip", "Stop", "Release"]

# Kubernetes 1.30 has no way to slice a list or to count in CEL, so three digits make the index.
_DIGITS = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
_INDEX = "100 * h + 10 * t + u"
_APPEND_ONLY = Rule(
    "!has(oldSelf.actions) || size(oldSelf.actions) == 0"
    " || has(self.actions) && size(self.actions) >= size(oldSelf.actions)"
    f" && {_DIGITS}.all(h, {_DIGITS}.all(t, {_DIGITS}.all(u, {_INDEX} >= size(oldSelf.actions)"
    f" || self.actions[{_INDEX}] == oldSelf.actions[{_INDEX}])))",
    "actions can only be appended to; those already there cannot be changed, moved or removed",
)

# An action cannot be taken back, so one that the API server let in must never make the spec unreadable.
_STORABLE = BeforeValidator(lambda text: text.replace("\0", "\ufffd") if isinstance(text, str) else text)


def _named_like_variables(values: dict[str, object]) -> dict[str, object]:
    for name in values:
        if not re.fullmatch(VARIABLE_NAME, name):
            raise ValueError(f'"{name}" is not a name: use letters, digits and _, and no digit first')
    return values


# A CRD's schema cannot put a pattern on keys.
_NAMED = AfterValidator(_named_like_variables)


class StartCheck(Model):
    job_name: ObjectName
    """A Job that succeeds once the task may start. It receives the values that it declares."""
    interval: Timeout = timedelta(minutes=1)
    """The wait after each "not yet"."""
    timeout: Timeout = timedelta(hours=2)
    """Counted from the first check. After it, the task fails with CheckTimedOut."""


class Task(Model):
    name: TaskName
    """Unique in the flow."""
    job_name: ObjectName
    """The Job that does the work."""
    description: Paragraph = ""
    """What it does."""
    next: TaskNames = ()
    """The tasks after it. One starts once all tasks before it are Succeeded or Warning in this cycle."""
    parameters: Annotated[Values, _NAMED] = Field(default_factory=dict)
    """Values, in which {Name} is replaced and a trailing ;NAME puts that directory in front."""
    propagate: tuple[VariableName, ...] = Field((), max_length=MAX_PARAMETERS)
    """Names whose values are handed to all tasks after it, as its outputs always are."""
    check: StartCheck | None = None
    """A start condition, run until it succeeds."""
    manual: bool = False
    """Whether it waits for a Release action."""
    resumable: bool = False
    """Whether it goes on from its checkpoint: when asked, and up to 3 times after a disruption."""
    on_failed: CountAs = "Failed"
    """What a failure counts as."""
    on_warning: CountAs = "Warning"
    """What a warning counts as. Failed holds the tasks after it."""


class JobFlowSpec(RunnableSpec):
    config_map_name: ObjectName | None = None
    """A ConfigMap with further values for {Name}, read as each task starts."""
    directories: Annotated[dict[Line, Directory], Field(max_length=MAX_PARAMETERS), _NAMED] = Field(
        default_factory=dict
    )
    """Paths by name, for values that end in ;NAME."""
    after_failure: Literal["Continue", "Hold"] = "Continue"
    """Hold: later cycles queue until the failed one is repaired or stopped."""
    tasks: tuple[Task, ...] = Field(min_length=1, max_length=MAX_TASKS)
    """The tasks. A cycle keeps those that it started with."""


class Action(Model):
    task: TaskName
    """The task to act on."""
    action: Verb
    """What to do. One that makes no sense is refused in status.actions."""
    downstream: bool = False
    """With Rerun: all tasks after it too."""
    force: bool = False
    """With Stop: no safe point and no grace period."""
    outputs: dict[str, Annotated[Value, _STORABLE]] = Field(default_factory=dict, max_length=MAX_PARAMETERS)
    """With Skip: handed on in place of the task's own."""
    reason: Annotated[Paragraph, _STORABLE] = ""
    """Why. Kept in history."""
    requested_by: Annotated[Line, _STORABLE] | None = None
    """Who asked for it. Kept in history."""


class JobFlowRunSpec(RequestSpec):
    flow_name: ObjectName
    """The JobFlow to run. A missing one is waited for."""
    cycle: int | None = Field(None, ge=0, le=999_999_999_999_999)
    """The cycle's number, unique per flow. Unset: the next."""
    start_at: TaskNames = ()
    """Where to begin. Tasks not reachable from these count as satisfied. None: the whole flow."""
    actions: tuple[Action, ...] = Field((), max_length=MAX_ACTIONS)
    """Repairs and releases. Append only; each is carried out once, as the task's next revision."""

    rules: ClassVar = (*RequestSpec.rules, *immutable("flowName", "cycle", "startAt"), _APPEND_ONLY)


class JobFlowStatus(JobStatus):
    last_cycle: int | None = None
    """The highest number that a cycle has had."""


class TaskStatus(Model):
    name: str
    """The task."""
    phase: str
    """Waiting, until it has a run; then that run's phase, as onFailed and onWarning count it."""
    reason: str | None = None
    """Why it waits, or how it ended, in one word."""
    message: str | None = None
    """The same for people. Shortened in a large flow."""
    revision: int
    """From 1. Each action, and each resume after a disruption, makes the next."""
    progress: int | None = None
    """From 0 to 1000."""
    run: str | None = None
    """Its JobRun; while it waits for its check, the check's."""
    node: str | None = None
    """Where that run's pod was placed."""
    outputs: dict[str, Value] | None = None
    """What it hands on. Left out once the tasks' outputs pass 128 KiB in all."""


class ActionStatus(Model):
    index: int
    """Its place in spec.actions, from 0."""
    task: str
    """The task that it names."""
    action: str
    """What it asked for."""
    outcome: Literal["Done", "Refused"]
    """Whether it was carried out."""
    revision: int | None = None
    """The revision that it made."""
    message: str | None = None
    """Why it was refused."""
    time: Instant
    """When it was handled."""


class JobFlowRunStatus(RunStatus):
    cycle: int | None = None
    """The cycle's number."""
    tasks: tuple[TaskStatus, ...] = ()
    """The latest revision of each task, in the flow's order."""
    actions: tuple[ActionStatus, ...] = ()
    """What became of each action."""
