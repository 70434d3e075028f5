"""The connections, options and state that all loops share during one term."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from rota.kube.api import Api
from rota.kube.cache import Cache
from rota.model.loop_names import LoopName
from rota.receivers import Receiver
from rota.store.leader import Leader

# With more pod creates pending than this, the leader is in a burst, and the other loops start only a few API
# requests in each pass.
_BURST_THRESHOLD = 32
_MAX_REQUESTS_IN_BURST = 8


@dataclass(frozen=True, kw_only=True)
class Options:
    max_running: int | None
    report_url: str
    pod_linger: timedelta
    max_finished_pods: int
    receivers: Mapping[str, Receiver]
    namespaces: Sequence[str] = ()
    """The namespaces that this installation serves. Empty means all of them."""


class Hints:
    """Lets one loop wake another. A lost hint only causes a delay, because every loop also polls."""

    def __init__(self) -> None:
        self.events = {loop_name: asyncio.Event() for loop_name in LoopName}

    def wake(self, loop_name: LoopName) -> None:
        self.events[loop_name].set()


@dataclass(kw_only=True)
class Context:
    db: Leader
    api: Api
    cache: Cache
    hints: Hints
    options: Options
    pending_launches: int = 0
    backlogged_namespaces: frozenset[str] = frozenset()
    """The namespaces that have enough creates pending. Dispatching more would only delay the others."""

    @property
    def in_burst(self) -> bool:
        return self.pending_launches > _BURST_THRESHOLD

    def limit_during_burst(self, wanted: int) -> int:
        """Return how many of the wanted requests a loop may start. In a burst, pod creates come first."""
        return min(wanted, _MAX_REQUESTS_IN_BURST) if self.in_burst else wanted
