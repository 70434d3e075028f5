"""Creates the gate, the reporter and the shutdown handler that the whole process shares."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar

from . import settings
from .endpoint import ReportEndpoint
from .gate import SectionGate
from .ledger import ReportBuffer
from .reporter import Reporter
from .shutdown import Shutdown

current_attempt: ContextVar[str] = ContextVar("rota_attempt")
"""In a worker's slot: the attempt that has started the current task."""


def new_reporter(*, first_pause: bool = False) -> Reporter:
    endpoint = ReportEndpoint(
        settings.report_url(),
        token_file=settings.TOKEN_FILE,
        authority_file=settings.AUTHORITY_FILE if settings.USES_TLS else None,
    )
    return Reporter(
        endpoint,
        termination_log=settings.TERMINATION_LOG,
        message_bytes=settings.TERMINATION_MESSAGE_BYTES,
        first_pause=first_pause,
    )


class _Process:
    def __init__(self) -> None:
        self.gate = SectionGate(settings.STOP_FILE)
        self.reporter: Reporter | None = None
        self.shutdown = Shutdown(
            self.gate, flush_reports=self._flush_reports, cleanup_seconds=settings.EXIT_TIMEOUT
        )
        self.forked = False
        self.attempt: str | None = None
        """In a worker's slot: the attempt that it carries out at present."""
        self._earlier_threads: list[threading.Thread] = []
        # Outside a pod nothing is sent, but reports are still collected, so that exceeding a limit raises there too.
        self.unsent = ReportBuffer()

    def start(self) -> None:
        if settings.report_url():
            self.reporter = new_reporter()
        self.shutdown.watch()
        atexit.register(self.shutdown.at_exit)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._disable_after_fork)

    def begin_attempt(self, attempt: str) -> None:
        """In a worker's slot: notes the attempt, and the threads that it has not started."""
        self._earlier_threads = threading.enumerate()
        self._earlier_threads.remove(threading.current_thread())
        self.attempt = attempt

    def check_caller(self) -> None:
        """Raises RuntimeError in a task or a thread that may be working for an earlier attempt of the slot."""
        owner = current_attempt.get(None)
        if owner is None and threading.current_thread() in self._earlier_threads:
            raise RuntimeError(
                "this thread is older than the attempt, so Rota cannot tell which run it works for;"
                " give it its work through contextvars.copy_context().run"
            )
        if owner not in (None, self.attempt):
            raise RuntimeError("this task was started by an attempt that has ended")

    def record(self, change: Callable[[ReportBuffer], object]) -> None:
        self.check_caller()
        if self.reporter:
            self.reporter.record(change)
        else:
            change(self.unsent)

    def record_or_raise(self, change: Callable[[ReportBuffer], object]) -> None:
        """Records something that decides the result, and so must not get lost without a word."""
        if self.forked:
            raise RuntimeError("a forked child cannot report; return the value to the process that forked it")
        self.record(change)

    def _flush_reports(self) -> None:
        if self.reporter:
            self.reporter.finish(settings.EXIT_TIMEOUT)

    def _disable_after_fork(self) -> None:
        """Turns the SDK off in a forked child.

        The child has none of the SDK's threads, so it would otherwise ignore SIGTERM and wait forever on
        their locks.
        """
        self.forked = True
        self.reporter = None
        atexit.unregister(self.shutdown.at_exit)
        if signal.getsignal(signal.SIGTERM) == self.shutdown.request:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


process = _Process()
process.start()
