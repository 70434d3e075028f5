"""One transaction of the leader, and what the leader remembers from one transaction to the next.

A transaction sends a write only together with its next read or its commit. Most reads are answered from memory, so
most transactions take one or two round trips.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from psycopg import AsyncCursor

from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.resources.values import NotifyRule
from rota.store.session import Row, Session
from rota.store.statements import Statement, footprint_of
from rota.store.term_connection import TermConnection
from rota.store.work_meter import WorkMeter

_POSITIONS_PER_RESERVATION = 1_000_000


@dataclass
class Memory:
    """What the leader knows for as long as its term lasts."""

    default_notify: Callable[[str], tuple[NotifyRule, ...]] = lambda _: ()
    """Gives the installation's `notify` rules for a namespace."""
    names_are_checked: bool = False
    """See the option of the same name."""
    full_namespaces: frozenset[str] = frozenset()
    """The namespaces that are past their share of the storage for runs, and have nothing that can be removed."""
    on_finished: Callable[[Sequence[Run]], None] = lambda _: None
    """Receives the runs that have finished, after each commit."""
    caches: dict[str, Any] = field(default_factory=dict)
    """What each CachedTable keeps, by the table's name."""
    answers: dict[str, list[Row]] = field(default_factory=dict)
    """The answers that `Tx.remembered` has had, by statement."""
    unused_positions: range = range(0)


class Buffer(ABC):
    """Collects a transaction's writes to one table, so that each row is written once, and all in one statement."""

    @abstractmethod
    def take_statements(self) -> Iterable[Statement]:
        """Return the statements for the writes that were collected since the last call."""

    def after_commit(self) -> None:  # noqa: B027
        """Keep what later transactions may use."""


B = TypeVar("B", bound=Buffer)


class Tx(Session):
    """`now` is the time as of which the transaction decides. That is when it began, unless it fires ticks early."""

    def __init__(self, connection: TermConnection, memory: Memory) -> None:
        self._term_connection = connection
        self.memory = memory
        self.clock = connection.clock
        self.now = self.clock.now()
        self.work = WorkMeter()
        self.wake_times: dict[LoopName, datetime | None] = {}
        self.callbacks: list[Callable[[], object]] = []
        self._buffers: dict[str, Buffer] = {}
        self._unsent: list[Statement] = []
        self._has_read = False

    async def execute(self, statement: str, /, **parameters: object) -> None:
        """Queue a write. If it fails, a later read or the commit raises the error."""
        self._prepare_for(statement)
        self._queue(Statement(statement, parameters or None))

    async def rows_without_buffered_writes(self, statement: str, /, **parameters: object) -> list[Row]:
        """Read without writing the buffers out first. The caller must allow for what they hold."""
        return await (await self._read(Statement(statement, parameters))).fetchall()

    async def remembered(self, statement: str) -> list[Row]:
        """Read, or return the last answer if none of the statement's tables has been written since.

        This makes a feature that is not in use cost nothing. The statement must not read a buffered table.
        """
        if statement not in self.memory.answers:
            self.memory.answers[statement] = await self.rows(statement)
        return self.memory.answers[statement]

    async def has_rows(self, source: str) -> bool:
        """Whether this table, with any condition that follows it, has a row. The answer is remembered."""
        return bool(await self.remembered(f"SELECT true FROM {source} LIMIT 1"))

    def buffer(self, table: str, create: Callable[["Tx"], B]) -> B:
        if table not in self._buffers:
            self._buffers[table] = create(self)
        return self._buffers[table]  # type: ignore[return-value]

    def wake(self, *loop_names: LoopName) -> None:
        """Wake these loops once the transaction has committed."""
        self.wake_times.update(dict.fromkeys(loop_names))

    def wake_at(self, time: datetime, loop_name: LoopName) -> None:
        """Have the loop make a pass at this time, or sooner."""
        earlier = self.wake_times.get(loop_name, time)
        self.wake_times[loop_name] = earlier and min(earlier, time)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)

    async def reserve_positions(self, count: int) -> range:
        """Reserve `count` positions that come after every position in any queue or rotation."""
        if len(self.memory.unused_positions) < count:
            size = max(count, _POSITIONS_PER_RESERVATION)
            last = await self.value("SELECT setval('turns', nextval('turns') + %(size)s)", size=size)
            self.memory.unused_positions = range(last - size + 1, last + 1)
        unused = self.memory.unused_positions
        self.memory.unused_positions = unused[count:]
        return unused[:count]

    async def commit(self) -> None:
        for buffer in self._buffers.values():
            self._write_out(buffer)
        if self._unsent or self._term_connection.began_at is not None:
            await self._term_connection.commit(self._unsent)
        elif self._has_read and self.callbacks:
            # A former leader must not act on rows that its successor has written.
            await self._term_connection.confirm()
        for buffer in self._buffers.values():
            buffer.after_commit()

    async def roll_back(self) -> None:
        self.memory.answers.clear()
        await self._term_connection.roll_back()
        # What has failed may be a read of a database that was replaced.
        await self._term_connection.confirm()

    async def _send(self, statement: str, parameters: Mapping[str, object]) -> AsyncCursor[Row]:
        self._prepare_for(statement)
        return await self._read(Statement(statement, parameters or None))

    async def _read(self, statement: Statement) -> AsyncCursor[Row]:
        self.work.check()
        writes = bool(self._unsent or footprint_of(statement.text).written)
        self._queue(statement)
        statements, self._unsent = self._unsent, []
        self._has_read = True
        with self.work.paused():
            return await self._term_connection.send(statements, writes=writes)

    def _prepare_for(self, statement: str) -> None:
        """Write out the buffers of the statement's tables, and forget the cached rows that it may change."""
        footprint = footprint_of(statement)
        for table, buffer in self._buffers.items():
            if table in footprint.words:
                self._write_out(buffer)
        for table in footprint.overwritten:
            self._buffers.pop(table, None)
            self.memory.caches.pop(table, None)

    def _write_out(self, buffer: Buffer) -> None:
        for statement in buffer.take_statements():
            self._queue(statement)

    def _queue(self, statement: Statement) -> None:
        self._unsent.append(statement)
        if written := footprint_of(statement.text).written:
            answers = self.memory.answers
            for outdated in [text for text in answers if not written.isdisjoint(footprint_of(text).words)]:
                del answers[outdated]
