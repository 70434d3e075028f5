"""Writes statuses, Events and the objects of Rota's own runs, behind the launches."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from weakref import WeakValueDictionary

import structlog

from rota.kube.api import EVENTS, ApiError
from rota.model.custom_object import CustomObject, Name
from rota.model.loop_names import LoopName
from rota.policy.publish import events, statuses
from rota.policy.sync import run_objects
from rota.scheduler.publish.publications import OBJECTS_AHEAD_OF_A_STATUS, Publication, publications_for
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import AT_ONCE, Loop, soonest
from rota.store import triggers, unpublished
from rota.store.leader import Tx
from rota.store.unpublished import Mark

log = structlog.get_logger()

_AFTER_A_FAULT, _AFTER_A_REFUSAL = timedelta(seconds=2), timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class _Done:
    mark: Mark
    publication: Publication | None
    retry_in: timedelta | None = None

    def again_at(self, now: datetime) -> datetime | None:
        if self.retry_in:
            return now + self.retry_in
        return self.publication.again_at if self.publication else None


class Publish(Loop):
    loop_name = LoopName.PUBLISH
    pace = 0.05
    pace_in_burst = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = BackgroundRequests[_Done](self.wake, capacity=64, slow_after=2)
        self._creating = WeakValueDictionary[Name, asyncio.Lock]()

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        requests = self._requests
        with requests.results() as results:
            async with self.context.db.transaction() as tx:
                await _record(tx, results)
                room = self.context.behind_launches(requests.room)
                marks = await unpublished.due(tx, room, busy=requests.busy, slow=requests.slow)
                await self._take_on(tx, marks)
                later = await unpublished.next_due(tx)
        # A mark that was renewed while it was being written is due at once.
        return (
            AT_ONCE
            if marks or results
            else min(filter(None, (soonest(tx, later), requests.look_again)), default=None)
        )

    async def _take_on(self, tx: Tx, marks: Sequence[Mark]) -> None:
        publications, needless = await publications_for(tx, marks, self.context.options), []
        for mark in marks:
            one = publications.get((mark.subject, mark.key))
            shown = one and self._object_of(one)
            if one and (_status(one, shown, tx.now) != shown.status if shown else one.new_object):
                write = partial(self._write, mark, one, tx.now)
                tx.after_commit(
                    partial(self._requests.start, f"{mark.subject}/{mark.key}", mark.namespace, write)
                )
            else:
                needless.append(_Done(mark, one))
        await _record(tx, needless)

    def _object_of(self, publication: Publication) -> CustomObject | None:
        shown = self.context.cache.custom_objects[publication.kind].objects.get(publication.name)
        if shown is None or shown.uid == publication.uid:
            return shown
        return shown if publication.run and run_objects.key_of(shown) == publication.run.key else None

    async def _write(self, mark: Mark, publication: Publication, now: datetime) -> _Done:
        try:
            if not await self._create_ahead(publication):
                return _Done(mark, publication, unpublished.SOON)
            if shown := await self._made(publication):
                await self._write_status(publication, shown, now)
        except ApiError as error:
            if error.status != 404:
                log.warning("Could not write a status", **publication.name._asdict(), cause=str(error))
            return _Done(
                mark, publication, _AFTER_A_REFUSAL if error.status in (400, 403) else _AFTER_A_FAULT
            )
        return _Done(mark, publication)

    async def _create_ahead(self, publication: Publication) -> bool:
        """Whether its status may follow. It does after a refusal, which may last for ever."""
        try:
            for one in publication.ahead:
                await self._made(one)
        except ApiError as error:
            if error.status not in (400, 403, 413, 422):
                raise
            return True
        return len(publication.ahead) < OBJECTS_AHEAD_OF_A_STATUS

    async def _made(self, publication: Publication) -> CustomObject | None:
        # A run's own errand and its schedule's mostly get here together.
        async with self._creating.setdefault(publication.name, asyncio.Lock()):
            return self._object_of(publication) or await self._create(publication)

    async def _create(self, publication: Publication) -> CustomObject | None:
        store = self.context.cache.custom_objects[publication.kind]
        if publication.new_object is None:
            return None
        try:
            store.saw_body(await self.context.api.create(store.resource, publication.new_object))
        except ApiError as error:
            if error.status != 409:
                raise
            await store.refresh(self.context.api, publication.name)
        return self._object_of(publication)

    async def _write_status(self, publication: Publication, shown: CustomObject, now: datetime) -> None:
        api, store = self.context.api, self.context.cache.custom_objects[publication.kind]
        status = _status(publication, shown, now)
        store.saw_body(await api.write_status(store.resource, shown.key, shown.uid, status))
        leaving = publication.run and publication.run.delete_at and publication.run.delete_at <= now
        for event in events.events_between(shown.status, status):
            if event.warning or not leaving:
                with suppress(ApiError):  # Events are a courtesy, here as everywhere in Kubernetes
                    await api.create(EVENTS, events.event_object(event, shown, now), brief=True)


def _status(publication: Publication, shown: CustomObject, now: datetime) -> dict[str, object]:
    return statuses.over(publication.status, shown.status, now)


async def _record(tx: Tx, results: Sequence[_Done]) -> None:
    await unpublished.settle(tx, [(one.mark, one.again_at(tx.now)) for one in results])
    written = [one.publication.trigger for one in results if one.publication and not one.retry_in]
    advanced = [
        replace(one, published_time=one.last_schedule_time)
        for one in written
        if one and one.published_time != one.last_schedule_time
    ]
    await triggers.TRIGGERS.update(tx, advanced, "published_time")
    if results:
        tx.wake(LoopName.SWEEP)
