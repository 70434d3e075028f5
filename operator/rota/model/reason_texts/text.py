"""What is written down about one reason."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto


class Place(Enum):
    """Where a reason is shown. Each place is a section of docs/reasons.md."""

    READY = auto()
    SKIP = auto()
    WAITING = auto()
    PROGRESS = auto()
    START = auto()
    RESULT = auto()
    STOP = auto()
    CYCLE = auto()
    TASK = auto()
    PRESTART = auto()


@dataclass(frozen=True)
class ReasonText:
    cause: str
    """A clause that can follow "because", and that is a sentence by itself."""
    _: KW_ONLY
    places: tuple[Place, ...]
    """The reference describes the reason under the first place, and links to it from the others."""
    details: str = ""
    """Further sentences, which only the reference shows."""
    remedy: str = ""
    """What to do, without a full stop. `rota why` prints it too."""
