"""Three replicas, a database, a namespace with work in it, and a witness: what the faults act on."""

import itertools
from contextlib import ExitStack, closing
from pathlib import Path

from chaos.database import Database
from chaos.database_proxy import Terms
from chaos.evidence import Evidence
from chaos.links import Relay
from chaos.namespace import FINISHED, Namespace, resource, wait_until
from chaos.records import read_unrest
from chaos.replica import Replica
from chaos.witness import Witness
from chaos.workload import Workload
from sandbox import Postgres, Sandbox
from sandbox.extra_node import ExtraNode

LEASE_SECONDS = 5

_CLOCK_SKEWS = (0, 420, -420)
_LEADER_SECONDS = 120
_RBAC = "rbac.authorization.k8s.io"


class NoLeaderError(Exception):
    pass


class Stage:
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
        self.relay, terms = stack.enter_context(closing(Relay())), Terms()
        self.evidence = Evidence(stale_commits=terms.stale_commits)
        self.witness = stack.enter_context(closing(Witness(self.namespace, seed)))
        self.workload = Workload(self.namespace, self.evidence, seed)
        self._accounts = itertools.count()
        self.rotate_token()
        self.replicas = [
            Replica(
                box,
                self.relay,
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
        stack.callback(self.workload.stop_feeding)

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
        """Waits for one, and starts the replicas that were ended. Only the main thread may start them."""
        for replica in self.replicas:
            replica.revive()
        if (found := wait_until(self.current_leader, _LEADER_SECONDS)) is None:
            raise NoLeaderError(f"no replica led within {_LEADER_SECONDS} s")
        return found

    def current_leader(self) -> Replica | None:
        leading = [replica for replica in self.replicas if replica.leading_term]
        return leading[0] if len(leading) == 1 else None

    def rotate_token(self) -> None:
        """The replicas get the token of a new account, and the last account is deleted."""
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

    def unrest(self) -> list[str]:
        shown = self.namespace.phases("jobruns") | self.namespace.phases("jobflowruns")
        return [
            *(f"open pod: {pod.name}" for pod in self.witness.open_pods()),
            *(f"{name} is shown as {phase}" for name, phase in shown.items() if phase not in FINISHED),
            *read_unrest(self.database),
        ]
