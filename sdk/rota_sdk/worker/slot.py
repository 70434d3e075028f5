"""One slot: a process that calls one function at a time, and keeps its modules loaded between the calls."""

import asyncio
import contextvars
import ctypes
import importlib
import inspect
import io
import os
import pkgutil
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

from .. import settings
from ..process import current_attempt, new_reporter, process
from ..reports import set_output, storable_text
from ..run import read_run
from ..shutdown import STOPPED_EXIT_CODE

# The C library never frees the text of a variable, so a slot is replaced once it has set this much.
_MOST_VARIABLE_BYTES = 32 * 2**20
_BYTES_PER_VARIABLE = 100


class _Variables:
    """Gives the process the variables of one attempt at a time. Those that stay the same are not set again."""

    def __init__(self) -> None:
        self._original = dict(os.environ)
        self._names: set[str] = set()
        self.bytes_set = 0

    def switch_to(self, variables: Mapping[str, str]) -> None:
        for name in self._names - variables.keys():
            if name in self._original:
                os.environ[name] = self._original[name]
            else:
                os.environ.pop(name, None)
        for name, text in variables.items():
            if os.environ.get(name) != text:
                os.environ[name] = text
                self.bytes_set += len(text) + _BYTES_PER_VARIABLE
        self._names = set(variables)


class _Slot:
    def __init__(self) -> None:
        self._variables = _Variables()
        self._own_output = os.dup(1), os.dup(2)
        self._termination_log = os.open(settings.TERMINATION_LOG, os.O_WRONLY)
        self._flush_c_streams = ctypes.CDLL(None).fflush
        # The loop lasts as long as the slot, so that a module's connections stay usable.
        self._runner = asyncio.Runner()

    def carry_out(self, order: dict[str, Any], log_file: int) -> dict[str, Any]:
        process.begin_attempt(order["attempt"])
        self._variables.switch_to(order["variables"])
        read_run.cache_clear()
        process.gate.in_use = False
        reporter = process.reporter = new_reporter(first_pause=True)
        self._send_output_to(log_file, log_file)
        os.close(log_file)
        context = contextvars.Context()
        context.run(current_attempt.set, order["attempt"])
        result = self._call(order["function"], context)
        if process.gate.closed:
            process.gate.wait_until_empty()
        report = reporter.close()
        process.reporter = process.attempt = None
        self._send_output_to(*self._own_output)
        os.ftruncate(self._termination_log, 0)
        is_spent = process.gate.closed or self._variables.bytes_set > _MOST_VARIABLE_BYTES
        return result | {
            "terminationMessage": report.decode(),
            "posted": reporter.has_posted,
            "isSpent": is_spent,
        }

    def _call(self, name: str, context: contextvars.Context) -> dict[str, Any]:
        try:
            returned = context.run(_function(name), **read_run().parameters)
            if inspect.iscoroutine(returned):
                returned = self._runner.run(returned, context=context)
            _report_outputs(returned)
        except SystemExit as exiting:
            return _result_of_exit(exiting.code)
        except BaseException as error:
            traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
            summary = traceback.format_exception_only(error)[-1].strip()
            return {"exitCode": 1, "message": storable_text(f"The function raised {summary}")}
        return {"exitCode": STOPPED_EXIT_CODE if process.gate.closed else 0}

    def _send_output_to(self, output: int, errors: int) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        self._flush_c_streams(None)
        os.dup2(output, 1)
        os.dup2(errors, 2)


@cache
def _function(name: str) -> Callable[..., object]:
    function: Callable[..., object] = pkgutil.resolve_name(name)
    return function


def _report_outputs(returned: object) -> None:
    if returned is None:
        return
    if not isinstance(returned, Mapping):
        raise TypeError(f"the function must return a dict of outputs or None, not {type(returned).__name__}")
    if process.reporter:
        process.reporter.begin_closing()
    for name, value in returned.items():
        set_output(name, value)


def _result_of_exit(code: object) -> dict[str, Any]:
    if code is None or isinstance(code, int):
        # A multiple of 256 must not pass for a success.
        return {"exitCode": (code % 256 or 1) if code else 0}
    print(code, file=sys.stderr)
    return {"exitCode": 1, "message": storable_text(code)}


def main(file: int, preload: list[str]) -> None:
    os.set_inheritable(file, False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    for module in preload:
        importlib.import_module(module)
    slot = _Slot()
    own_pid = os.getpid()
    with socket.socket(fileno=file) as orders, Connection(os.dup(file)) as connection:
        connection.send("loaded")
        while log_files := socket.recv_fds(orders, 1, 1)[1]:
            result = slot.carry_out(connection.recv(), log_files[0])
            if os.getpid() != own_pid:
                # The function has forked, and the child has returned from it too.
                os._exit(result["exitCode"])
            connection.send(result)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
