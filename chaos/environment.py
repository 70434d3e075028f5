"""Sets up what the faults act on: three replicas, a database, and the namespaces with their workloads."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from chaos.database import Database
from chaos.database_proxy import Terms
from chaos.links import ProxyThread
from chaos.namespace import FINISHED, RBAC, Namespace, resource, wait_until
from chaos.records import read_unfinished_work
from chaos.replica import Replica
from chaos.service_proxy import ServiceProxy
from chaos.workers import WorkerLoad
from chaos.workload import Workload
from rota.web.report import PATH as REPORT_PATH
from sandbox import Postgres, Sandbox
from sandbox.client import Json
from sandbox.extra_node import ExtraNode

LEASE_SECONDS = 5

_CLOCK_SKEWS = (0, 420, -420)
_LEADER_SECONDS = 120


class NoLeaderError(Exception):
    pass


class Environment:
    def __init__(
        self,
        stack: ExitStack,
        box: Sandbox,
        directory: Path,
        source: Path,
        seed: int,
        *,
        postgres: Postgres | None = None,
        workloads: int = 1,
        also_served: Sequence[str] = (),
        replicas: int = len(_CLOCK_SKEWS),
        workers: bool = False,
        real_gate: bool = False,
    ) -> None:
        """`postgres` replaces the sandbox's own server, for faults that must not disturb its other users.

        Each of the `workloads` gets a namespace. The first namespace also holds the Lease. With `workers`, one
        more workload follows them, which needs a node.
        """
        self.box, self.directory = box, directory
        self.postgres = Database(stack, postgres or box.postgres)
        self.extra_node: ExtraNode | None = None
        self.workloads = [
            stack.enter_context(closing(Workload(Namespace(box), seed))) for _ in range(workloads + workers)
        ]
        self.namespace, self.observer = self.workloads[0].namespace, self.workloads[0].observer
        self.proxy_thread, self.terms = stack.enter_context(closing(ProxyThread())), Terms()
        self._accounts = itertools.count()
        self.rotate_token()
        stack.callback(self.namespace.on_cluster, "DELETE", self._binding())
        served = [*(workload.namespace.name for workload in self.workloads), *also_served]
        self.worker_load = WorkerLoad(self.workloads[-1], directory / "workers") if workers else None
        self.services = {users: self._open_service(stack) for users in ("workers", "clients") if workers}
        urls = {"report_url": f"{self.services['workers'].url}{REPORT_PATH}"} if workers else {}
        gate_image = box.ensure_gate_image() if real_gate else "no-node-pulls-this"
        self.replicas = [
            Replica(
                box,
                self.proxy_thread,
                self.terms,
                directory / f"clock{skew:+}",
                self.postgres,
                source=source,
                skew=skew,
                namespace=self.namespace.name,
                watch_namespaces=",".join(served),
                lease_duration=f"{LEASE_SECONDS}s",
                pod_linger="10s",
                gate_image=gate_image,
                **urls,
            )
            for skew in _CLOCK_SKEWS[:replicas]
        ]
        for replica in self.replicas:
            stack.callback(replica.close)

    def _open_service(self, stack: ExitStack) -> ServiceProxy:
        service = ServiceProxy(lambda: [port for replica in self.replicas if (port := replica.port)])
        self.proxy_thread.run(service.open())
        stack.callback(lambda: self.proxy_thread.run(service.close()))
        return service

    @property
    def database(self) -> str:
        return self.postgres.url

    @property
    def terms_led(self) -> int:
        return sum(replica.terms_led for replica in self.replicas)

    def wait_for_standbys(self) -> Replica:
        """Wait until one replica leads and the others are ready to. Returns the leader."""
        self.leader()
        for replica in self.replicas:
            replica.operator.wait_for("Standing by")
        return self.leader()

    def leader(self) -> Replica:
        """Restart the replicas that were ended, wait for a leader, and return it.

        Call this only from the main thread, because an operator ends with the thread that started it.
        """
        for replica in self.replicas:
            replica.start_if_stopped()
        if (found := wait_until(self.current_leader, _LEADER_SECONDS)) is None:
            raise NoLeaderError(f"no replica led within {_LEADER_SECONDS} s")
        return found

    def current_leader(self) -> Replica | None:
        leading = [replica for replica in self.replicas if replica.leading_term]
        return leading[0] if len(leading) == 1 else None

    def leader_url(self) -> str | None:
        leader = self.current_leader()
        return leader.operator.url if leader else None

    def rotate_token(self) -> None:
        """Give the replicas the token of a new service account, and delete the previous account."""
        number = next(self._accounts)
        (fresh := self.directory / "token.new").write_text(self.namespace.token_of(f"rota-{number}"))
        self.namespace.on_cluster("PATCH", self._binding(f"rota-{number - 1}", f"rota-{number}"))
        fresh.replace(self.directory / "token")
        self.namespace.request("DELETE", "serviceaccounts", f"rota-{number - 1}")

    def _binding(self, *accounts: str) -> Json:
        name, role = self.namespace.name, {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        subjects = [{"kind": "ServiceAccount", "name": account, "namespace": name} for account in accounts]
        return resource("ClusterRoleBinding", name, f"{RBAC}/v1", roleRef=role, subjects=subjects)

    def unfinished_work(self, workload: Workload) -> list[str]:
        """Describe every pod, run and database row that shows the workload as still in progress."""
        shown = workload.namespace.phases("jobruns") | workload.namespace.phases("jobflowruns")
        return [
            *(f"open pod: {pod.name}" for pod in workload.observer.open_pods()),
            *(f"{name} is shown as {phase}" for name, phase in shown.items() if phase not in FINISHED),
            *read_unfinished_work(self.database, workload.namespace.name),
        ]
