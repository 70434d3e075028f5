"""The connections, options and state that all loops share during one term."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from rota.executors.interface import CreatingExecutor, Executor
from rota.executors.pods.executor import PodExecutor
from rota.executors.workers.executor import WorkerExecutor
from rota.kube.api import Api
from rota.kube.cache import Cache
from rota.kube.gates import Gates
from rota.model.attempt import Attempt
from rota.model.custom_object import CustomObject, Name, Why
from rota.model.installation import Installation
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.policy.cache_share import PAST_SHARE
from rota.policy.prestart.held_pod import GateSettings
from rota.receivers import Receivers
from rota.scheduler.runtime.alarms import Alarms
from rota.scheduler.runtime.api_limiter import ApiLimiter
from rota.scheduler.runtime.held_pods import HeldPods
from rota.scheduler.runtime.set_aside import SetAsideList
from rota.scheduler.runtime.worker_slots import WorkerSlots
from rota.store.leader import Leader
from rota.store.runs import RUNS
from rota.store.transaction import Tx


@dataclass(frozen=True, kw_only=True)
class Options:
    max_running: int | None
    report_url: str
    pod_linger: timedelta
    max_finished_pods: int
    receivers: Receivers
    installation: Callable[[], Installation] = field(default=lambda: Installation(""))
    """It is a function, because the certificate authority can change while Rota runs."""
    max_log_storage: int | None = None
    max_run_storage: int | None = None
    gateway_url: str | None = None
    has_admission_policy: bool = False
    names_are_checked: bool = False
    """Whether that policy checks the name in every request, with no exemption for a portal or the like."""
    namespaces: Sequence[str] = ()
    """The namespaces that this installation serves. Empty means all of them."""
    gate_image: str | None = None
    max_held_pods: int = 0
    """How many pods one namespace may hold for prestart."""
    gates: Gates = field(default_factory=Gates)
    worker_url: str = ""
    own_url: str | None = None
    """Where the other replicas reach this one."""

    @property
    def gate(self) -> GateSettings:
        return GateSettings(self.gate_image, self.report_url)


async def _leave_to_dispatch_loop(tx: Tx) -> None:
    """Start nothing, because recovery has not ended."""


@dataclass(kw_only=True)
class Context:
    db: Leader
    api: Api
    cache: Cache
    alarms: Alarms
    options: Options
    limiter: ApiLimiter = field(default_factory=ApiLimiter)
    dispatch_at_once: Callable[[Tx], Awaitable[None]] = _leave_to_dispatch_loop
    """Starts, in the same transaction, the runs that a batch has queued or has freed a slot for."""
    set_aside: SetAsideList = field(init=False)
    pod_executor: PodExecutor = field(init=False)
    """It is used directly only for what pods alone have, such as prestart. Other code uses `executor`."""
    worker_executor: WorkerExecutor = field(init=False)
    worker_slots: WorkerSlots = field(init=False)
    held_pods: HeldPods = field(init=False)
    repeats: dict[tuple[str, Name], tuple[int, str]] = field(default_factory=dict)
    """The objects that repeat an idempotency key, by kind and name. Each has its Job's id and that key."""

    def __post_init__(self) -> None:
        self.pod_executor = PodExecutor(
            self.api,
            self.cache.pods,
            report_url=self.options.report_url,
            installation=self.options.installation,
        )
        self.worker_executor = WorkerExecutor(
            self.cache.worker_pods, self.db.clock, report_url=self.options.report_url
        )
        wake_dispatch = partial(self.alarms.wake, LoopName.DISPATCH)
        self.worker_slots = WorkerSlots(self.cache, self.worker_executor, wake_dispatch)
        self.held_pods = HeldPods(self.cache.pods)
        self.set_aside = SetAsideList(partial(self.alarms.wake, LoopName.PUBLISH))
        self.db.memory.default_notify = self.options.receivers.default_notify

    @property
    def executor(self) -> CreatingExecutor:
        """The executor of the attempts that are unsent, have an object, or have a log to be read."""
        return self.pod_executor

    def executor_of(self, attempt: Attempt) -> Executor:
        return self.worker_executor if attempt.worker_process else self.pod_executor

    def latest(self, run: Run) -> Run:
        """Return the run as it was last committed, for a request that has had to wait since it was started."""
        return RUNS.committed(self.db.memory.caches, run.key) or run

    def why_unhandled(self, cached: CustomObject) -> Why | None:
        """Return why Rota is not working on the object as usual, which its status must then show."""
        return PAST_SHARE if cached.unread_bytes else self.set_aside.reason_for(cached.kind, cached.key)
