"""The requests by which runs of a worker are submitted, awaited and changed without a JobRun."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StringConstraints

from rota.model.outputs import Outputs
from rota.model.phases import Phase
from rota.model.run import Run
from rota.resources.base import Model
from rota.resources.values import IdempotencyKey, Line, ObjectName, Priority, Values

MAX_RUNS_PER_SUBMISSION = 250
MAX_AWAITED_PER_REQUEST = 10_000

_Seconds = Annotated[float, Field(ge=0, le=25)]


class SubmittedRun(Model):
    parameters: Values = Field(default_factory=dict)
    group: Line = "default"
    priority: Priority | None = None
    idempotency_key: IdempotencyKey | None = None


class Submission(Model):
    id: Annotated[str, StringConstraints(min_length=16, max_length=64)]
    """A random text. A request that repeats it gets the same runs."""
    runs: list[SubmittedRun] = Field(min_length=1, max_length=MAX_RUNS_PER_SUBMISSION)
    wait_seconds: _Seconds = 0
    """How long to keep the answer back, so that it has the results."""


class AwaitedRuns(Model):
    names: list[ObjectName] = Field(min_length=1, max_length=MAX_AWAITED_PER_REQUEST)
    wait_seconds: _Seconds = 25


class RunResult(NamedTuple):
    """What a caller who waits is told of a run."""

    name: str
    phase: Phase
    reason: str | None
    message: str
    outputs: Outputs
    attempt: int
    exit_code: int | None

    @classmethod
    def of(cls, run: Run) -> "RunResult":
        return cls(run.name, run.phase, run.reason, run.message, run.outputs, run.attempt, run.exit_code)


class RunChange(Model):
    stop: Literal["IfQueued", "Graceful", "Force"] | None = None
    priority: Priority | None = None
    on_behalf_of: Line | None = None
    """For whom the caller acts. It is recorded beside the caller's own name, because nothing proves it."""


class SubmissionError(Exception):
    """No run was stored. `status` is the HTTP status that says why."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
