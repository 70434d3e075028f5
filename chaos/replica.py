"""One operator, behind proxies of its own, started again whenever it has been ended."""

import json
import ssl
from pathlib import Path
from typing import Any

from psycopg.conninfo import make_conninfo

from chaos.api_proxy import ApiProxy
from chaos.database import Database
from chaos.database_proxy import DatabaseProxy, Terms
from chaos.links import Relay, Traps
from chaos.operators import start_operator
from sandbox import Sandbox
from sandbox.addresses import LOOPBACK
from sandbox.operator_process import OperatorProcess


class Replica:
    def __init__(
        self, box: Sandbox, relay: Relay, terms: Terms, home: Path, database: Database, **settings: Any
    ) -> None:
        """`home` is a new directory beside the file `token`."""
        home.mkdir()
        self.name, self._home, self._relay = home.name, home, relay
        self.traps = Traps()
        server = json.loads(box.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        tls = ssl.create_default_context(cafile=box.kubeconfig.parent / "ca.crt")
        self.api = ApiProxy(server, tls, self.traps)
        self.database = DatabaseProxy(database.server_ports, self.traps, terms)
        ports = relay.run(self.database.open())
        hosts = {"host": ",".join([LOOPBACK] * len(ports)), "port": ",".join(map(str, ports))}
        self._settings: dict[str, Any] = settings | {
            "kubeconfig": _write_kubeconfig(home, relay.run(self.api.open())),
            "database_url": make_conninfo(database.url, sslmode="disable", gssencmode="disable", **hosts),
        }
        self.lives: list[OperatorProcess] = []

    @property
    def operator(self) -> OperatorProcess:
        return self.lives[-1]

    @property
    def running(self) -> bool:
        return bool(self.lives) and self.operator.process.poll() is None

    @property
    def leading_term(self) -> int | None:
        """By its own word."""
        if not self.running:
            return None
        news = [
            entry
            for entry in self.operator.entries()
            if entry["event"] in ("Leading", "No longer the leader")
        ]
        return news[-1].get("term") if news else None

    @property
    def terms_led(self) -> int:
        return sum(len(life.entries("Leading")) for life in self.lives)

    def revive(self) -> None:
        if not self.running:
            self.lives.append(start_operator(self._home / f"{len(self.lives)}.log", **self._settings))

    def close(self) -> None:
        for operator in self.lives:
            operator.kill()
        self._relay.run(self.api.close())
        self._relay.run(self.database.close())


def _write_kubeconfig(home: Path, server: str) -> Path:
    config = {
        "current-context": "proxy",
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "rota"}}],
        "clusters": [{"name": "proxy", "cluster": {"server": server}}],
        "users": [{"name": "rota", "user": {"tokenFile": "../token"}}],
    }
    (path := home / "kubeconfig").write_text(json.dumps(config))
    return path
