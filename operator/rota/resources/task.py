"""One task of a JobFlow."""

import re
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, StringConstraints, WithJsonSchema, model_validator

from rota.resources import patterns
from rota.resources.base import CelRule, Model
from rota.resources.errors import SpecError
from rota.resources.outputs import DeclaredOutputs
from rota.resources.template import PodTemplate, check_max_memory
from rota.resources.values import (
    MAX_PARAMETERS,
    ExitCodes,
    MemorySize,
    NamespaceName,
    ObjectName,
    Paragraph,
    RetryOverride,
    Timeout,
    Values,
    VariableName,
)
from rota.resources.worker import WorkerUse

MAX_TASKS = 1000
MAX_ITEMS = 10_000
MAX_PARALLELISM = 1000

TaskName = Annotated[str, StringConstraints(min_length=1, max_length=63, pattern=patterns.TASK_NAME)]
TaskNames = Annotated[tuple[TaskName, ...], Field(max_length=MAX_TASKS)]
CountAs = Literal["Succeeded", "Warning", "Failed"]

RunAfter = Literal["AllSucceeded", "AllEnded", "AnyFailed", "AnySucceeded"]
ConditionText = Annotated[str, Field(min_length=1, max_length=1024)]

TASK_NEEDS_FLOW = "task goes only with flowName"
_ONE_KIND_OF_WORK = "give exactly one of jobName, flowName, template, worker and waitFor"
_ONE_TARGET = "give exactly one of flowName and jobName"


def _validate_names(values: dict[str, object]) -> dict[str, object]:
    for name in values:
        if not re.fullmatch(patterns.VARIABLE_NAME, name):
            raise ValueError(f'"{name}" is not a name: use letters, digits and _, and no digit first')
    return values


# The names are checked here, because a CRD's schema cannot put a pattern on keys.
VALID_NAMES = AfterValidator(_validate_names)


def _list_or_text(items: object) -> list[Any] | str:
    if isinstance(items, list | tuple):
        return list(items)
    if isinstance(items, str) and "\0" not in items:
        return items
    raise ValueError('must be a list, or a value in quotes such as "{FILES}"')


class StartCheck(Model):
    job_name: ObjectName
    """The Job that checks. It must succeed once the task may start, and gets the values that it declares."""
    interval: Timeout = timedelta(minutes=1)
    """How long to wait before checking again after the check has failed."""
    timeout: Timeout = timedelta(hours=2)
    """How long to keep checking, counted from the first check. Then the task fails with CheckTimedOut."""
    not_yet_exit_codes: ExitCodes | None = None
    """The exit codes that mean "not yet". Any other fails the task at once. If unset, every code except 0, 126
    and 127 means "not yet".
    """


class ForEach(Model):
    items: Annotated[
        Any, PlainValidator(_list_or_text), WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})
    ]
    """A list of up to 10,000 items, or a value that holds a JSON array, such as "{FILES}"."""
    as_: VariableName = Field("ITEM", alias="as")
    """The name under which each run gets its item. A string arrives as it is, and any other item as JSON."""
    parallelism: int = Field(100, ge=1, le=MAX_PARALLELISM)
    """How many items may be queued or running at once. They also obey the concurrency limit of their Job or flow."""


class Approval(Model):
    when: ConditionText | None = None
    """A CEL expression, as in the task's own `when`. If it is false, the task runs without an approval."""
    timeout: Timeout = timedelta(hours=24)
    """How long to wait for the decision. Then the task fails with ApprovalTimedOut."""


class WaitFor(Model):
    flow_name: ObjectName | None = None
    """The JobFlow for one of whose cycles the task waits."""
    job_name: ObjectName | None = None
    """The Job for one of whose runs the task waits."""
    namespace: NamespaceName | None = None
    """The namespace of that JobFlow or Job, which must list this one in visibleTo. If unset, it is this one."""
    task: TaskName | None = None
    """Only with flowName. The wait ends once this task has succeeded, whatever becomes of the rest of its cycle."""
    match: Literal["ScheduledDate", "ScheduledTime"] = "ScheduledDate"
    """What that cycle or run must have in common with this cycle."""
    timeout: Timeout = timedelta(hours=24)
    """How long to wait, counted from the task's turn. Then the task fails with WaitTimedOut."""

    rules: ClassVar = (
        CelRule("has(self.flowName) != has(self.jobName)", _ONE_TARGET),
        CelRule("!has(self.task) || has(self.flowName)", TASK_NEEDS_FLOW),
    )

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.flow_name is None) == (self.job_name is None):
            raise SpecError("flowName", _ONE_TARGET)
        if self.task and not self.flow_name:
            raise SpecError("task", TASK_NEEDS_FLOW)
        return self

    @property
    def target(self) -> tuple[str, str]:
        """The kind and the name of the Job or JobFlow."""
        return ("JobFlow", self.flow_name) if self.flow_name else ("Job", self.job_name or "")

    @property
    def path(self) -> str:
        """The name of the Job or JobFlow, after its namespace and a slash if that is given."""
        return "/".join(filter(None, (self.namespace, self.target[1])))


class TaskRetry(RetryOverride):
    max_memory: MemorySize | None = None
    """Only for a task that has a template. It works as the same field of a Job does."""


class Task(Model):
    name: TaskName
    """The task's name. It must be unique in the flow."""
    job_name: ObjectName | None = None
    """The Job that the task runs."""
    flow_name: ObjectName | None = None
    """The JobFlow that the task runs, as a cycle of its own. The task's outputs are that flow's outputs."""
    template: PodTemplate | None = None
    """A pod template to run in place of a Job. The pods get the task's parameters as variables."""
    worker: WorkerUse | None = None
    """A function or a command to run on a JobWorker, in place of a Job. It gets the task's parameters as text."""
    outputs: DeclaredOutputs = ()
    """The outputs that the template's pods or the worker must give, as in a Job."""
    wait_for: WaitFor | None = None
    """Makes this a task without a pod, which ends once another flow's cycle or a Job's run has succeeded."""
    description: Paragraph = ""
    """A description of the task, for people."""
    next: TaskNames = ()
    """The tasks that follow this one. Their runAfter says when they start."""
    run_after: RunAfter = "AllSucceeded"
    """With AllSucceeded, the task starts once all tasks before it have ended as Succeeded or Warning. With the
    others, its turn comes once no task before it can go on. AllEnded then always runs it. AnyFailed and
    AnySucceeded run it if that is true of a task directly before it, and otherwise skip it.
    """
    parameters: Annotated[Values, VALID_NAMES] = Field(default_factory=dict)
    """Values for the parameters of the Job or flow. `{Name}` is replaced by the value of that name, and
    `{task.NAME}` by an output of that task. A trailing `;NAME` puts the directory of that name in front.
    """
    propagate: tuple[VariableName, ...] = Field((), max_length=MAX_PARAMETERS)
    """The names of values to pass on to all later tasks. The task's outputs are always passed on."""
    for_each: ForEach | None = None
    """Runs the task once for each item of a list. Later tasks get each of its outputs as a JSON array."""
    when: ConditionText | None = None
    """A CEL expression over `values` and `tasks`. If it is false, the task is Skipped with ConditionFalse."""
    retry: TaskRetry = TaskRetry()
    """Retry settings for this task. Each field that is set overrides that of the schedule and of the Job."""
    timeout: Timeout | None = None
    """The time limit for one attempt. It overrides the Job's timeout."""
    check: StartCheck | None = None
    """A start condition: a Job that is run repeatedly, and must succeed before the task starts."""
    manual: bool = False
    """If true, the task waits for a Release action before it starts."""
    approval: Approval | None = None
    """Makes each revision of the task wait for an Approve action, which needs the verb `approve` on the JobFlow."""
    resumable: bool = False
    """If true, the task can continue from its checkpoint: after a Resume action, and automatically up to 3
    times after a disruption.
    """
    mount_workspace: bool = True
    """If false, the pods of this task and of its check do not mount the flow's workspace."""
    on_failed: CountAs = "Failed"
    """What a Failed run of this task counts as. With Succeeded or Warning, the later tasks still start."""
    on_warning: CountAs = "Warning"
    """What a run that ends as Warning counts as. With Failed, the later tasks do not start."""

    rules: ClassVar = (
        CelRule(
            "(has(self.jobName) ? 1 : 0) + (has(self.template) ? 1 : 0) + (has(self.waitFor) ? 1 : 0)"
            " + (has(self.flowName) ? 1 : 0) + (has(self.worker) ? 1 : 0) == 1",
            _ONE_KIND_OF_WORK,
        ),
    )

    @model_validator(mode="after")
    def _validate_related_fields(self) -> Self:
        kinds_of_work = (self.job_name, self.flow_name, self.template, self.worker, self.wait_for)
        if sum(work is not None for work in kinds_of_work) != 1:
            raise SpecError("jobName", _ONE_KIND_OF_WORK)
        if self.outputs and not self.is_inline:
            raise SpecError("outputs", "goes only with template or worker; a Job or a flow declares its own")
        if self.retry.max_memory and self.job_name:
            raise SpecError("retry.maxMemory", f"does not go with jobName; set it on the Job {self.job_name}")
        if self.retry.max_memory:
            check_max_memory(self.template)
        if self.flow_name:
            self._refuse_settings_of_pods()
        if self.wait_for:
            needs_pod = {
                "forEach": self.for_each,
                "check": self.check,
                "retry": self.retry.model_fields_set,
                "resumable": self.resumable,
            }
            if field := next((field for field, value in needs_pod.items() if value), None):
                raise SpecError(field, "does not go with waitFor, which has no pod")
            if self.timeout:
                raise SpecError("timeout", "does not go with waitFor; use waitFor.timeout")
        if self.for_each and self.for_each.as_ in self.propagate:
            raise SpecError(
                "propagate", f"{self.for_each.as_} differs for each item, so it cannot be passed on"
            )
        if self.is_inline and (reserved := [name for name in self.variables if name.startswith("ROTA_")]):
            raise SpecError("parameters", f"{reserved[0]}: names that begin with ROTA_ are Rota's own")
        return self

    def _refuse_settings_of_pods(self) -> None:
        if self.timeout:
            raise SpecError("timeout", f"does not go with flowName; set runTimeout on {self.flow_name}")
        is_set = {
            "resumable": self.resumable,
            "retry": bool(self.retry.model_fields_set),
            "mountWorkspace": not self.mount_workspace,
        }
        if field := next(filter(is_set.get, is_set), None):
            raise SpecError(field, f"does not go with flowName; set it on the tasks of {self.flow_name}")

    @property
    def conditions(self) -> dict[str, str]:
        """The task's CEL expressions, by their fields."""
        written = {"when": self.when, "approval.when": self.approval.when if self.approval else None}
        return {field: text for field, text in written.items() if text}

    @property
    def is_inline(self) -> bool:
        """Whether the task itself says what to run, so that its Job exists only in the database."""
        return bool(self.template or self.worker)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names that an inline template receives as variables."""
        return tuple(dict.fromkeys((*self.parameters, *([self.for_each.as_] if self.for_each else []))))
