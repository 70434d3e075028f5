"""Finds out which namespace has a name at present, so that a reader is not shown the data of an earlier one."""

from cachetools import TTLCache

from rota.kube.api import Api
from rota.kube.namespaces import read_namespace
from rota.model.namespace import Namespace

# Kubernetes waits five seconds before it empties a deleted namespace, so the name cannot change hands sooner.
_CACHE_SECONDS = 2


class CurrentNamespaces:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._active: TTLCache[str, Namespace] = TTLCache(maxsize=10_000, ttl=_CACHE_SECONDS)

    async def get(self, name: str) -> Namespace | None:
        """Return the namespace, or None if there is none of that name. Raises ApiError."""
        if namespace := self._active.get(name):
            return namespace
        namespace = await read_namespace(self._api, name)
        if namespace and not namespace.terminating:
            self._active[name] = namespace
        return namespace
