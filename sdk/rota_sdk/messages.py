"""Timestamped messages, and transactions that hold messages back until the work that they describe is done."""

import threading
import time
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

from .process import process
from .reports import storable_text


def message(text: str, *, at_once: bool = False) -> None:
    """Adds a timestamped line to the attempt's history.

    With `at_once`, the line is kept even if the surrounding transaction fails.
    """
    if process.reporter:
        entry = {"time": _clock.distinct_time(), "text": storable_text(text)}
        _add_messages([entry], None if at_once else _current_transaction.get())


class Transaction:
    def __enter__(self) -> None:
        self.enclosing = _current_transaction.get()
        self.held: list[dict[str, str]] = []
        self.is_open = True
        _current_transaction.set(self)

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        self.is_open = False
        _current_transaction.set(self.enclosing)
        if exception_type is None:
            _add_messages(self.held, self.enclosing)


def transaction() -> Transaction:
    """Returns a `with` block that holds messages back.

    They are kept only if the block, and every transaction around it, ends without an exception.
    """
    return Transaction()


class _Clock:
    """Gives each message a different timestamp.

    The operator drops a message that has the same time and text as an earlier one.
    """

    def __init__(self) -> None:
        self._microseconds = 0
        self._lock = threading.RLock()

    def distinct_time(self) -> str:
        with self._lock:
            self._microseconds = max(time.time_ns() // 1000, self._microseconds + 1)
            instant = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=self._microseconds)
        return instant.isoformat(timespec="microseconds")


_clock = _Clock()
_current_transaction: ContextVar[Transaction | None] = ContextVar("rota_transaction", default=None)


def _add_messages(messages: list[dict[str, str]], block: Transaction | None) -> None:
    """Adds the messages to the innermost open transaction, or reports them if there is none."""
    # An asyncio task can outlive the transaction in which it was started.
    while block and not block.is_open:
        block = block.enclosing
    if block:
        block.held.extend(messages)
    else:
        process.record(lambda buffer: buffer.messages.extend(messages))
