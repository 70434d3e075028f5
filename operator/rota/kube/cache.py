"""The latest known state of Rota's objects and pods. Every replica keeps this cache, so a standby can take
over quickly.

Watches and direct reads feed the cache in any order. An older version never replaces a newer one, and a
deleted object never comes back. Only a restore of etcd breaks those two rules, and then the whole cache is
emptied and filled again.
"""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any, Generic, TypeVar

from cachetools import TTLCache

from rota.kube.api import PODS, Api, Json, Resource
from rota.kube.object_reading import read_custom_object
from rota.kube.pod_reading import read_pod
from rota.model.custom_object import CustomObject, Name
from rota.model.pod import Pod
from rota.model.work_item import Subject, WorkItem
from rota.policy import cache_share
from rota.policy.runs.identity import RUN_LABEL
from rota.policy.track.pod_history import with_history
from rota.policy.workers.loaded_worker import WORKER_LABEL
from rota.resources.kinds import KINDS, Kind
from rota.resources.values import FAR_FUTURE

T = TypeVar("T", CustomObject, Pod)
Listener = Callable[[list[Name]], None]

_MOST_HELD_PODS_AT_ONCE = 200


class RolledBackError(Exception):
    """The cluster has gone back to an earlier state, as it does when etcd is restored from a snapshot."""


class ObjectStore(Generic[T]):
    """The cached objects of one resource."""

    def __init__(self, resource: Resource, read: Callable[[Json], T], selector: str = "") -> None:
        self.resource = resource
        self.selector = selector
        self.read: Callable[[Json], T] = read
        self.objects: dict[Name, T] = {}
        self.recently_deleted: TTLCache[Name, T] = TTLCache(maxsize=20_000, ttl=300)
        self.on_change: Listener | None = None
        """Receives the names of changed objects. It is set only while this replica leads."""

    def copy_of_deleted(self) -> dict[Name, T]:
        # The clock is stopped, because an entry that expired during the copy would raise KeyError.
        with self.recently_deleted.timer:
            return dict(self.recently_deleted)

    def clear(self) -> None:
        self.objects.clear()
        self.recently_deleted.clear()

    def counts_as_deleted(self, metadata: Json) -> bool:
        """Whether to treat the object as deleted, even though it may still wait for someone's finalizer."""
        return "deletionTimestamp" in metadata

    def observe(self, new: T, *, gone: bool = False) -> None:
        """Store a version of an object, or its deletion, unless the cache already knows something newer."""
        old = self.objects.get(new.key)
        deleted = self.recently_deleted.get(new.key)
        if deleted and deleted.uid == new.uid:
            return
        if old and self._knows(old, new) and not (gone and old.uid == new.uid):
            return
        new = self._to_store(old, new, gone=gone)
        if gone:
            self.objects.pop(new.key, None)
            self.recently_deleted[new.key] = new
        else:
            self.objects[new.key] = new
        if self.on_change and (gone or old is None or self._needs_handling(old, new)):
            self.on_change([new.key])

    def observe_body(self, body: Json) -> T:
        self.observe(new := self.read(body), gone=self.counts_as_deleted(body["metadata"]))
        return new

    async def refresh(self, api: Api, name: Name) -> T | None:
        """Read the object from the API server, update the cache, and return it if it exists. Raises ApiError."""
        before = self.objects.get(name)
        if body := await api.get(self.resource, name):
            self.observe_body(body)
        elif before:
            self.note_missing(before)
        return self.objects.get(name)

    def note_missing(self, last_seen: T) -> None:
        """Record the deletion of an object whose last changes the watch has not shown."""
        self.observe(last_seen, gone=True)

    def _knows(self, old: T, new: T) -> bool:
        return old.version >= new.version

    def _to_store(self, old: T | None, new: T, *, gone: bool) -> T:
        """Return what to keep in the cache, given the previous version and the new one."""
        return new

    def _needs_handling(self, old: T, new: T) -> bool:
        """Whether the leader must hear of this update."""
        return True


class CustomObjectStore(ObjectStore[CustomObject]):
    def __init__(self, kind: Kind, used: Counter[str], share: int) -> None:
        """`used` has the bytes of each namespace's objects, and is shared by the stores of all kinds."""
        super().__init__(Resource.of(kind), lambda body: read_custom_object(kind.name, body))
        self._used = used
        self._share = share
        self.unread: dict[Name, CustomObject] = {}
        """The outlines of the objects that are past their namespace's share."""

    def clear(self) -> None:
        super().clear()
        self.unread.clear()
        self._used.clear()

    def has_room_for(self, custom_object: CustomObject) -> bool:
        return cache_share.fits(
            custom_object, used_by_others=self._used[custom_object.namespace], share=self._share
        )

    def was_orphaned(self, name: Name, uid: str) -> bool:
        """Whether this replica saw the object being deleted with `--cascade=orphan`."""
        deleted = self.recently_deleted.get(name)
        return deleted is not None and deleted.uid == uid and deleted.orphans_dependents

    def _knows(self, old: CustomObject, new: CustomObject) -> bool:
        return old.version > new.version or (old.version == new.version and not old.unread_bytes)

    def _to_store(self, old: CustomObject | None, new: CustomObject, *, gone: bool) -> CustomObject:
        if old and not self.unread.pop(old.key, None):
            self._used[old.namespace] -= old.size
            if not self._used[old.namespace]:
                del self._used[old.namespace]
        if gone:
            return replace(new, spec_json="{}", status_json="{}", identity=None)
        is_known = old and not old.unread_bytes and (old.uid, old.generation) == (new.uid, new.generation)
        if is_known or self.has_room_for(new):
            self._used[new.namespace] += new.size
            return new
        self.unread[new.key] = cache_share.outline_of(new)
        return self.unread[new.key]

    def _needs_handling(self, old: CustomObject, new: CustomObject) -> bool:
        return _input_of_sync(old) != _input_of_sync(new)


def _input_of_sync(cached: CustomObject) -> tuple[object, ...]:
    return cached.uid, cached.generation, cached.pause, cached.notification_test, bool(cached.unread_bytes)


class PodStore(ObjectStore[Pod]):
    def __init__(self, label: str = RUN_LABEL) -> None:
        super().__init__(PODS, read_pod, label)
        self.on_held_change: Callable[[WorkItem], None] | None = None
        """Receives each schedule whose held pods have changed. It is set only while this replica leads."""
        self._held: dict[WorkItem, dict[Name, Pod]] = {}

    def held_for(self, namespace: str, schedule_uid: str) -> list[Pod]:
        """Return the schedule's held pods. Only forgeries can be too many to be returned at once."""
        held = self._held.get(WorkItem(Subject.SCHEDULE, schedule_uid, namespace), {})
        return list(islice(held.values(), _MOST_HELD_PODS_AT_ONCE))

    def schedules_with_held_pods(self, *, due_by: datetime = FAR_FUTURE) -> list[WorkItem]:
        return [
            schedule
            for schedule, pods in self._held.items()
            if any(pod.hold and pod.hold.due_time <= due_by for pod in pods.values())
        ]

    def count_held(self) -> Counter[str]:
        """Count the held pods of each namespace, other than those that are being deleted."""
        return Counter(
            pod.namespace for pods in self._held.values() for pod in pods.values() if not pod.delete_time
        )

    def note_missing(self, last_seen: Pod) -> None:
        super().note_missing(replace(last_seen, vanished=True))

    def note_never_released(self, pod: Pod) -> None:
        """Record that no release was sent to the pod, and that none will be."""
        known = self.recently_deleted if pod.gone else self.objects
        known[pod.key] = replace(pod, never_released=True)
        self.announce(pod.key)

    def announce(self, name: Name) -> None:
        """Have the leader look at the pod again, although it has not changed."""
        if self.on_change:
            self.on_change([name])
        if self.on_held_change and (schedule := _holding_schedule(self.objects.get(name))):
            self.on_held_change(schedule)

    def clear(self) -> None:
        super().clear()
        self._held.clear()

    def last_known(self, name: Name, uid: str | None) -> Pod | None:
        """Return the pod with this name and UID, even if it was recently deleted.

        A UID of None matches any pod.
        """
        known = (self.objects.get(name), self.recently_deleted.get(name))
        return next((pod for pod in known if pod and uid in (None, pod.uid)), None)

    def counts_as_deleted(self, metadata: Json) -> bool:
        """A terminating pod may still be running, so it counts until it is really gone."""
        return False

    def _to_store(self, old: Pod | None, new: Pod, *, gone: bool) -> Pod:
        if old and old.uid == new.uid:
            new = with_history(old, new)
        self._index_held(old, None if gone else new)
        return replace(new, gone=True) if gone else new

    def _index_held(self, old: Pod | None, new: Pod | None) -> None:
        before = _holding_schedule(old)
        after = _holding_schedule(new)
        if old and before:
            del self._held[before][old.key]
            if not self._held[before]:
                del self._held[before]
        if new and after:
            self._held.setdefault(after, {})[new.key] = new
        if self.on_held_change:
            for schedule in filter(None, {before, after}):
                self.on_held_change(schedule)


def _holding_schedule(pod: Pod | None) -> WorkItem | None:
    return (
        WorkItem(Subject.SCHEDULE, pod.hold.schedule_uid, pod.namespace)
        if pod and pod.hold and pod.is_held
        else None
    )


class WorkerPodStore(PodStore):
    def __init__(self) -> None:
        super().__init__(WORKER_LABEL)
        self._by_worker: dict[Name, dict[str, Pod]] = {}

    def of_worker(self, worker: Name) -> list[Pod]:
        return list(self._by_worker.get(worker, {}).values())

    def clear(self) -> None:
        super().clear()
        self._by_worker.clear()

    def _to_store(self, old: Pod | None, new: Pod, *, gone: bool) -> Pod:
        new = super()._to_store(old, new, gone=gone)
        if old and old.worker:
            worker = Name(old.namespace, old.worker.name)
            del self._by_worker[worker][old.name]
            if not self._by_worker[worker]:
                del self._by_worker[worker]
        if new.worker and not gone:
            self._by_worker.setdefault(Name(new.namespace, new.worker.name), {})[new.name] = new
        return new


class Cache:
    def __init__(self, bytes_per_namespace: int = sys.maxsize) -> None:
        used = Counter[str]()
        self.custom_objects = {kind: CustomObjectStore(kind, used, bytes_per_namespace) for kind in KINDS}
        self.pods = PodStore()
        self.worker_pods = WorkerPodStore()
        self.stores: list[ObjectStore[Any]] = [*self.custom_objects.values(), self.pods, self.worker_pods]

    def any_pod(self, name: Name, uid: str) -> Pod | None:
        """Return the attempt's or the worker's pod with this name and UID, even if it was recently deleted."""
        return self.pods.last_known(name, uid) or self.worker_pods.last_known(name, uid)

    def clear(self) -> None:
        for store in self.stores:
            store.clear()

    def listen(
        self,
        listeners_by_kind: Mapping[Kind, Listener],
        pods: Listener | None = None,
        worker_pods: Listener | None = None,
    ) -> None:
        """Pass the names of changed objects to these listeners from now on."""
        self.pods.on_change = pods
        self.worker_pods.on_change = worker_pods
        for kind, store in self.custom_objects.items():
            store.on_change = listeners_by_kind.get(kind)
