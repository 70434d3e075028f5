"""Sets up what the faults act on: three replicas, a database, and a namespace with a workload and a pod observer."""

import itertools
from contextlib import ExitStack, closing
from pathlib import Path

from chaos.database import Database
from chaos.database_proxy import Terms
from chaos.evidence import Evidence
from chaos.links import ProxyThread
from chaos.namespace import FINISHED, Namespace, resource, wait_until
from chaos.pod_observer import PodObserver
from chaos.records import read_unfinished_work
from chaos.replica import Replica
from chaos.workload import Workload
from sandbox import Postgres, Sandbox
from sandbox.extra_node import ExtraNode

LEASE_SECONDS = 5

_CLOCK_SKEWS = (0, 420, -420)
_LEADER_SECONDS = 120
_RBAC = "rbac.authorization.k8s.io"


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
    ) -> None:
        """`postgres` replaces the sandbox's own server, for faults that must not disturb its other users."""
        self.box, self.directory = box, directory
        self.namespace, self.postgres = Namespace(box), Database(stack, postgres or box.postgres)
        self.extra_node: ExtraNode | None = None
        stack.callback(self.namespace.clear)
        self.proxy_thread, terms = stack.enter_context(closing(ProxyThread())), Terms()
        self.evidence = Evidence(stale_commits=terms.stale_commits)
        self.observer = stack.enter_context(closing(PodObserver(self.namespace, seed)))
        self.workload = Workload(self.namespace, self.evidence, seed)
        self._accounts = itertools.count()
        self.rotate_token()
        self.replicas = [
            Replica(
                box,
                self.proxy_thread,
                terms,
                directory / f"clock{skew:+}",
                self.postgres,
                source=source,
                skew=skew,
                namespace=self.namespace.name,
                watch_namespaces=self.namespace.name,
                lease_duration=f"{LEASE_SECONDS}s",
                pod_linger="10s",
            )
            for skew in _CLOCK_SKEWS
        ]
        for replica in self.replicas:
            stack.callback(replica.close)
        stack.callback(self.workload.stop_creating_runs)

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

    def rotate_token(self) -> None:
        """Give the replicas the token of a new service account, and delete the previous account."""
        number, namespace = next(self._accounts), self.namespace
        account = {"kind": "ServiceAccount", "name": f"rota-{number}"}
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        namespace.apply(resource("ServiceAccount", account["name"], "v1"))
        namespace.apply(
            resource("RoleBinding", account["name"], f"{_RBAC}/v1", roleRef=role, subjects=[account])
        )
        asked = {"spec": {"expirationSeconds": 86400}}
        token = namespace.request("POST", "serviceaccounts", f"{account['name']}/token", asked)
        (fresh := self.directory / "token.new").write_text(token["status"]["token"])
        fresh.replace(self.directory / "token")
        namespace.request("DELETE", "serviceaccounts", f"rota-{number - 1}")

    def unfinished_work(self) -> list[str]:
        """Describe every pod, run and database row that shows work still in progress."""
        shown = self.namespace.phases("jobruns") | self.namespace.phases("jobflowruns")
        return [
            *(f"open pod: {pod.name}" for pod in self.observer.open_pods()),
            *(f"{name} is shown as {phase}" for name, phase in shown.items() if phase not in FINISHED),
            *read_unfinished_work(self.database),
        ]
