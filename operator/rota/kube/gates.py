"""Passes each release to the gates that wait for it on the HTTP port. Only the leader has any to pass."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from cachetools import TTLCache


class Gates:
    """Pods are identified by their UIDs."""

    def __init__(self) -> None:
        self._waiting = WeakValueDictionary[str, asyncio.Event]()
        # A gate that is between two requests gets its release from here.
        self._releases: TTLCache[str, str] = TTLCache(maxsize=10_000, ttl=60)

    async def wait(self, pod_uid: str, seconds: float) -> str | None:
        """Return the text of the pod's release. Return None if the time is up first, or the term ends."""
        if pod_uid not in self._releases:
            woken = self._waiting.setdefault(pod_uid, asyncio.Event())
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()
        return self._releases.get(pod_uid)

    def release(self, pod_uid: str, text: str) -> bool:
        """Release the pod, and return whether any of its gates was waiting."""
        self._releases[pod_uid] = text
        if woken := self._waiting.pop(pod_uid, None):
            woken.set()
        return woken is not None

    def send_away(self) -> None:
        """End every wait, so that the gates look for the next leader."""
        while self._waiting:
            self._waiting.popitem()[1].set()
