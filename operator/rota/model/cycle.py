"""A cycle of a flow: what is stored of it, and the changes that one step asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum

from rota.model.custom_object import Why
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.resources.flow import Action, Verb
from rota.resources.runnable import Parameter

# A value that holds the node's name, which is unknown until the pod is placed: the literal texts around
# each mention. ("/scratch/", "/in") stands for /scratch/NODE/in. No user's value is ever a tuple.
AroundNode = tuple[str, ...]
TaskValue = str | int | AroundNode


class RevisionStage(StrEnum):
    PENDING = "Pending"
    CHECKING = "Checking"
    RUNNING = "Running"
    ENDED = "Ended"


@dataclass(frozen=True, kw_only=True, slots=True)
class Cycle:
    uid: str
    name: str
    flow: str
    number: int
    scheduled_time: datetime
    scheduled_date: date
    parameters: Mapping[str, str | int] = field(default_factory=dict)
    """Never expanded, so a default of the flow that needs expanding is not among them."""
    start_at: tuple[str, ...] = ()
    phase: Phase
    started: bool = True
    """Whether it has ever left the queue."""
    stop: StopLevel = StopLevel.NONE
    """The stop asked for since it was last reopened."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Revision:
    """One go at a task, with one run at most. A task that nothing has happened to has none."""

    task: str
    number: int
    stage: RevisionStage = RevisionStage.PENDING

    # What made it. A resume after a disruption has no action, and counts in `resumes`.
    action: Verb | None = None
    requested_by: str | None = None
    why: str = ""
    resumes: int = 0

    released: bool = False
    checked: bool = False
    checks: int = 0
    check_run: str | None = None
    check_deadline: datetime | None = None

    # Stop, Skip and Resume keep the run of the revision before, until they have one of their own.
    run: str | None = None
    stop: StopLevel = StopLevel.NONE
    checkpoint: str | None = None
    propagated: Mapping[str, str | AroundNode] | None = None
    """None until its turn has come."""

    # Copied from the run as it ends, so that a repair does not depend on that run's retention.
    result: Phase | None = None
    phase: Phase | None = None
    """The result as onFailed and onWarning count it."""
    reason: Reason | None = None
    message: str = ""
    outputs: Mapping[str, str | int] = field(default_factory=dict)
    progress: int | None = None
    node: str | None = None
    finish_time: datetime | None = None

    @property
    def live_run(self) -> str | None:
        """The run whose end it waits for."""
        if self.stage is RevisionStage.CHECKING:
            return self.check_run
        return self.run if self.stage is RevisionStage.RUNNING else None

    @property
    def bypassed(self) -> bool:
        return self.reason is Reason.BEFORE_START

    @property
    def satisfied(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.WARNING) or self.bypassed


@dataclass(frozen=True, kw_only=True, slots=True)
class RunState:
    """What a cycle needs to know of a task's or a check's run."""

    phase: Phase
    reason: Reason | None = None
    message: str = ""
    outputs: Mapping[str, str | int] = field(default_factory=dict)
    checkpoint: str | None = None
    progress: int | None = None
    node: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class CycleState:
    cycle: Cycle
    revisions: Sequence[Revision] = ()
    """The latest of each task, and all that have not ended. Others may be there, and are ignored."""
    runs: Mapping[str, RunState] = field(default_factory=dict)
    """By name: the `live_run` of each of those revisions."""
    actions: Mapping[int, Action] = field(default_factory=dict)
    """Those without an outcome, by their place in the spec."""
    declared: Mapping[str, Sequence[Parameter]] = field(default_factory=dict)
    """The parameters of each Job that exists, by its name."""
    config: Mapping[str, str] | None = None
    """The ConfigMap's data. None: there is no such ConfigMap."""
    hold: Why | None = None
    """Why no task may start for now, as while the flow is paused."""


@dataclass(frozen=True, kw_only=True, slots=True)
class TaskStart:
    """A run to enqueue. Its name is a valid object name, and the same whenever it is worked out."""

    name: str
    job_name: str
    task: str
    revision: int
    is_check: bool
    parameters: Mapping[str, TaskValue]
    variables: Mapping[str, str | AroundNode]
    checkpoint: str | None = None
    wake_at: datetime | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class ActionOutcome:
    index: int
    task: str
    action: Verb
    requested_by: str | None
    why: str
    time: datetime
    revision: int | None = None
    refusal: str | None = None


@dataclass(frozen=True, slots=True)
class Ending:
    phase: Phase
    reason: Reason
    message: str


@dataclass(frozen=True, kw_only=True, slots=True)
class CycleStep:
    """Changes only, to be applied in one transaction."""

    revisions: tuple[Revision, ...] = ()
    """To insert or replace, by task and number."""
    launches: tuple[TaskStart, ...] = ()
    stops: Mapping[str, StopLevel] = field(default_factory=dict)
    """By the run's name."""
    outcomes: tuple[ActionOutcome, ...] = ()
    ending: Ending | None = None
    reopen: bool = False
    """The cycle is to join the queue again, with no stop."""
    wake_at: datetime | None = None
    """When to step again even if nothing has changed."""
