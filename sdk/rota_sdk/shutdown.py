"""Ends the process after a stop request, once no section is open.

Nothing is interrupted before then. A thread that may not start a new section only waits, because if it exited
early it could close a connection that another thread's section still uses.
"""

import asyncio
import gc
import io
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

from .gate import SectionGate

# This is the code that a shell shows for SIGTERM. It must not be 0, which Kubernetes and `first && second`
# would take to mean that the work is finished.
STOPPED_EXIT_CODE = 143

_POLL_SECONDS = 0.1
_BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class Shutdown:
    def __init__(
        self, gate: SectionGate, *, flush_reports: Callable[[], None], cleanup_seconds: float
    ) -> None:
        # This future completes when the threads and tasks that wait at the closed gate may exit.
        self.released: Future[None] = Future()
        self._gate = gate
        self._flush_reports = flush_reports
        self._cleanup_seconds = cleanup_seconds
        self._interrupt_due = False
        # Unlike an Event, a SimpleQueue is safe to use from a signal handler.
        self._interrupted: SimpleQueue[None] = SimpleQueue()
        self._exiting = threading.Lock()

    def watch(self) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.request)
        threading.Thread(target=self._stop_when_asked, name="rota-stop", daemon=True).start()

    def request(self, *signal_details: object) -> None:
        """Handles SIGTERM by closing the gate.

        Once the gate is empty, the stop thread sends a second SIGTERM, and this handler then interrupts the
        main thread.
        """
        self._gate.closed = True
        main_thread = threading.main_thread()
        if self._interrupt_due and threading.get_ident() == main_thread.ident:
            self._interrupt_due = False
            self._interrupted.put(None)
            if main_thread.is_alive():
                _unwind_main_thread()

    def at_exit(self) -> None:
        if self._gate.closed:
            self._gate.wait_until_empty()
            self._exit_as_stopped()
        else:
            self._flush_reports()

    def _stop_when_asked(self) -> None:
        # The stop file counts only for a job that uses safe points. Other jobs have not said where they may
        # end.
        while not (self._gate.closed or (self._gate.in_use and self._gate.stop_requested())):
            time.sleep(_POLL_SECONDS)
        self._gate.closed = True
        self._gate.wait_until_empty()
        deadline = time.monotonic() + self._cleanup_seconds
        # Interrupt the main thread first. Otherwise it would see its workers end and conclude that the work
        # is done.
        self._interrupt_main_thread()
        self.released.set_result(None)
        time.sleep(max(0, deadline - time.monotonic()))
        self._exit_as_stopped()

    def _interrupt_main_thread(self) -> None:
        self._interrupt_due = True
        deadline = time.monotonic() + self._cleanup_seconds
        while (seconds_left := deadline - time.monotonic()) > 0:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            # A signal that comes just before the main thread blocks does not wake it, so it is repeated. A
            # handler of the job's own gets only one.
            repeats = signal.getsignal(signal.SIGTERM) == self.request
            with suppress(Empty):
                return self._interrupted.get(timeout=_POLL_SECONDS if repeats else seconds_left)
        return self._exit_as_stopped()

    def _exit_as_stopped(self) -> None:
        """Exits by force, which is the only way to overrule a job that catches SystemExit or simply returns."""
        with self._exiting:
            try:
                self._flush_reports()
                logging.shutdown()
                _flush_open_files()
            finally:
                os._exit(STOPPED_EXIT_CODE)


def _unwind_main_thread() -> None:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise SystemExit(STOPPED_EXIT_CODE) from None
    # Exit from a callback. SystemExit raised inside the event loop's own code could lose a task's wake-up,
    # and the loop would then never close.
    loop.call_soon_threadsafe(sys.exit, STOPPED_EXIT_CODE)


def _flush_open_files() -> None:
    """Flushes every open file.

    A forced exit does not, and the last lines that a finished section wrote may still be in a buffer.
    """
    for candidate in gc.get_objects():
        if type(candidate) in _BUFFERED_FILES:
            with suppress(OSError, ValueError):
                if candidate.writable():
                    candidate.flush()
