"""What the loops of one term share."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from rota.kube.api import Api
from rota.kube.cache import Cache
from rota.model.loop_names import LoopName
from rota.receivers import Receiver
from rota.store.leader import Leader

# With more creates than this under way, all other API work slows to a trickle.
_BURST = 32
_TRICKLE = 8


@dataclass(frozen=True, kw_only=True)
class Options:
    max_running: int | None
    report_url: str
    pod_linger: timedelta
    max_finished_pods: int
    receivers: Mapping[str, Receiver]
    namespaces: Sequence[str] = ()
    """Those that are served. Empty for all."""


class Hints:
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
    launching: int = 0
    backlogged_namespaces: frozenset[str] = frozenset()
    """The namespaces that have enough creates lined up. Dispatching more would only hold up the others."""

    @property
    def in_burst(self) -> bool:
        return self.launching > _BURST

    def behind_launches(self, room: int) -> int:
        return min(room, _TRICKLE) if self.in_burst else room
