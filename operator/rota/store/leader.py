"""The leader's single database connection. Each transaction first checks that the leader's term is still
current.

Transactions run one after another, so a loop can read, decide and write without locking rows, and cannot
deadlock. Losing the connection ends the term, because the leader no longer knows what was committed. The next
term's recovery finds that out.
"""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from typing import Self

from psycopg import AsyncCursor
from psycopg.errors import Error, LockNotAvailable, ReadOnlySqlTransaction, UndefinedTable
from psycopg.pq import TransactionStatus

from rota.model.leadership import Acquisition
from rota.model.loop_names import LoopName
from rota.resources.values import NotifyRule
from rota.store import leader_lock
from rota.store.session import Connection, DatabaseError, Row, Session, connect, translated_errors
from rota.store.turn_lock import TurnLock, TurnPriority
from rota.store.work_meter import WorkMeter

# Every statement is written to use an index, and these settings make the planner do so. A table can grow a
# thousandfold in a second, long before its statistics do. A plan that scans a table in the belief that it is
# empty would then stall the launches.
_SETTINGS = {
    "timezone": "UTC",
    "jit": "off",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
}
_LONGEST_TRANSACTION_SECONDS = 15
_WAIT_FOR_PREDECESSOR_SECONDS = 1
# After a due time, the transactions that have waited for it give the creates and releases this long to go out.
_FIRST_REQUESTS_SECONDS = 0.05
_SLOW_SECONDS, _BUSY_SECONDS = 0.1, 10
_WATCH_SECONDS, _IDLE_SECONDS = 0.25, 1

UNCONFIRMED_SECONDS = 4
"""How long after the last confirmation of its term a leader may still send a write to the API server."""


DefaultNotify = Callable[[str], tuple[NotifyRule, ...]]
"""Gives the installation's `notify` rules for a namespace."""


class TermEndedError(Exception):
    """This replica is no longer the leader, or can no longer be sure that it is."""


class _Activity:
    """When the leader's connection was last used, on the monotonic clock."""

    def __init__(self) -> None:
        self.statement_sent = self.term_confirmed = time.monotonic()
        self.transaction_began: float | None = None
        self.ahead: tuple[datetime, float] | None = None
        """The time that the leader has run ahead to, on the database's clock and on the monotonic one."""

    @property
    def seconds_ahead(self) -> float:
        return max(0, self.ahead[1] - time.monotonic()) if self.ahead else 0


class Tx(Session):
    """One transaction of the leader.

    `now` is the database's time when the transaction began, or the time that the leader has run ahead to.
    """

    def __init__(
        self,
        connection: Connection,
        now: datetime,
        activity: _Activity,
        default_notify: DefaultNotify,
        full_namespaces: frozenset[str],
    ) -> None:
        super().__init__(connection)
        self.default_notify = default_notify
        self.full_namespaces = full_namespaces
        self.now, self.work = now, WorkMeter()
        self._began, self._activity = time.monotonic(), activity
        self.loops_to_wake: set[LoopName] = set()
        self.callbacks: list[Callable[[], object]] = []
        if activity.ahead and activity.seconds_ahead and now < activity.ahead[0]:
            self.now, self._began = activity.ahead

    def run_ahead_to(self, instant: datetime) -> None:
        """Decide as if this time had come, in this transaction and in those that follow it.

        Until it does come, only transactions of the highest priority run. They must pass `wait_until` before
        anything that they have decided takes effect in the cluster.
        """
        if instant > self.now:
            self._began += (instant - self.now).total_seconds()
            self.now, self._activity.ahead = instant, (instant, self._began)

    async def _send(self, statement: str, parameters: Mapping[str, object]) -> AsyncCursor[Row]:
        self.work.check()
        sent = self._activity.statement_sent = time.monotonic()
        with self.work.paused():
            cursor = await super()._send(statement, parameters)
        # No successor can begin while this transaction is open, so each answer confirms the term.
        self._activity.term_confirmed = sent
        return cursor

    def wake(self, *loop_names: LoopName) -> None:
        """Wake these loops once the transaction has committed."""
        self.loops_to_wake.update(loop_names)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)

    def monotonic(self, instant: datetime | None) -> float | None:
        """Convert a time on the database's clock to this process's monotonic clock."""
        return self._began + (instant - self.now).total_seconds() if instant else None

    @property
    def real_now(self) -> datetime:
        """The time on the database's clock at this moment. It can be read after the transaction has ended."""
        return self.now + timedelta(seconds=time.monotonic() - self._began)

    async def wait_until(self, instant: datetime) -> None:
        """Sleep until this time on the database's clock. Call this only after the transaction has ended."""
        while (seconds := (instant - self.real_now).total_seconds()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(seconds)

    async def reserve_positions(self, count: int) -> range:
        """Reserve `count` positions that come after every position in any queue or rotation."""
        last = await self.value("SELECT setval('turns', nextval('turns') + %(count)s)", count=count)
        return range(last - count + 1, last + 1)


class Leader:
    """Runs the transactions of one term, one at a time."""

    def __init__(
        self, url: str, connection: Connection, token: Row, lease: timedelta, wake: Callable[[LoopName], None]
    ) -> None:
        self._connection, self._token, self._wake = connection, token, wake
        self._lock, self._activity, self._ended = TurnLock(), _Activity(), False
        self._url, self._side_lock = url, asyncio.Lock()
        self._statement_seconds, self._busy_until = _statement_seconds(lease), 0.0
        self.default_notify: DefaultNotify = lambda _: ()
        self.full_namespaces = frozenset[str]()
        """The namespaces that are past their share of the storage for runs, and have nothing that can be removed."""
        self.term: int = token["term"]
        self.since: datetime = token["since"]

    @classmethod
    @asynccontextmanager
    async def begin_term(
        cls,
        url: str,
        *,
        acquisition: Acquisition,
        lease: timedelta,
        holds_lease: Callable[[], bool],
        wake: Callable[[LoopName], None],
    ) -> AsyncIterator[Self]:
        """Connect and begin the next term. From then on, no earlier leader can commit."""
        connection = await connect(url)
        timer = asyncio.get_running_loop().call_later(_LONGEST_TRANSACTION_SECONDS, _hang_up, connection)
        try:
            with translated_errors():
                token = await _take_term(connection, acquisition, lease, holds_lease)
            timer.cancel()
            yield cls(url, connection, token, lease, wake)
        finally:
            timer.cancel()
            await connection.close()

    @property
    def recently_confirmed(self) -> bool:
        """Whether the database has confirmed the term within UNCONFIRMED_SECONDS.

        If not, API writes must wait.
        """
        return not self._ended and time.monotonic() < self._activity.term_confirmed + UNCONFIRMED_SECONDS

    @property
    def busy(self) -> bool:
        """Whether a recent transaction of the highest priority was slow, counting the wait for its turn."""
        return time.monotonic() < self._busy_until

    async def keep_confirmed(self) -> None:
        """Check the term whenever no loop has done so for a while. Raises TermEndedError once it is over."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if time.monotonic() - self._activity.term_confirmed > _IDLE_SECONDS:
                with suppress(DatabaseError):
                    async with self.transaction():
                        pass

    async def close_when_unresponsive(self) -> None:
        """Close the connection if PostgreSQL stops answering. Its own timeouts do not help with that."""
        overdue_before = False
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            now, began = time.monotonic(), self._activity.transaction_began
            silent = now - self._activity.statement_sent > self._statement_seconds
            overdue = began is not None and (silent or now - began > _LONGEST_TRANSACTION_SECONDS)
            # Check twice before closing: if this process was paused, the answer may be waiting to be read.
            if overdue and overdue_before:
                _hang_up(self._connection)
            overdue_before = overdue

    @asynccontextmanager
    async def transaction(self, priority: TurnPriority = TurnPriority.LOW) -> AsyncIterator[Tx]:
        """Run a transaction, and after its commit wake the loops that it has named.

        The priority decides its place among the transactions that wait.
        Raises TermEndedError if the term is over, or DatabaseError if the next transaction may still succeed.
        """
        asked = time.monotonic()
        async with self._turn(priority):
            activity = self._activity
            began = activity.transaction_began = activity.statement_sent = time.monotonic()
            try:
                with translated_errors():
                    async with self._connection.transaction():
                        tx = Tx(
                            self._connection,
                            await self._fence(),
                            activity,
                            self.default_notify,
                            self.full_namespaces,
                        )
                        activity.term_confirmed = began
                        yield tx
                        activity.statement_sent = time.monotonic()
            except DatabaseError as error:
                idle = self._connection.info.transaction_status == TransactionStatus.IDLE
                if not idle or isinstance(error.__cause__, UndefinedTable | ReadOnlySqlTransaction):
                    self._ended = True
                    raise TermEndedError(f"the database was lost: {error}") from error
                raise
            finally:
                activity.transaction_began = None
            for callback in tx.callbacks:
                callback()
            for loop_name in filter(tx.loops_to_wake.__contains__, LoopName):
                self._wake(loop_name)
            if priority is TurnPriority.HIGH:
                if time.monotonic() - asked > _SLOW_SECONDS:
                    self._busy_until = time.monotonic() + _BUSY_SECONDS
                # Let the woken loops ask for their turn before it is passed on, or a lower priority would get it.
                await asyncio.sleep(0)

    @asynccontextmanager
    async def _turn(self, priority: TurnPriority) -> AsyncIterator[None]:
        while True:
            async with self._lock.held(priority):
                if priority is TurnPriority.HIGH or not self._activity.seconds_ahead:
                    yield
                    return
            await asyncio.sleep(self._activity.seconds_ahead + _FIRST_REQUESTS_SECONDS)

    @asynccontextmanager
    async def side_session(self) -> AsyncIterator[Session]:
        """Open a second connection, for an upload that would hold up the transactions. Raises DatabaseError.

        It does not check the term, so use it only for what would do no harm if a former leader wrote it.
        """
        async with self._side_lock, await connect(self._url) as connection:
            timer = asyncio.get_running_loop().call_later(_LONGEST_TRANSACTION_SECONDS, _hang_up, connection)
            try:
                with translated_errors():
                    yield Session(connection)
            finally:
                timer.cancel()

    @asynccontextmanager
    async def survey_session(self) -> AsyncIterator[Session]:
        """Open a connection for reads of whole tables. Raises DatabaseError."""
        async with await connect(self._url) as connection:
            with translated_errors():
                await connection.execute("SET jit = off; SET statement_timeout = '5min'")
                yield Session(connection)

    async def _fence(self) -> datetime:
        """Check that the term is still current, and return the database's time."""
        # FOR SHARE makes a successor wait for this transaction. xmin tells a restored row from the original.
        now: datetime | None = await Session(self._connection).value(
            "SELECT clock_timestamp() FROM leadership"
            " WHERE singleton AND term = %(term)s AND xmin::text = %(written)s FOR SHARE",
            **self._token,
        )
        if now is None:
            self._ended = True
            raise TermEndedError("another term has begun, or the database was replaced")
        return now


def _statement_seconds(lease: timedelta) -> float:
    """Return the time limit for one statement.

    It is shorter than the Lease, so that a frozen leader's transaction has ended before its successor needs
    the leadership row.
    """
    return 0.8 * lease.total_seconds()


async def _take_term(
    connection: Connection, acquisition: Acquisition, lease: timedelta, holds_lease: Callable[[], bool]
) -> Row:
    session = Session(connection)
    limit = f"{round(_statement_seconds(lease) * 1000)}ms"
    settings = _SETTINGS | {"statement_timeout": limit, "idle_in_transaction_session_timeout": limit}
    await session.execute(
        "SELECT set_config(name, value, false) FROM unnest(%(names)s::text[], %(values)s::text[]) AS s (name, value)",
        names=list(settings),
        values=list(settings.values()),
    )
    lock_key = await leader_lock.take(session)
    while True:
        try:
            async with connection.transaction():
                token = await _write_next_term(session, acquisition, lock_key)
                # Check with the row locked. Otherwise a replica that froze before this point could depose its
                # successor.
                _require_lease(holds_lease)
                return token
        except LockNotAvailable:
            # None of PostgreSQL's timeouts ends a session that was cut off between the messages of a statement.
            _require_lease(holds_lease)
            await leader_lock.end_other_sessions(session)


async def _write_next_term(session: Session, acquisition: Acquisition, lock_key: int) -> Row:
    await session.execute(f"SET LOCAL lock_timeout = '{_WAIT_FOR_PREDECESSOR_SECONDS}s'")
    (token,) = await session.rows(
        """INSERT INTO leadership AS latest (term, locked_term, holder, since, lease_acquired, lock_key)
        VALUES (1, 1, %(holder)s, now(), %(acquired)s, %(lock_key)s)
        ON CONFLICT (singleton) DO UPDATE SET
            term = latest.term + 1, locked_term = latest.term + 1, holder = excluded.holder, since = now(),
            lease_acquired = excluded.lease_acquired, lock_key = excluded.lock_key
        RETURNING term, since, xmin::text AS written""",
        holder=acquisition.holder,
        acquired=acquisition.time,
        lock_key=lock_key,
    )
    return token


def _require_lease(holds_lease: Callable[[], bool]) -> None:
    if not holds_lease():
        raise TermEndedError("the Lease was lost")


def _hang_up(connection: Connection) -> None:
    """Shut down the connection's socket, which makes a statement that waits for an answer fail at once."""
    with suppress(OSError, Error), socket.socket(fileno=os.dup(connection.fileno())) as peer:
        peer.shutdown(socket.SHUT_RDWR)
