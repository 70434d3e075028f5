"""What is stored of a JobFlow besides its row as a Job, and of a cycle besides its row as a run."""

from dataclasses import dataclass, field
from datetime import datetime

from rota.model.custom_object import Why
from rota.model.phases import Phase, StopLevel
from rota.resources.flow import Action


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowRecord:
    job_id: int
    last_cycle: int | None = None
    """The highest number that a cycle has had."""
    checked_spec: str | None = None
    """The digest of the spec that was last held against the Jobs and the ConfigMap."""
    unready: Why | None = None
    check_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CycleRecord:
    key: str
    """Its run's."""
    job_id: int
    number: int | None
    """None if it was refused on arrival."""
    spec: str | None = None
    """The digest of the flow's spec as of its first step."""

    # How much of its object has been read.
    generation: int = 0
    asked_stop: StopLevel = StopLevel.NONE
    asked_actions: int = 0
    pending: dict[int, Action] = field(default_factory=dict)
    """The actions that have no outcome yet, by their place."""

    reopened_from: Phase | None = None
    holding: bool = False
    """Whether it keeps the flow's later cycles in the queue."""
    lacks_config: bool = False
    step_at: datetime | None = None
