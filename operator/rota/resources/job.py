"""The Job resource: what to run, and within which limits."""

import hashlib
import json
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rota.resources.base import CelRule, Model
from rota.resources.errors import SpecError
from rota.resources.outputs import SHARD_SUFFIX, DeclaredOutputs
from rota.resources.pool import PoolUse
from rota.resources.runnable import RunnableSpec
from rota.resources.shell_scripts import Place, pasted_variables
from rota.resources.template import PodTemplate, bytes_of, check_max_memory
from rota.resources.values import (
    CalendarNames,
    Duration,
    DurationOrNever,
    ExitCodes,
    MemorySize,
    ObjectName,
    RetryOverride,
    Timeout,
    Window,
    Word,
    refuse_repeats,
)
from rota.resources.worker import WorkerUse

_ONE_EXECUTOR = "give exactly one of template and worker"

DEFAULT_GRACE_PERIOD = timedelta(seconds=30)
DEFAULT_LOST_NODE_TIMEOUT = timedelta(minutes=5)


class Retry(Model):
    limit: int = Field(0, ge=0, le=1000)
    """How many more attempts to make after a failure."""
    disruption_limit: int = Field(0, ge=0, le=1000)
    """How many more attempts to make after Evicted, PodLost or NodeLost. These are used before `limit`."""
    backoff: Duration = timedelta(seconds=10)
    """How long to wait before the first retry. The wait doubles with each further retry."""
    max_backoff: Duration = timedelta(minutes=10)
    """The longest that the wait between two attempts can grow."""
    except_exit_codes: ExitCodes = ()
    """An attempt that exits with one of these codes is not retried."""
    max_memory: MemorySize | None = None
    """If set, an attempt that ends as OOMKilled is retried with twice the memory limit of the killed container, up to
    this size. That spends no retry. Later runs start at the size that worked, until the template changes.
    """

    def overridden(self, override: RetryOverride) -> "Retry":
        return self.model_copy(update={name: value for name, value in override if value is not None})


class StopPolicy(Model):
    mode: Literal["Signal", "SafePoint"] = "Signal"
    """Signal sends SIGTERM, and SIGKILL after the grace period. SafePoint first asks the job to exit by
    itself, by making the file /var/run/rota/stop non-empty.
    """
    safe_point_timeout: Timeout = timedelta(minutes=10)
    """In SafePoint mode, how long the job has to exit before it gets SIGTERM."""


class Shards(Model):
    count: int = Field(1, ge=1, le=1000)
    """How many pods each run has. Together they take one of the Job's slots, but each takes its own pool slots.
    Each is retried on its own, and the worst result becomes the run's result.
    """
    parallelism: int | None = Field(None, ge=1, le=1000)
    """How many of a run's pods may run at once. If unset, all of them do."""


class ErrorLevel(Model):
    level: int = Field(ge=0, le=99)
    """The rule counts the reported errors of this level or above."""
    count: int = Field(1, ge=1)
    """The rule matches if there are at least this many such errors."""
    phase: Literal["Succeeded", "Warning", "Failed"]
    """The attempt's result if the rule matches."""


class Outcome(Model):
    warning_exit_codes: ExitCodes = ()
    """An attempt that exits with one of these codes ends as Warning instead of Failed."""
    error_levels: tuple[ErrorLevel, ...] = Field((), max_length=32)
    """Rules that turn the errors that the job reported into a result. The first rule that matches decides,
    unless the exit code gives a worse result.
    """


class JobSpec(RunnableSpec):
    template: PodTemplate | None = None
    """The template for the Job's pods. Rota passes on all of its fields. It may be at most 256 KiB."""
    worker: WorkerUse | None = None
    """In place of template: has a JobWorker's pods carry out the attempts, so that none needs a pod of its own."""
    main_container: Word | None = None
    """The container whose exit decides the result. Any that are still running then are stopped. If unset, all
    of the template's containers decide.
    """
    allowed_service_accounts: tuple[ObjectName, ...] = Field((), max_length=64)
    """The service accounts that a JobRun may choose instead of the template's."""
    windows: tuple[Window, ...] = Field((), max_length=64)
    """The times of the week at which an attempt may start. If empty, it may start at any time."""
    calendars: CalendarNames = ()
    """The names of JobCalendars. The times that they exclude count as outside the windows."""
    outside_window: Literal["Fail", "Skip", "Wait"] = "Fail"
    """Whether a run that would start outside the windows fails, is skipped, or waits for the next window."""
    pools: tuple[PoolUse, ...] = Field((), max_length=8)
    """The JobPools in which each pod needs slots. A pod takes its slots in all of them at once."""
    count_batch_jobs: tuple[ObjectName, ...] = Field((), max_length=8)
    """The names of batch/v1 Jobs in this namespace. Each counts against the concurrency limit until it has ended
    or is deleted. `rota cutover` sets this while the last run of a CronJob is in progress.
    """
    retry: Retry = Retry()
    """How a failed attempt is retried. Each attempt gets a new pod."""
    timeout: Timeout | None = None
    """The time limit for one attempt, counted from when its pod starts to run. The attempt then fails with
    TimedOut, and may be retried.
    """
    run_timeout: Timeout | None = None
    """The time limit for a whole run, over all of its attempts."""
    start_timeout: Timeout = timedelta(minutes=15)
    """How long a pod may wait to be placed on a node and to get its images. The attempt then fails."""
    lost_node_timeout: DurationOrNever = DEFAULT_LOST_NODE_TIMEOUT
    """How long a deleted pod keeps its slot after its grace period, if its node does not answer. Give a
    duration, or Never to wait until the node answers.
    """
    stop_policy: StopPolicy = StopPolicy()
    """How a running pod is stopped, whether by a user, a timeout, the Replace policy or a flow."""
    shards: Shards = Shards()
    """Splits each run over several pods."""
    outputs: DeclaredOutputs = ()
    """The outputs that each pod must give. If one is missing or has another type, the attempt fails with
    InvalidOutputs. A job may give other outputs too.
    """
    outcome: Outcome = Outcome()
    """How exit codes and reported errors decide an attempt's result."""
    trace: bool = False
    """If true, each run is recorded as an OpenTelemetry span, and its pods get TRACEPARENT."""

    rules: ClassVar = (
        *RunnableSpec.rules,
        CelRule("has(self.template) != has(self.worker)", _ONE_EXECUTOR),
        CelRule(
            "has(self.timeZone) || !has(self.windows) || size(self.windows) == 0",
            "timeZone is required with windows",
        ),
    )

    @model_validator(mode="after")
    def _validate_related_fields(self) -> Self:
        if (self.template is None) == (self.worker is None):
            raise SpecError("template", _ONE_EXECUTOR)
        if self.worker and (self.main_container or self.allowed_service_accounts):
            field = "mainContainer" if self.main_container else "allowedServiceAccounts"
            raise SpecError(field, "does not go with worker, whose pods the JobWorker defines")
        if self.retry.max_memory:
            check_max_memory(self.template)
        if self.windows and not self.time_zone:
            raise SpecError("timeZone", "is required with windows")
        refuse_repeats("pools", (use.path("").lstrip("/") for use in self.pools))
        if self.main_container and self.main_container not in self.containers:
            known = ", ".join(self.containers)
            raise SpecError(
                "mainContainer", f'"{self.main_container}" is not in the template, which has: {known}'
            )
        return self

    @property
    def pod_template(self) -> dict[str, Any]:
        """The template, or else that of a pod that would run the worker's command, to which the same checks apply."""
        command = self.worker.command if self.worker else None
        return self.template or {"spec": {"containers": [{"name": "main", "command": list(command or ())}]}}

    @cached_property
    def template_bytes(self) -> int:
        return bytes_of(self.pod_template)

    @cached_property
    def template_digest(self) -> str:
        return hashlib.blake2b(json.dumps(self.template, sort_keys=True).encode(), digest_size=16).hexdigest()

    @cached_property
    def output_types(self) -> dict[str, str]:
        """The type of each output that a run of a task is sure to have, if it succeeds and its shards agree."""
        types: dict[str, str] = {output.name: output.type for output in self.outputs}
        return types | {name + SHARD_SUFFIX: "Json" for name in types if self.shards.count > 1}

    @cached_property
    def pasted_variables(self) -> dict[str, Place]:
        return pasted_variables(self.pod_template)

    @property
    def containers(self) -> list[str]:
        return [container["name"] for container in self.pod_template["spec"]["containers"]]

    @property
    def deciding_containers(self) -> list[str]:
        return [self.main_container] if self.main_container else self.containers

    @property
    def grace_period(self) -> timedelta:
        seconds = self.pod_template["spec"].get("terminationGracePeriodSeconds")
        return DEFAULT_GRACE_PERIOD if seconds is None else timedelta(seconds=seconds)
