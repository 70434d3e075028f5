"""The base class of receivers. It guarantees that a delivery ends in time, and that its errors hold no secret."""

import asyncio
import os
import ssl
from abc import ABC, abstractmethod
from collections.abc import Collection, Coroutine
from socket import gaierror
from typing import Any, ClassVar

from .namespaces import covers
from .notification import Notification

TIMEOUT_SECONDS = 10.0


class DeliveryError(Exception):
    """The notification may not have arrived. The message is safe to show to any user."""


class Receiver(ABC):
    details: ClassVar[frozenset[str]] = frozenset({"parameters", "logTail"})
    """The keys that are sent only to a receiver that has `details: true`."""

    def __init__(self, namespaces: Collection[str], *, has_details: bool = False) -> None:
        self.has_details = has_details
        self.timeout = TIMEOUT_SECONDS
        self._namespaces = namespaces
        self._tasks: set[asyncio.Task[None]] = set()

    def serves(self, namespace: str) -> bool:
        return covers(self._namespaces, namespace)

    async def deliver(self, notification: Notification) -> None:
        if not self.has_details:
            notification = notification.without(self.details)
        # Send in a separate task, because a library may hang when it is cancelled, or raise CancelledError
        # itself.
        sending = self._start(self._send(notification))
        try:
            finished, _ = await asyncio.wait([sending], timeout=self.timeout)
        finally:
            sending.cancel()
        if not finished:
            self._after_timeout()
            raise DeliveryError(f"no answer within {self.timeout:g} s")
        if sending.cancelled():
            raise DeliveryError("the connection was closed")
        if error := sending.exception():
            raise DeliveryError(_describe(error))

    async def close(self) -> None:
        """Cancels the deliveries in progress and closes the connections."""
        for task in self._tasks:
            task.cancel()
        self._start(self._disconnect())
        await asyncio.wait(self._tasks, timeout=self.timeout)

    @abstractmethod
    async def _send(self, notification: Notification) -> None: ...

    @abstractmethod
    async def _disconnect(self) -> None: ...

    def _after_timeout(self) -> None:  # noqa: B027
        """Discards any state that the next delivery should not rely on, such as a connection."""

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            # Retrieve the exception, or asyncio would log it together with the secret URL.
            task.exception()


def _describe(error: BaseException) -> str:
    """Describes only the kind of error, because libraries quote the secret URL in their messages."""
    if isinstance(error, DeliveryError):
        return str(error)
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({type(error).__name__})"
    if isinstance(error.__cause__, gaierror):
        return "the host name was not found"
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        return f"the connection failed: {os.strerror(error.errno)}"
    return f"the delivery failed with {type(error).__name__}"
