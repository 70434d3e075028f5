"""A namespace, told apart from the earlier and later namespaces that have its name."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Namespace:
    name: str
    uid: str
    create_time: datetime
    terminating: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class FormerNamespace:
    """A deleted namespace whose name was used again, and whose history is still stored."""

    uid: str
    jobs: int
    last_run_time: datetime | None
