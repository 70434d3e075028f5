"""Posts a CloudEvent, signed according to the Standard Webhooks specification."""

import base64
import hmac
import time
from collections.abc import Collection

import aiohttp

from rota.proxies import proxy_for

from .definitions import WebhookDefinition, signing_key
from .notification import CLOUD_EVENT_MEDIA_TYPE, Notification, cloud_event
from .receiver import DeliveryError, Receiver


def signature_headers(*, key: bytes, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


class WebhookReceiver(Receiver):
    def __init__(
        self, definition: WebhookDefinition, namespaces: Collection[str], *, has_details: bool = False
    ) -> None:
        super().__init__(namespaces, has_details=has_details)
        self._definition = definition
        self._session: aiohttp.ClientSession | None = None

    async def _send(self, notification: Notification) -> None:
        # Each receiver has its own session, so that a receiver that hangs cannot use up another's
        # connections.
        self._session = self._session or aiohttp.ClientSession(
            headers=self._definition.headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(self._definition.url),
        )
        body = cloud_event(notification)
        # Sign with the current time. Verifiers refuse an old timestamp, and a retry may be hours late.
        headers = signature_headers(
            key=signing_key(self._definition.secret),
            message_id=notification.id,
            timestamp=int(time.time()),
            body=body,
        )
        headers["Content-Type"] = f"{CLOUD_EVENT_MEDIA_TYPE}; charset=utf-8"
        async with self._session.post(
            self._definition.url, data=body, headers=headers, allow_redirects=False
        ) as response:
            if not 200 <= response.status < 300:
                raise DeliveryError(f"the webhook answered HTTP {response.status}")

    async def _disconnect(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()
