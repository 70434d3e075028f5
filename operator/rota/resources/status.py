"""The statuses that Rota writes."""

from typing import Annotated, Literal

from pydantic import Field

from rota.resources.base import Model
from rota.resources.outputs import JsonValue
from rota.resources.values import Instant


class Condition(Model):
    type: str
    """The condition's name, such as Ready."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """Why the condition has this status, as one word for programs."""
    message: str = ""
    """The reason, explained for people."""
    last_transition_time: Instant
    """When the condition's status last changed."""
    observed_generation: int | None = None
    """The generation of the object that the condition is based on."""


Conditions = Annotated[
    tuple[Condition, ...],
    Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]


class PauseStatus(Model):
    until: Instant | None = None
    """When the pause ends. It is missing if the annotation rota.dev/paused-until is not a valid instant."""
    reason: str | None = None
    """Why it was paused, from the annotation rota.dev/pause-reason."""
    by: str | None = None
    """Who paused it, from the annotation rota.dev/paused-by."""


class ReadyStatus(Model):
    conditions: Conditions = ()
    """The Ready condition says whether the spec is in force, and whether everything that it refers to exists.
    """
    observed_generation: int | None = None
    """The generation of the object that this status is based on."""


class LastRun(Model):
    name: str
    """The run's name."""
    phase: str
    """The phase in which the run ended."""
    reason: str | None = None
    """Why the run ended that way, as one word for programs."""
    finish_time: Instant
    """When the run ended."""


class JobStatus(ReadyStatus):
    running: int = 0
    """How many runs are in progress."""
    queued: int = 0
    """How many runs are waiting in the queue."""
    waiting_reason: str | None = None
    """Why the runs at the front of the queue do not start."""
    last_run: LastRun | None = None
    """The run that finished most recently."""
    last_success_time: Instant | None = None
    """When a run last ended Succeeded or Warning."""
    average_duration: str | None = None
    """A moving average of how long successful runs took. The newest run has a weight of one fifth."""
    next_run_time: Instant | None = None
    """The earliest time at which one of its schedules next starts a run."""
    memory: dict[str, str] | None = None
    """The memory limits, by container, with which runs now start because `retry.maxMemory` has had to raise them."""
    pause: PauseStatus | None = None
    """The pause that is in force, if any."""


class LastSkip(Model):
    time: Instant
    """The last due time in this series of skips."""
    reason: str
    """Why these ticks were skipped."""
    count: int
    """How many due times in a row were skipped for this reason."""


class PrestartStatus(Model):
    state: str
    """Prestarting while pods are created and held, Stuck if they cannot start, or Unavailable if the tick will
    launch as usual.
    """
    due_time: Instant
    """The due time of the tick that the pods are for."""
    pods: int = 0
    """How many pods are held."""
    ready_pods: int = 0
    """How many of them wait for nothing but their release."""
    reason: str | None = None
    """Why the pods are not ready, or why none is held, as one word for programs."""
    message: str | None = None
    """The reason, explained for people."""


class JobScheduleStatus(ReadyStatus):
    summary: str | None = None
    """The schedule, described in plain words."""
    next_run_time: Instant | None = None
    """When the schedule next starts a run."""
    last_schedule_time: Instant | None = None
    """The latest due time that became a run."""
    last_skip: LastSkip | None = None
    """The latest series of ticks that were skipped."""
    prestart: PrestartStatus | None = None
    """The pods that are held for the next tick, once that is within spec.prestart."""
    pause: PauseStatus | None = None
    """The pause that is in force, if any."""


class RunStatus(Model):
    phase: str | None = None
    """Queued, Starting, Running or Stopping until the run ends. Then it is Succeeded, Warning, Failed,
    Stopped or Skipped.
    """
    reason: str | None = None
    """Why the run is waiting, or how it ended, as one word for programs."""
    message: str | None = None
    """The reason, explained for people, with any message that the job reported."""
    conditions: Conditions = ()
    """The conditions Finished and Succeeded. Succeeded is also true for a run that ended as Warning."""
    priority: int | None = None
    """The priority that applies to the run. It is left out if it is 0."""
    start_time: Instant | None = None
    """When the run first left the queue."""
    finish_time: Instant | None = None
    """When the run ended."""
    expected_finish_time: Instant | None = None
    """When the run will probably end, from past durations, the tasks that are left and the queue. It is absent while
    Rota cannot tell, as before the third successful run.
    """
    at_risk: bool | None = None
    """True once the run has been expected to miss its finishBy or finishWithin."""
    progress: int | None = None
    """The progress that the job reported, from 0 to 1000."""
    outputs: dict[str, JsonValue] | None = None
    """The output values that the job reported. An array is shown as a string of JSON."""
    repeat_of: str | None = None
    """Set if this object repeats an earlier idempotencyKey: the name of the run whose state it shows."""


class JobRunStatus(RunStatus):
    attempt: int | None = None
    """The number of the latest attempt, counted from 1."""
    pod_name: str | None = None
    """The pod of the latest attempt. With shards, it is the pod of the shard with the worst result."""
    worker_pod: str | None = None
    """In place of podName, for a Job that has worker: the JobWorker's pod that got that attempt."""
    exit_code: int | None = None
    """That pod's exit code."""
