"""Job: what to run, and its limits."""

from datetime import timedelta
from functools import cached_property
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from rota.resources.base import Model, Rule
from rota.resources.errors import SpecError
from rota.resources.runnable import RunnableSpec
from rota.resources.template import PodTemplate, bytes_of
from rota.resources.values import (
    CalendarNames,
    Duration,
    DurationOrNever,
    ExitCodes,
    ObjectName,
    RetryOverride,
    Timeout,
    Window,
    Word,
)

DEFAULT_GRACE_PERIOD = timedelta(seconds=30)
DEFAULT_LOST_NODE_TIMEOUT = timedelta(minutes=5)


class Retry(Model):
    limit: int = Field(0, ge=0, le=1000)
    """Further attempts after a failure."""
    disruption_limit: int = Field(0, ge=0, le=1000)
    """Further attempts after Evicted, PodLost or NodeLost, spent before `limit`."""
    backoff: Duration = timedelta(seconds=10)
    """The wait before the first retry. It doubles each time."""
    max_backoff: Duration = timedelta(minutes=10)
    """The longest wait between attempts."""
    except_exit_codes: ExitCodes = ()
    """Exit codes that are never retried."""

    def overridden(self, override: RetryOverride) -> "Retry":
        return self.model_copy(update={name: value for name, value in override if value is not None})


class StopPolicy(Model):
    mode: Literal["Signal", "SafePoint"] = "Signal"
    """Signal: SIGTERM, then SIGKILL after the grace period. SafePoint: /var/run/rota/stop turns non-empty."""
    safe_point_timeout: Timeout = timedelta(minutes=10)
    """How long the job has to reach a safe point before the signal comes."""


class Shards(Model):
    count: int = Field(1, ge=1, le=1000)
    """Pods per run. Together they take one slot; each retries alone, and the worst decides."""
    parallelism: int | None = Field(None, ge=1, le=1000)
    """How many of them run at once. Unset: all."""


class ErrorLevel(Model):
    level: int = Field(ge=0, le=99)
    """Counts the errors of this level or above."""
    count: int = Field(1, ge=1)
    """How many it takes."""
    phase: Literal["Succeeded", "Warning", "Failed"]
    """The result when it matches."""


class Outcome(Model):
    warning_exit_codes: ExitCodes = ()
    """Exit codes that mean Warning instead of Failed."""
    error_levels: tuple[ErrorLevel, ...] = Field((), max_length=32)
    """The first match on the errors that the job reported decides, unless the exit code is worse."""


class JobSpec(RunnableSpec):
    template: PodTemplate
    """A pod template, passed on whole. At most 256 KiB."""
    main_container: Word | None = None
    """The container whose exit decides. Unset: all of the template's. Leftover sidecars are ended."""
    allowed_service_accounts: tuple[ObjectName, ...] = Field((), max_length=64)
    """Those that a JobRun may choose instead of the template's."""
    windows: tuple[Window, ...] = Field((), max_length=64)
    """When an attempt may start. None: always."""
    calendars: CalendarNames = ()
    """JobCalendars whose excluded times count as outside the windows."""
    outside_window: Literal["Fail", "Skip", "Wait"] = "Fail"
    """What becomes of a run that would start outside the windows."""
    retry: Retry = Retry()
    """Further attempts, each in a new pod."""
    timeout: Timeout | None = None
    """Per attempt, from when its pod starts to run. It fails with TimedOut, and may be retried."""
    run_timeout: Timeout | None = None
    """Over all attempts of a run."""
    start_timeout: Timeout = timedelta(minutes=15)
    """A pod that cannot be placed or pulled within this fails the attempt."""
    lost_node_timeout: DurationOrNever = DEFAULT_LOST_NODE_TIMEOUT
    """How long a deleted pod keeps its slot past its grace period while its node does not answer, or Never."""
    stop_policy: StopPolicy = StopPolicy()
    """How a running pod is stopped: by a user, a timeout, Replace or a flow."""
    shards: Shards = Shards()
    """Splits each run over several pods."""
    outcome: Outcome = Outcome()
    """How exit codes and reported errors become a result."""
    trace: bool = False
    """An OpenTelemetry span per run, and TRACEPARENT in the pod."""

    rules: ClassVar = (
        *RunnableSpec.rules,
        Rule(
            "has(self.timeZone) || !has(self.windows) || size(self.windows) == 0",
            "timeZone is required with windows",
        ),
    )

    @model_validator(mode="after")
    def _fits_the_template(self) -> Self:
        if self.windows and not self.time_zone:
            raise SpecError("timeZone", "is required with windows")
        if self.main_container and self.main_container not in self.containers:
            known = ", ".join(self.containers)
            raise SpecError(
                "mainContainer", f'"{self.main_container}" is not in the template, which has: {known}'
            )
        return self

    @cached_property
    def template_bytes(self) -> int:
        return bytes_of(self.template)

    @property
    def containers(self) -> list[str]:
        return [container["name"] for container in self.template["spec"]["containers"]]

    @property
    def deciding_containers(self) -> list[str]:
        return [self.main_container] if self.main_container else self.containers

    @property
    def grace_period(self) -> timedelta:
        seconds = self.template["spec"].get("terminationGracePeriodSeconds")
        return DEFAULT_GRACE_PERIOD if seconds is None else timedelta(seconds=seconds)
