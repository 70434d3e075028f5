"""Sends a response at the pace of its caller, and gives up on a caller that takes too long."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from rota.store.session import DatabaseError
from rota.telemetry import metrics
from rota.web import limits
from rota.web.shares import OverLimitError

Write = Callable[[bytes], Awaitable[None]]

_BYTES_PER_WRITE = 256 * 1024


class BrokenResponseError(Exception):
    """The rest of a response that has begun cannot be sent."""


@asynccontextmanager
async def streaming(request: web.Request, response: web.StreamResponse) -> AsyncIterator[Write]:
    """Send the headers, and yield a function that sends part of the body.

    It is too late for an error status, so a failure closes the connection. The caller then sees that the body
    is incomplete.
    """

    async def write(data: bytes) -> None:
        for start in range(0, len(data), _BYTES_PER_WRITE):
            await response.write(data[start : start + _BYTES_PER_WRITE])
            # Let the loops run. If the caller reads quickly, the write does not yield.
            await asyncio.sleep(0)

    try:
        async with asyncio.timeout(limits.TRANSFER_SECONDS):
            # If the caller has already left, the first write fails as well.
            with suppress(ConnectionError):
                await response.prepare(request)
            yield write
            await response.write_eof()
    except (ConnectionError, TimeoutError, DatabaseError, OverLimitError, BrokenResponseError) as error:
        metrics.DATABASE_ERRORS.inc(isinstance(error, DatabaseError))
        if request.transport:
            request.transport.abort()
