"""Runs a PostgreSQL server with its default, durable settings, alone or as part of a sandbox."""

import os
import pwd
import secrets
import shutil
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self, overload

import psycopg

from sandbox import cache, netns
from sandbox.addresses import LOOPBACK, free_ports
from sandbox.commands import flags, run
from sandbox.runtime import Program, Runtime
from sandbox.tools import Tools

_USER = "rota"


class _Start:
    """`Postgres.start()` makes a new server, and `server.start()` undoes `server.stop()`."""

    @overload
    def __get__(self, server: None, owner: type["Postgres"]) -> Callable[..., "Postgres"]: ...
    @overload
    def __get__(self, server: "Postgres", owner: type["Postgres"]) -> Callable[..., None]: ...
    def __get__(self, server: "Postgres | None", owner: type["Postgres"]) -> Callable[..., Any]:
        return server._resume if server else owner._launch


class Postgres:
    start = _Start()

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.directory = runtime.directory
        state = runtime.read("postgres.json")
        self.port: int = state["port"]
        self._password: str = state["password"]

    @classmethod
    def _launch(cls, progress: cache.Progress = cache.silent) -> Self:
        """Start a server of its own on loopback. It ends with `close()`, or with this process."""
        tools = Tools.from_environment(progress)
        with netns.inside(netns.ORIGINAL):
            tools.path("postgres")
        with ExitStack() as on_failure:
            runtime = Runtime.launch()
            on_failure.callback(runtime.close)
            configure(runtime, tools, port=free_ports(1)[0], listen=[LOOPBACK])
            server = cls(runtime)
            server.start()
            on_failure.pop_all()
        return server

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End a server made by `Postgres.start()`, and delete its data."""
        self._runtime.close()

    def stop(self) -> None:
        """Drop every connection and shut down, keeping the data and the port for `start()`."""
        self._runtime.stop("postgres")

    def _resume(self, extra_args: Sequence[str] = ()) -> None:
        self._runtime.start("postgres", extra_args)
        self._runtime.wait("postgres", self._answers)

    def create_database(self, *, host: str = LOOPBACK) -> str:
        """Create an empty database, and return its URL. For use in a pod, pass the sandbox's `host_address`."""
        name = f"rota_{secrets.token_hex(6)}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://{_USER}:{self._password}@{host}:{self.port}/{name}"

    def start_standby(self) -> "Postgres":
        """Start a read-only streaming replica of this server. It ends with `close()`."""
        with ExitStack() as on_failure:
            runtime = Runtime.launch()
            on_failure.callback(runtime.close)
            source = f"host={LOOPBACK} port={self.port} user={_USER} password={self._password}"
            _configure_standby(runtime, Tools.from_environment(), source, self._password)
            standby = Postgres(runtime)
            standby.start()
            on_failure.pop_all()
        return standby

    def promote(self) -> None:
        """Make a standby writable."""
        with self._connect() as connection:
            connection.execute("SELECT pg_promote()")

    def _connect(self) -> psycopg.Connection:
        # The unix socket is in reach from every network namespace.
        return psycopg.connect(
            host=str(self.directory / "postgres"),
            port=self.port,
            user=_USER,
            password=self._password,
            dbname="postgres",
            autocommit=True,
        )

    def _answers(self) -> bool:
        try:
            self._connect().close()
        except psycopg.OperationalError:
            return False
        return True


def configure(runtime: Runtime, tools: Tools, *, port: int, listen: Sequence[str]) -> None:
    """Create the data directory and define the program."""
    program, home, password = _define(runtime, tools), runtime.directory / "postgres", secrets.token_hex(16)
    data, password_file = home / "data", home / "password"
    password_file.write_text(password)
    if program.uid is not None:
        shutil.chown(password_file, program.uid)
    options = flags(
        pgdata=data, username=_USER, pwfile=password_file, auth="scram-sha-256", encoding="UTF8", locale="C"
    )
    run(tools.path("initdb"), "--no-sync", *options, cwd=home, env={"TZ": "UTC"}, **program.credentials())
    _write_settings(runtime, password, port=port, listen=listen)


def _configure_standby(runtime: Runtime, tools: Tools, source: str, password: str) -> None:
    program, home = _define(runtime, tools), runtime.directory / "postgres"
    options = [
        "--write-recovery-conf",
        "--no-sync",
        *flags(pgdata=home / "data", dbname=source, checkpoint="fast"),
    ]
    run(tools.path("pg_basebackup"), *options, cwd=home, env={}, **program.credentials())
    _write_settings(runtime, password, port=free_ports(1)[0], listen=[LOOPBACK])


def _define(runtime: Runtime, tools: Tools) -> Program:
    """Define the program, and create the directory that its user owns."""
    home = runtime.directory / "postgres"
    program = Program(
        [str(tools.path("postgres")), "-D", str(home / "data")],
        # PostgreSQL refuses to run as root.
        uid=pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None,
        stop_signal=signal.SIGINT,
        kill_signal=signal.SIGQUIT,  # SIGKILL would leave its shared memory behind.
    )
    home.mkdir(mode=0o700)
    if program.uid is not None:
        shutil.chown(home, program.uid)
    runtime.define("postgres", program)
    return program


def _write_settings(runtime: Runtime, password: str, *, port: int, listen: Sequence[str]) -> None:
    home = runtime.directory / "postgres"
    data = home / "data"
    with (data / "postgresql.conf").open("a") as settings:
        print(
            f"port = {port}",
            f"listen_addresses = '{','.join(listen)}'",
            f"unix_socket_directories = '{home}'",
            "max_connections = 300",
            # This keeps the files in the data directory, and out of /dev/shm.
            "dynamic_shared_memory_type = mmap",
            sep="\n",
            file=settings,
        )
    access = ("local all all", "host all all all", "host replication all all")
    (data / "pg_hba.conf").write_text("".join(f"{rule} scram-sha-256\n" for rule in access))
    runtime.write("postgres.json", {"port": port, "password": password})
