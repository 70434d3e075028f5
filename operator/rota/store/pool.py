"""The database connections for the HTTP server of any replica. They write nothing except jobs' reports."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Self

from psycopg_pool import AsyncConnectionPool

from rota.store.session import Connection, Session, connection_options, translated_errors


async def _configure(connection: Connection) -> None:
    await connection.execute(
        "SET timezone = 'UTC'; SET jit = off; SET statement_timeout = '10s';"
        " SET idle_in_transaction_session_timeout = '2s'"
    )


class Pool:
    def __init__(self, url: str, *, size: int = 4) -> None:
        self._pool = AsyncConnectionPool(
            connection_class=Connection,
            kwargs=partial(connection_options, url),
            min_size=0,
            max_size=size,
            timeout=5,
            reconnect_timeout=5,
            configure=_configure,
            check=AsyncConnectionPool.check_connection,
            open=False,
        )

    async def __aenter__(self) -> Self:
        await self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close(timeout=1)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Session]:
        """Run a transaction on a pooled connection. Raises DatabaseError if it fails."""
        with translated_errors():
            async with self._pool.connection() as connection, connection.transaction():
                yield Session(connection)
