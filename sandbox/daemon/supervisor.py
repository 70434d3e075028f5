"""Start and stop programs on request, and end them all when standard input closes.

A request is one line of JSON on a unix socket, so any process that knows the directory can send one.
A program that exits is not restarted: a test should see the crash.
"""

import json
import select
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from sandbox.daemon import isolation
from sandbox.runtime import Program, Runtime


class Supervisor:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._programs: dict[str, Program] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def define(self, name: str, **program: Any) -> None:
        self._programs[name] = Program(**program)

    def running(self, name: str) -> bool:
        return name in self._processes and self._processes[name].poll() is None

    def exited(self) -> list[str]:
        """Return the programs that ended without being asked to."""
        return [name for name in self._processes if not self.running(name)]

    def start(self, name: str, extra_args: list[str]) -> None:
        if self.running(name):
            raise ValueError(f"{name} is already running")
        program = self._programs[name]
        with self._runtime.log(name).open("ab") as log:
            self._processes[name] = subprocess.Popen(
                [*program.command, *extra_args],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **program.credentials(),
            )

    def stop(self, name: str) -> None:
        if process := self._processes.pop(name, None):
            process.send_signal(self._programs[name].stop_signal)
            process.wait()

    def stop_all(self) -> None:
        for name, process in self._processes.items():
            process.send_signal(self._programs[name].kill_signal)
        for process in self._processes.values():
            process.wait()

    def power_off(self) -> None:
        self.stop_all()
        self._processes.clear()
        isolation.power_off()

    def answer(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream:
            try:
                request = json.loads(stream.readline())
                reply = {"result": getattr(self, request.pop("action"))(**request)}
            except (OSError, ValueError) as error:
                reply = {"error": str(error)}
            connection.sendall(json.dumps(reply).encode())


def main(runtime: Runtime, mode: str) -> None:
    if mode == "node":
        isolation.prepare(**runtime.read("node.json"))
    supervisor = Supervisor(runtime)
    with socket.create_server(str(runtime.socket), family=socket.AF_UNIX) as server:
        try:
            while sys.stdin not in select.select([sys.stdin, server], [], [])[0]:
                with suppress(ConnectionError):  # A client that gave up must not end the sandbox.
                    supervisor.answer(server.accept()[0])
        finally:
            supervisor.stop_all()


if __name__ == "__main__":
    main(Runtime(Path(sys.argv[1])), sys.argv[2])
