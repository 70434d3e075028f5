"""Sends readable text to Slack, e-mail and any other service that Apprise has a URL for.

Apprise blocks and cannot be interrupted, so each URL gets a few threads of its own. A service that hangs can
use up only its own threads, and they never delay the exit of the process.
"""

import asyncio
import logging
import threading
from collections.abc import Collection
from concurrent.futures import Future

from cachetools import LRUCache

from . import wording
from .definitions import AppriseDefinition
from .notification import Notification
from .receiver import DeliveryError, Receiver

_THREADS_PER_URL = 4
_PATIENCE_SECONDS = 300
_REMEMBERED_DELIVERIES = 10_000
# The body may use this share of a service's limit. The rest is for the title and for escape characters.
_BODY_SHARE = 0.8
_SEVERITIES = {"Succeeded": "success", "Recovered": "success", "Failed": "failure", "Missed": "failure"}

# Keep Apprise's log out of ours, because it masks URLs only by guessing which parts are secret.
logging.getLogger("apprise").propagate = False


class AppriseReceiver(Receiver):
    # More people read a chat or a mailing list than may read the runs.
    details = Receiver.details | {"outputs", "group", "requestedBy"}

    def __init__(
        self, definition: AppriseDefinition, namespaces: Collection[str], *, has_details: bool = False
    ) -> None:
        super().__init__(namespaces, has_details=has_details)
        self._services = [_Service(url, position) for position, url in enumerate(definition.urls, start=1)]

    async def _send(self, notification: Notification) -> None:
        sends = (service.send(notification) for service in self._services)
        for error in await asyncio.gather(*sends, return_exceptions=True):
            if error:
                raise error
        for service in self._services:
            service.sends.pop(notification.id, None)

    async def _disconnect(self) -> None:
        for service in self._services:
            service.sends.clear()


class _Service:
    def __init__(self, url: str, position: int) -> None:
        self._url = url
        self._position = position
        self._threads = asyncio.Semaphore(_THREADS_PER_URL)
        self.sends: LRUCache[str, asyncio.Future[Exception | None]] = LRUCache(_REMEMBERED_DELIVERIES)
        """The latest send of each notification that may still be retried. Its result is its error, if any."""

    async def send(self, notification: Notification) -> None:
        """Sends the notification, unless an earlier send has succeeded or still may.

        A retry can be for another URL's sake, or come after the caller gave up waiting for a slow service.
        """
        sending = self.sends.get(notification.id)
        if sending is None or (sending.done() and sending.result()):
            sending = self.sends[notification.id] = await self._start_thread(notification)
        if error := await asyncio.shield(sending):
            raise error

    async def _start_thread(self, notification: Notification) -> asyncio.Future[Exception | None]:
        await self._threads.acquire()
        outcome: Future[Exception | None] = Future()
        finished = asyncio.wrap_future(outcome)
        # Release the semaphore when the thread ends, and not when the caller gives up waiting.
        finished.add_done_callback(lambda _: self._threads.release())

        def run() -> None:
            try:
                self._notify(notification)
            except Exception as error:
                outcome.set_result(error)
            else:
                outcome.set_result(None)

        threading.Thread(target=run, name="rota-apprise", daemon=True).start()
        return finished

    def _notify(self, notification: Notification) -> None:
        # Import on first use, because its plugins take memory that most installations never need.
        import apprise

        # Set no timeout, or Apprise would move the call to a thread pool that all receivers share.
        asset = apprise.AppriseAsset(
            app_id="Rota", app_desc="Rota", async_mode=False, service_timeout=0, interpret_emojis=False
        )
        service = apprise.Apprise.instantiate(self._url, asset=asset)
        if service is None:
            raise DeliveryError(f"Apprise cannot use URL {self._position}; check its spelling")
        # Apprise waits 15 s for a mail server and 4 s for others, and a message may arrive after it has given up.
        if "cto=" not in self._url:
            service.socket_connect_timeout = _PATIENCE_SECONDS
        if "rto=" not in self._url:
            service.socket_read_timeout = _PATIENCE_SECONDS
        # Truncate a long message, or the service would refuse it on every retry.
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
        if not apprise.Apprise(service, asset=asset).notify(
            title=wording.title(notification),
            body=wording.body(notification, max_length=int(service.body_maxlen * _BODY_SHARE)),
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=_SEVERITIES.get(notification.event, "warning"),
        ):
            raise DeliveryError(
                f"{service.service_name} (URL {self._position}) did not take the message; check the URL"
            )
