"""Tracks which safe-point sections are in progress, and keeps new ones from starting after a stop request.

Once the gate is closed and empty, it stays empty, because only a section nested in another may still enter.
"""

import threading
from collections.abc import Iterable
from pathlib import Path


class SectionGate:
    def __init__(self, stop_file: Path) -> None:
        # This is a plain flag, because a signal handler sets it and must not take a lock.
        self.closed = False
        # This becomes true when the job enters its first safe point.
        self.in_use = False
        self._stop_file = stop_file
        self._inside: set[object] = set()
        self._lock = threading.Lock()
        self._emptied = threading.Condition(self._lock)

    def stop_requested(self) -> bool:
        if self.closed:
            return True
        try:
            # Check by path each time. The kubelet swaps a symlink, so a file that is kept open would never
            # change.
            return self._stop_file.stat().st_size > 0
        except OSError:
            return False

    def enter(self, section: object, *, within: Iterable[object]) -> bool:
        """Checks the gate and registers the section in one atomic step.

        Returns False if the section may not start.
        """
        self.in_use = True
        if self.stop_requested():
            self.closed = True
        with self._lock:
            if self.closed and self._inside.isdisjoint(within):
                return False
            self._inside.add(section)
            return True

    def leave(self, section: object) -> None:
        with self._lock:
            self._inside.discard(section)
            if not self._inside:
                self._emptied.notify_all()

    def contains(self, section: object) -> bool:
        return section in self._inside

    def wait_until_empty(self) -> None:
        with self._lock:
            self._emptied.wait_for(lambda: not self._inside)
