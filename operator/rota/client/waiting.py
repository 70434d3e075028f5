"""Waits for a change in the cluster. It polls instead of watching, because that needs only `get` rights."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rota.client.errors import UnavailableError, WaitTimeoutError

T = TypeVar("T")

_MAX_OUTAGE_SECONDS = 120


async def poll_until(
    check: Callable[[], Awaitable[T | None]], *, timeout: float | None = None, what: str = "it"
) -> T:
    """Calls `check` until it returns something other than None, and returns that.

    Once a call has succeeded, it tolerates an outage such as a restart of the API server or of Rota.
    """
    started = answered = time.monotonic()
    interval = 0.05
    while True:
        try:
            if (found := await check()) is not None:
                return found
            answered = time.monotonic()
        except UnavailableError:
            if answered == started or time.monotonic() - answered > _MAX_OUTAGE_SECONDS:
                raise
        if timeout is not None and time.monotonic() - started >= timeout:
            raise WaitTimeoutError(f"gave up after {timeout:g}s of waiting for {what}")
        await asyncio.sleep(interval)
        interval = min(1, interval * 1.3)
