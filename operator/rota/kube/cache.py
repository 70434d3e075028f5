"""The latest known state of Rota's objects and pods. Every replica keeps one, so a standby is always warm.

It is fed by the watches and by direct reads, in any order: an older version never replaces a newer one,
and an object that was seen to go never comes back. Only a restore of etcd breaks those two rules, and then the
whole mirror is emptied and filled again.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, Generic, TypeVar

from cachetools import TTLCache

from rota.kube.api import PODS, Api, Json, Resource
from rota.kube.object_reading import read_custom_object
from rota.kube.pod_reading import read_pod
from rota.model.custom_object import CustomObject, Name
from rota.model.pod import Pod
from rota.policy.runs.identity import RUN_LABEL
from rota.policy.track.pod_history import with_history
from rota.resources.kinds import KINDS, Kind

T = TypeVar("T", CustomObject, Pod)


class RolledBackError(Exception):
    """The cluster has gone back to an earlier state, as it does when etcd is restored from a snapshot."""


class Changes:
    """The names that changed, each once, in order."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._names: dict[Name, None] = {}
        self._wake = wake

    def __len__(self) -> int:
        return len(self._names)

    def add(self, names: Iterable[Name]) -> None:
        self._names.update(dict.fromkeys(names))
        self._wake()

    @contextmanager
    def batch(self, limit: int) -> Iterator[list[Name]]:
        """If handling them fails, they return to the front."""
        names = list(islice(self._names, limit))
        for name in names:
            del self._names[name]
        try:
            yield names
        except BaseException:
            self._names = dict.fromkeys(names) | self._names
            raise


class ObjectStore(Generic[T]):
    """The objects of one resource."""

    def __init__(self, resource: Resource, read: Callable[[Json], T], selector: str = "") -> None:
        self.resource, self.selector = resource, selector
        self.read: Callable[[Json], T] = read
        self.objects: dict[Name, T] = {}
        self.departed: TTLCache[Name, T] = TTLCache(maxsize=20_000, ttl=300)
        self.changes: Changes | None = None
        """Set by the leader, for as long as it wants to hear of them."""

    def is_leaving(self, metadata: Json) -> bool:
        """An object that only waits for someone's finalizer counts as deleted."""
        return "deletionTimestamp" in metadata

    def saw(self, new: T, *, gone: bool = False) -> None:
        old, departed = self.objects.get(new.key), self.departed.get(new.key)
        if departed and departed.uid == new.uid:
            return
        if old and old.version >= new.version and not (gone and old.uid == new.uid):
            return
        new = self._latest(old, new, gone=gone)
        if gone:
            self.objects.pop(new.key, None)
            self.departed[new.key] = new
        else:
            self.objects[new.key] = new
        if self.changes is not None and (gone or old is None or self._matters(old, new)):
            self.changes.add([new.key])

    def saw_body(self, body: Json) -> T:
        self.saw(new := self.read(body), gone=self.is_leaving(body["metadata"]))
        return new

    async def refresh(self, api: Api, name: Name) -> T | None:
        """Read it directly. Raises ApiError."""
        before = self.objects.get(name)
        if body := await api.get(self.resource, name):
            self.saw_body(body)
        elif before:
            self.saw(before, gone=True)
        return self.objects.get(name)

    def _latest(self, old: T | None, new: T, *, gone: bool) -> T:
        return new

    def _matters(self, old: T, new: T) -> bool:
        return True


class CustomObjectStore(ObjectStore[CustomObject]):
    def __init__(self, kind: Kind) -> None:
        super().__init__(Resource.of(kind), lambda body: read_custom_object(kind.name, body))

    def _latest(self, old: CustomObject | None, new: CustomObject, *, gone: bool) -> CustomObject:
        return replace(new, spec_json="{}", status_json="{}") if gone else new

    def _matters(self, old: CustomObject, new: CustomObject) -> bool:
        return (old.uid, old.generation, old.pause) != (new.uid, new.generation, new.pause)


class PodStore(ObjectStore[Pod]):
    def __init__(self) -> None:
        super().__init__(PODS, read_pod, RUN_LABEL)

    def last_known(self, name: Name, uid: str | None) -> Pod | None:
        """The pod with this UID, or with any if none is given, even if it has gone since."""
        known = (self.objects.get(name), self.departed.get(name))
        return next((pod for pod in known if pod and uid in (None, pod.uid)), None)

    def is_leaving(self, metadata: Json) -> bool:
        return False

    def _latest(self, old: Pod | None, new: Pod, *, gone: bool) -> Pod:
        if old and old.uid == new.uid:
            new = with_history(old, new)
        return replace(new, gone=True) if gone else new


class Cache:
    def __init__(self) -> None:
        self.custom_objects = {kind: CustomObjectStore(kind) for kind in KINDS}
        self.pods = PodStore()

    def clear(self) -> None:
        stores: list[ObjectStore[Any]] = [*self.custom_objects.values(), self.pods]
        for store in stores:
            store.objects.clear()
            store.departed.clear()

    def listen(self, declared: Mapping[Kind, Changes], pods: Changes | None) -> None:
        self.pods.changes = pods
        for kind, store in self.custom_objects.items():
            store.changes = declared.get(kind)
