"""The phases of a run, and the changes between them that are legal."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum


class Phase(StrEnum):
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUCCEEDED = "Succeeded"
    WARNING = "Warning"
    FAILED = "Failed"
    STOPPED = "Stopped"
    SKIPPED = "Skipped"

    @property
    def finished(self) -> bool:
        return self in _BEST_TO_WORST

    @property
    def successful(self) -> bool:
        return self in (Phase.SUCCEEDED, Phase.WARNING)

    @property
    def holds_slot(self) -> bool:
        return self in (Phase.STARTING, Phase.RUNNING, Phase.STOPPING)

    def may_become(self, other: "Phase") -> bool:
        if self.finished:
            return False
        return self is not Phase.QUEUED or other is not Phase.STOPPING


_BEST_TO_WORST = (Phase.SUCCEEDED, Phase.WARNING, Phase.SKIPPED, Phase.STOPPED, Phase.FAILED)


def worst(phases: Iterable[Phase]) -> Phase:
    """Return the worst of these finished phases, or Succeeded if there are none."""
    return max(phases, key=_BEST_TO_WORST.index, default=Phase.SUCCEEDED)


class StopLevel(IntEnum):
    """How strongly a stop was requested. A higher level overrides a lower one."""

    NONE = 0
    IF_QUEUED = 1
    GRACEFUL = 2
    FORCE = 3

    @classmethod
    def of(cls, stop: str | None) -> "StopLevel":
        """Convert the `stop` field of a spec."""
        return cls((None, "IfQueued", "Graceful", "Force").index(stop))


def was_turned_away(phase: str | None, start_time: object) -> bool:
    """Whether Rota ended a run without ever starting it. Such a run does not use up its idempotency key."""
    return phase in (Phase.SKIPPED, Phase.FAILED) and start_time is None
