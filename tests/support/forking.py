"""Forks operators from a process that has already imported Rota, because the imports take longer than most tests."""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
from pathlib import Path

from sandbox import netns
from sandbox.operator_process import OperatorProcess

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["rota.cli", "rota.app.operator", "kubernetes.aio.client", "kubernetes.aio.config", __name__]
)


class ForkedOperator(OperatorProcess):
    def _start(self, command, variables):
        self.log.write_text("")
        network = Path(f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net")
        return _Fork(self.log, variables, network)


class _Fork:
    """Implements the part of Popen that an OperatorProcess uses."""

    def __init__(self, *arguments):
        self._child = _FORKS.Process(target=_operate, args=arguments, daemon=True)
        self._child.start()
        self.pid = self._child.pid

    def poll(self):
        return self._child.exitcode

    def wait(self, timeout=None):
        self._child.join(timeout)
        assert self.poll() is not None, f"the operator still runs after {timeout} s"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _operate(log, variables, network):
    from rota.cli import main

    netns.enter(network)
    os.setsid()
    os.chdir(log.parent)
    os.environ.clear()
    os.environ.update(variables)
    with log.open("ab") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    sys.argv = ["rota", "operator"]
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing skips the exit handlers that the interpreter would run.


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGKILL)
