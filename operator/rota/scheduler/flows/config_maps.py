"""Reads flows' ConfigMaps when they are needed. Watching them would mean holding all of a cluster's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rota.kube.api import Api, ApiError, Resource
from rota.model.custom_object import Name
from rota.scheduler.runtime.background_requests import BackgroundRequests

_CONFIG_MAPS = Resource("v1", "configmaps")
_TIMEOUT_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Reading:
    name: Name
    data: dict[str, str] | None
    fault: str | None = None
    """Why it is not known whether there is one."""


class ConfigMaps:
    """Each reading is made for one key and serves one pass, so none is older than what it was asked for."""

    def __init__(self, api: Api, wake: Callable[[], None]) -> None:
        self._api = api
        self._requests = BackgroundRequests[tuple[str, Reading]](wake, capacity=64)

    async def close(self) -> None:
        await self._requests.close()

    @property
    def busy(self) -> set[str]:
        return self._requests.busy

    @property
    def room(self) -> int:
        return self._requests.room

    @property
    def look_again(self) -> float | None:
        return self._requests.look_again

    @contextmanager
    def readings(self) -> Iterator[dict[str, Reading]]:
        with self._requests.results() as results:
            yield dict(results)

    def ask(self, key: str, name: Name) -> None:
        self._requests.start(key, name.namespace, partial(self._read, key, name))

    async def _read(self, key: str, name: Name) -> tuple[str, Reading]:
        try:
            body = await self._api.get(_CONFIG_MAPS, name, timeout=_TIMEOUT_SECONDS)
        except ApiError as error:
            return key, Reading(name, None, str(error))
        if body is None:
            return key, Reading(name, None)
        # Neither a variable nor PostgreSQL can hold NUL.
        data = {field: text.replace("\0", "\ufffd") for field, text in (body.get("data") or {}).items()}
        return key, Reading(name, data)
