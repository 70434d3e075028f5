"""Defines the faults.

Each one breaks something, repairs it, and returns whether it affected anything. A fault that affected nothing is
not counted.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from random import Random

from chaos import losses
from chaos.environment import LEASE_SECONDS, Environment
from chaos.evidence import Pod
from chaos.links import Interception
from chaos.namespace import resource, wait_until
from chaos.replica import Replica
from chaos.scenarios import FAILING_NODE_JOB, REAL_JOB, RECREATED_JOB
from chaos.workload import LOST_NODE_SECONDS, Workload

_INTERCEPT_SECONDS = 3
# An API server that has just started refuses watches while it fills its cache.
_SECONDS_UNTIL_WATCHES_RESUME = 3
_COMMITS = ("fire", "dispatch", "record")


@dataclass(frozen=True)
class FaultContext:
    """What a fault works with: the environment, the current leader and a random generator of its own."""

    env: Environment
    leader: Replica
    rng: Random

    def intercept(
        self, step: str, action: Callable[[], object] = lambda: None, *, drops: bool = True
    ) -> bool:
        """Run the action when the leader next reaches this step. Return whether it did so in time."""
        return self.leader.interceptor.intercept(Interception(step, action, drops), _INTERCEPT_SECONDS)

    def any_workload(self) -> Workload:
        return self.rng.choice(self.env.workloads)

    def sleep_between(self, shortest: float, longest: float) -> None:
        time.sleep(self.rng.uniform(shortest, longest))

    def outlast_lease(self) -> None:
        self.sleep_between(LEASE_SECONDS + 0.5, LEASE_SECONDS + 1.5)


@dataclass(frozen=True)
class Fault:
    name: str
    inject: Callable[[FaultContext], bool]
    weight: int = 1


@contextmanager
def switched(link: object, name: str, value: object = True) -> Iterator[None]:
    """Set an attribute of a proxy for the length of the block, and then switch it off."""
    setattr(link, name, value)
    try:
        yield
    finally:
        setattr(link, name, False)


def _kill(context: FaultContext) -> bool:
    context.sleep_between(0, 1)
    context.leader.operator.kill()
    return True


def _kill_at(step: str, context: FaultContext) -> bool:
    return context.intercept(step, context.leader.operator.kill)


def _shut_down(context: FaultContext) -> bool:
    context.leader.operator.stop()
    return True


def _freeze(step: str | None, context: FaultContext) -> bool:
    send = context.leader.operator.process.send_signal
    if step is None:
        send(signal.SIGSTOP)
    elif not context.intercept(step, partial(send, signal.SIGSTOP), drops=False):
        return False
    context.outlast_lease()
    send(signal.SIGCONT)
    return True


def _cut(link: str, context: FaultContext) -> bool:
    with switched(getattr(context.leader, link), "cut"):
        context.sleep_between(1, LEASE_SECONDS + 3)
    return True


@contextmanager
def on_every_api_link(env: Environment, name: str, value: object = True) -> Iterator[None]:
    with ExitStack() as stack:
        for replica in env.replicas:
            stack.enter_context(switched(replica.api, name, value))
        yield


def _slow_api_server(name: str, value: object, context: FaultContext) -> bool:
    with on_every_api_link(context.env, name, value):
        context.sleep_between(LEASE_SECONDS + 1, 15)
    return True


def _fail_over(context: FaultContext) -> bool:
    context.env.postgres.fail_over(context.env.postgres.add_standby())
    return True


def _restart_postgres(context: FaultContext) -> bool:
    context.env.postgres.primary.stop()
    context.sleep_between(0, 2)
    context.env.postgres.primary.start()
    return True


def _pod_on_failing_node(env: Environment) -> Pod | None:
    return wait_until(
        lambda: next((pod for pod in env.observer.open_pods() if pod.job == FAILING_NODE_JOB), None), 10
    )


def _reboot_node(context: FaultContext) -> bool:
    if (node := context.env.extra_node) is None or _pod_on_failing_node(context.env) is None:
        return False
    context.sleep_between(1, 3)
    node.power_off()
    context.sleep_between(0, 2)
    node.power_on()
    return True


def _lose_node(context: FaultContext) -> bool:
    """Stop the node's kubelet, and delete its pod as Kubernetes would do after five minutes."""
    if (node := context.env.extra_node) is None:
        return False
    node.stop_kubelet()
    if pod := _pod_on_failing_node(context.env):
        context.env.workloads[0].evidence.deleted_pods.add(pod.uid)
        context.env.namespace.request("DELETE", "pods", pod.name)
        context.sleep_between(LOST_NODE_SECONDS + 4, LOST_NODE_SECONDS + 8)
    node.start_kubelet()
    return pod is not None


def _delete_lease(context: FaultContext) -> bool:
    return bool(context.env.namespace.request("DELETE", "leases", "rota"))


def _take_lease_unnoticed(context: FaultContext) -> bool:
    """Clear the Lease while the leader cannot see it, so that for a while two replicas believe that they lead."""
    with switched(context.leader.api, "lease_cut"):
        context.env.namespace.request("PATCH", "leases", "rota", {"spec": {"holderIdentity": None}})
        time.sleep(LEASE_SECONDS)
    return True


def _restart(component: str, longest: float, context: FaultContext) -> bool:
    context.env.box.stop_component(component)
    context.sleep_between(0, longest)
    context.env.box.start_component(component)
    return True


def _restart_api_server(context: FaultContext) -> bool:
    began = time.time()
    _restart("apiserver", 2, context)
    for workload in context.env.workloads:
        workload.evidence.watch_outages.append((began, time.time() + _SECONDS_UNTIL_WATCHES_RESUME))
    return True


def _drop(step: str, context: FaultContext) -> bool:
    return context.intercept(step)


def _refuse(statuses: tuple[int, ...], context: FaultContext) -> bool:
    api, before = context.leader.api, context.leader.api.refused
    with switched(api, "refusal", context.rng.choice(statuses)):
        context.sleep_between(0.5, 2)
    return api.refused > before


def _silence_watches(context: FaultContext) -> bool:
    with switched(context.rng.choice([context.leader, *context.env.replicas]).api, "watches_silent"):
        context.sleep_between(1, 10)
    return True


def _expire_watches(context: FaultContext) -> bool:
    with switched(context.leader.api, "watches_silent"):
        context.sleep_between(0, 2)
        return context.env.proxy_thread.run(context.leader.api.expire_watches()) > 0


def _rotate_token(context: FaultContext) -> bool:
    context.env.rotate_token()
    return True


def _delete_pod(context: FaultContext) -> bool:
    workload = context.any_workload()
    if not (pods := wait_until(workload.observer.open_pods, _INTERCEPT_SECONDS)):
        return False
    pod = context.rng.choice(pods)
    workload.evidence.deleted_pods.add(pod.uid)
    return bool(workload.namespace.request("DELETE", "pods", pod.name))


def _evict_pod(context: FaultContext) -> bool:
    for pod in context.env.observer.open_pods():
        if pod.job == REAL_JOB:
            context.env.workloads[0].evidence.deleted_pods.add(pod.uid)
            eviction = resource("Eviction", pod.name, "policy/v1")
            return bool(context.env.namespace.request("POST", "pods", f"{pod.name}/eviction", eviction))
    return False


def _recreate_job(context: FaultContext) -> bool:
    context.env.workloads[0].recreate_job(RECREATED_JOB, context.rng.choice((0, 0, 1.5)))
    return True


def _lose_database(lose: Callable[[Environment], bool], context: FaultContext) -> bool:
    return lose(context.env)


def _empty_behind_silent_watches(context: FaultContext) -> bool:
    """Empty the database while the standbys' watches are silent.

    The next leader then finds the latest pods neither in the database nor in its cache.
    """
    with ExitStack() as stack:
        for standby in set(context.env.replicas) - {context.leader}:
            stack.enter_context(switched(standby.api, "watches_silent"))
        context.sleep_between(2, 4)
        losses.empty(context.env)
        context.sleep_between(1, 2)
    return True


LOSSES = (
    Fault("empty the database", partial(_lose_database, losses.empty)),
    Fault("empty the database behind silent watches", _empty_behind_silent_watches),
    Fault("restore an older dump", partial(_lose_database, losses.restore)),
)
# A campaign injects one major fault at a time.
MAJOR = (
    Fault("kill", _kill, 3),
    *(
        Fault(f"kill {side} {step}", partial(_kill_at, f"{side} {step}"))
        for step in (*_COMMITS, "create")
        for side in ("before", "after")
    ),
    Fault("shut down", _shut_down, 2),
    Fault("freeze", partial(_freeze, None), 2),
    *(
        Fault(f"freeze {step}", partial(_freeze, step))
        for step in ("inside fire", "inside dispatch", "after dispatch", "before create")
    ),
    Fault("cut off from PostgreSQL", partial(_cut, "database"), 2),
    Fault("cut off from the API server", partial(_cut, "api"), 2),
    Fault("stall the API server", partial(_slow_api_server, "cut", True)),
    Fault("stall every API write", partial(_slow_api_server, "writes_stalled", True)),
    Fault("delay every API write", partial(_slow_api_server, "write_delay", 2)),
    *(Fault(f"lose the reply to {step}", partial(_drop, f"after {step}"), 2) for step in _COMMITS),
    Fault("lose a commit", partial(_drop, "before dispatch"), 2),
    Fault("delete the Lease", _delete_lease, 3),
    Fault("take the Lease unnoticed", _take_lease_unnoticed, 2),
    *LOSSES,
)
# These major faults need a sandbox that nothing else uses.
RESTARTS = (
    Fault("restart PostgreSQL", _restart_postgres),
    Fault("fail PostgreSQL over", _fail_over),
    Fault("reboot a node", _reboot_node, 2),
    Fault("lose a node", _lose_node),
    Fault("restart the API server", _restart_api_server),
    Fault("stop the kubelet", partial(_restart, "kubelet", 10)),
)
# A campaign injects one minor fault at a time, alongside the major ones.
MINOR = (
    Fault("lose the reply to create", partial(_drop, "after create"), 4),
    Fault("lose a create", partial(_drop, "before create"), 2),
    Fault("504 after a create that worked", partial(_drop, "504 after create"), 2),
    Fault("lose the reply to a status write", partial(_drop, "after publish"), 2),
    Fault("lose the reply to a renewal", partial(_drop, "after renew"), 2),
    Fault("429", partial(_refuse, (429,)), 2),
    Fault("5xx", partial(_refuse, (500, 502, 503)), 2),
    Fault("silence the watches", _silence_watches),
    Fault("expire the watches", _expire_watches, 2),
    Fault("rotate the token", _rotate_token),
    Fault("delete a pod", _delete_pod, 3),
    Fault("evict a pod", _evict_pod, 2),
    Fault(
        "the kubelet evicts a pod",
        lambda context: context.any_workload().observer.simulate_kubelet_eviction(),
        2,
    ),
    Fault("the kubelet refuses a pod", lambda context: context.any_workload().observer.simulate_refusal(), 2),
    Fault("delete and re-create a Job", _recreate_job),
)
