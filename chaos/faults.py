"""The faults. Each does its harm, mends it, and returns whether it hit anything: only then does it count."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from random import Random

from chaos import losses
from chaos.evidence import Pod
from chaos.links import Trap
from chaos.namespace import resource, wait_until
from chaos.replica import Replica
from chaos.stage import LEASE_SECONDS, Stage
from chaos.workload import FAILING_NODE_JOB, LOST_NODE_SECONDS, REAL_JOB

_TRAP_SECONDS = 3
_COMMITS = ("fire", "dispatch", "record")


@dataclass(frozen=True)
class Scene:
    stage: Stage
    leader: Replica
    chance: Random

    def catch(self, step: str, action: Callable[[], object] = lambda: None, *, drops: bool = True) -> bool:
        return self.leader.traps.catch(Trap(step, action, drops), _TRAP_SECONDS)

    def linger(self, shortest: float, longest: float) -> None:
        time.sleep(self.chance.uniform(shortest, longest))

    def outlast_lease(self) -> None:
        self.linger(LEASE_SECONDS + 0.5, LEASE_SECONDS + 1.5)


@dataclass(frozen=True)
class Fault:
    name: str
    inflict: Callable[[Scene], bool]
    weight: int = 1


@contextmanager
def switched(link: object, name: str, value: object = True) -> Iterator[None]:
    setattr(link, name, value)
    try:
        yield
    finally:
        setattr(link, name, False)


def _kill(scene: Scene) -> bool:
    scene.linger(0, 1)
    scene.leader.operator.kill()
    return True


def _kill_at(step: str, scene: Scene) -> bool:
    return scene.catch(step, scene.leader.operator.kill)


def _shut_down(scene: Scene) -> bool:
    scene.leader.operator.stop()
    return True


def _freeze(step: str | None, scene: Scene) -> bool:
    send = scene.leader.operator.process.send_signal
    if step is None:
        send(signal.SIGSTOP)
    elif not scene.catch(step, partial(send, signal.SIGSTOP), drops=False):
        return False
    scene.outlast_lease()
    send(signal.SIGCONT)
    return True


def _cut(link: str, scene: Scene) -> bool:
    with switched(getattr(scene.leader, link), "cut"):
        scene.linger(1, LEASE_SECONDS + 3)
    return True


@contextmanager
def on_every_api_link(stage: Stage, name: str, value: object = True) -> Iterator[None]:
    with ExitStack() as stack:
        for replica in stage.replicas:
            stack.enter_context(switched(replica.api, name, value))
        yield


def _slow_api_server(name: str, value: object, scene: Scene) -> bool:
    with on_every_api_link(scene.stage, name, value):
        scene.linger(LEASE_SECONDS + 1, 15)
    return True


def _fail_over(scene: Scene) -> bool:
    scene.stage.postgres.fail_over(scene.stage.postgres.add_standby())
    return True


def _restart_postgres(scene: Scene) -> bool:
    scene.stage.postgres.primary.stop()
    scene.linger(0, 2)
    scene.stage.postgres.primary.start()
    return True


def _pod_on_failing_node(stage: Stage) -> Pod | None:
    return wait_until(
        lambda: next((pod for pod in stage.witness.open_pods() if pod.job == FAILING_NODE_JOB), None), 10
    )


def _reboot_node(scene: Scene) -> bool:
    if (node := scene.stage.extra_node) is None or _pod_on_failing_node(scene.stage) is None:
        return False
    scene.linger(1, 3)
    node.power_off()
    scene.linger(0, 2)
    node.power_on()
    return True


def _lose_node(scene: Scene) -> bool:
    """The node falls silent, and its pod is deleted as Kubernetes would do after five minutes."""
    if (node := scene.stage.extra_node) is None:
        return False
    node.stop_kubelet()
    if pod := _pod_on_failing_node(scene.stage):
        scene.stage.evidence.deleted_pods.add(pod.uid)
        scene.stage.namespace.request("DELETE", "pods", pod.name)
        scene.linger(LOST_NODE_SECONDS + 4, LOST_NODE_SECONDS + 8)
    node.start_kubelet()
    return pod is not None


def _delete_lease(scene: Scene) -> bool:
    return bool(scene.stage.namespace.request("DELETE", "leases", "rota"))


def _take_lease_unnoticed(scene: Scene) -> bool:
    """For a while, two replicas both believe that they lead."""
    with switched(scene.leader.api, "lease_cut"):
        scene.stage.namespace.request("PATCH", "leases", "rota", {"spec": {"holderIdentity": None}})
        time.sleep(LEASE_SECONDS)
    return True


def _restart(component: str, longest: float, scene: Scene) -> bool:
    scene.stage.box.stop_component(component)
    scene.linger(0, longest)
    scene.stage.box.start_component(component)
    return True


def _drop(step: str, scene: Scene) -> bool:
    return scene.catch(step)


def _refuse(statuses: tuple[int, ...], scene: Scene) -> bool:
    api, before = scene.leader.api, scene.leader.api.refused
    with switched(api, "refusal", scene.chance.choice(statuses)):
        scene.linger(0.5, 2)
    return api.refused > before


def _silence_watches(scene: Scene) -> bool:
    with switched(scene.chance.choice([scene.leader, *scene.stage.replicas]).api, "watches_silent"):
        scene.linger(1, 10)
    return True


def _expire_watches(scene: Scene) -> bool:
    with switched(scene.leader.api, "watches_silent"):
        scene.linger(0, 2)
        return scene.stage.relay.run(scene.leader.api.expire_watches()) > 0


def _rotate_token(scene: Scene) -> bool:
    scene.stage.rotate_token()
    return True


def _delete_pod(scene: Scene) -> bool:
    if not (pods := wait_until(scene.stage.witness.open_pods, _TRAP_SECONDS)):
        return False
    pod = scene.chance.choice(pods)
    scene.stage.evidence.deleted_pods.add(pod.uid)
    return bool(scene.stage.namespace.request("DELETE", "pods", pod.name))


def _evict_pod(scene: Scene) -> bool:
    for pod in scene.stage.witness.open_pods():
        if pod.job == REAL_JOB:
            scene.stage.evidence.deleted_pods.add(pod.uid)
            eviction = resource("Eviction", pod.name, "policy/v1")
            return bool(scene.stage.namespace.request("POST", "pods", f"{pod.name}/eviction", eviction))
    return False


def _recreate_job(scene: Scene) -> bool:
    scene.stage.workload.recreate_job(scene.chance.choice((0, 0, 1.5)))
    return True


def _lose_database(lose: Callable[[Stage], bool], scene: Scene) -> bool:
    return lose(scene.stage)


def _empty_behind_silent_watches(scene: Scene) -> bool:
    """The next leader then has neither a database nor a mirror that knows of the latest pods."""
    with ExitStack() as stack:
        for standby in set(scene.stage.replicas) - {scene.leader}:
            stack.enter_context(switched(standby.api, "watches_silent"))
        scene.linger(2, 4)
        losses.empty(scene.stage)
        scene.linger(1, 2)
    return True


# One of these at a time.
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
    Fault("empty the database", partial(_lose_database, losses.empty)),
    Fault("empty the database behind silent watches", _empty_behind_silent_watches),
    Fault("restore an older dump", partial(_lose_database, losses.restore)),
)
# These need a sandbox that nothing else uses.
RESTARTS = (
    Fault("restart PostgreSQL", _restart_postgres),
    Fault("fail PostgreSQL over", _fail_over),
    Fault("reboot a node", _reboot_node, 2),
    Fault("lose a node", _lose_node),
    Fault("restart the API server", partial(_restart, "apiserver", 2)),
    Fault("stop the kubelet", partial(_restart, "kubelet", 10)),
)
# One of these at a time, meanwhile.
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
    Fault("the kubelet evicts a pod", lambda scene: scene.stage.witness.play_kubelet_eviction(), 2),
    Fault("the kubelet refuses a pod", lambda scene: scene.stage.witness.play_refusal(), 2),
    Fault("delete and re-create a Job", _recreate_job),
)
