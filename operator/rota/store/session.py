"""Running statements, and the errors that the layers above may expect."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row

Row = dict[str, Any]
Connection = psycopg.AsyncConnection[Row]

# A peer that vanishes without a word is noticed within about ten seconds.
_CONNECTION_DEFAULTS: Mapping[str, Any] = {
    "fallback_application_name": "rota",
    "connect_timeout": 5,
    # Of several hosts in the URL, only the primary will do.
    "target_session_attrs": "read-write",
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


class DatabaseError(Exception):
    """A statement failed, or the database is away."""

    @property
    def passing(self) -> bool:
        """Whether it is about the server's state, not about the statement or its data."""
        # A prepared statement fails once after a newer release has added a column to its table.
        stale_plan = isinstance(self.__cause__, psycopg.errors.FeatureNotSupported) and "cached plan" in str(
            self
        )
        return stale_plan or isinstance(
            self.__cause__, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
        )


class Session:
    """Statements take named parameters: `%(name)s`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def execute(self, statement: str, /, **parameters: object) -> int:
        """Returns how many rows it touched."""
        return (await self._send(statement, parameters)).rowcount

    async def rows(self, statement: str, /, **parameters: object) -> list[Row]:
        return await (await self._send(statement, parameters)).fetchall()

    async def column(self, statement: str, /, **parameters: object) -> list[Any]:
        return [next(iter(row.values())) for row in await self.rows(statement, **parameters)]

    async def value(self, statement: str, /, **parameters: object) -> Any:
        """None if there is no row."""
        return next(iter(await self.column(statement, **parameters)), None)

    async def _send(self, statement: str, parameters: Mapping[str, object]) -> psycopg.AsyncCursor[Row]:
        return await self._connection.execute(statement, parameters or None)


def connection_options(url: str) -> dict[str, Any]:
    """Raises ValueError for a string that libpq cannot read. The message leaves it out: it may hold a password."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:
        raise ValueError(
            "is neither a URL such as postgresql://user:password@host/db nor key=value pairs"
        ) from None
    return {
        **_CONNECTION_DEFAULTS,
        **given,
        "client_encoding": "UTF8",
        "autocommit": True,
        "row_factory": dict_row,
    }


async def connect(url: str) -> Connection:
    with translated_errors():
        return await Connection.connect(**connection_options(url))


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise DatabaseError(error.diag.message_primary or " ".join(str(error).split())) from error
