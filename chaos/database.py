"""Manages the campaign's PostgreSQL. The replicas know it under two hosts, and it can fail over between them."""

from contextlib import ExitStack

from sandbox import Postgres
from sandbox.addresses import free_ports


class Database:
    def __init__(self, stack: ExitStack, server: Postgres) -> None:
        self._stack, self.primary = stack, server
        self._first_url, self._first_port = server.create_database(), server.port
        self.server_ports = [server.port, *free_ports(1)]
        """The port of the server behind each host. Nothing listens behind the second until the first failover."""

    @property
    def url(self) -> str:
        """The URL that reaches the primary directly, without the proxies."""
        return self._first_url.replace(f":{self._first_port}/", f":{self.primary.port}/")

    def add_standby(self) -> Postgres:
        """Put a read-only replica behind the host that does not lead to the primary."""
        standby = self._stack.enter_context(self.primary.start_standby())
        self.server_ports[1 - self.server_ports.index(self.primary.port)] = standby.port
        return standby

    def fail_over(self, standby: Postgres) -> None:
        """Stop the primary, which first sends the standby all that it has committed, and promote the standby."""
        self.primary.stop()
        standby.promote()
        self.primary = standby
