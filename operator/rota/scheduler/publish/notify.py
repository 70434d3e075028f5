"""Delivers the outbox, at least once. Each receiver has its own few places, so a dead one delays no other."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

import structlog

from rota.model.loop_names import LoopName
from rota.model.notice import Notice
from rota.policy.runs.retry import doubled
from rota.receivers import DeliveryError, Notification
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import Loop
from rota.store import logs, outbox
from rota.store.leader import Tx
from rota.telemetry import metrics

log = structlog.get_logger()

_PER_RECEIVER = 8
_LOG_TAIL_BYTES = 4096
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(seconds=1), timedelta(minutes=5)
_GIVE_UP_AFTER = timedelta(hours=24)


class Notify(Loop):
    loop_name = LoopName.NOTIFY
    pace = 0.1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = BackgroundRequests[tuple[Notice, bool]](self.wake, capacity=_PER_RECEIVER)

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        with self._requests.results() as results:
            async with self.context.db.transaction() as tx:
                await _record(tx, results)
                if not (receivers := await outbox.receivers(tx)):
                    return None
                under_way = self._requests.by_lane()
                counts = {name: _PER_RECEIVER - under_way[name] for name in receivers}
                for notice in await outbox.due(tx, counts, busy=self._requests.busy):
                    send = partial(self._deliver, notice, await _notification(tx, notice))
                    self._requests.start(notice.id, notice.receiver, send)
                return tx.monotonic(tx.now + _FIRST_BACKOFF)

    async def _deliver(self, notice: Notice, notification: Notification) -> tuple[Notice, bool]:
        """With whether that is the end of it."""
        about = {"receiver": notice.receiver, "namespace": notice.namespace, "name": notice.name}
        receiver = self.context.options.receivers.get(notice.receiver)
        if receiver is None or not receiver.serves(notice.namespace):
            log.warning("A notification is dropped: no such receiver serves its namespace", **about)
            metrics.NOTIFICATIONS.labels("", "dropped").inc()
            return notice, True
        try:
            await receiver.deliver(notification)
        except DeliveryError as error:
            log.warning("Could not deliver a notification", **about, cause=str(error))
            metrics.NOTIFICATIONS.labels(notice.receiver, "failed").inc()
            return notice, False
        metrics.NOTIFICATIONS.labels(notice.receiver, "delivered").inc()
        return notice, True


async def _notification(tx: Tx, notice: Notice) -> Notification:
    tails = await logs.tails(tx, notice.pod_name, _LOG_TAIL_BYTES) if notice.pod_name else {}
    texts = {container: tail.decode(errors="replace") for container, tail in tails.items() if tail}
    tail = "".join(f"[{name}]\n{text}" if len(texts) > 1 else text for name, text in texts.items())
    data = notice.data | {"logTail": tail} if tail else notice.data
    return Notification(
        notice.id, notice.event, notice.time, notice.namespace, notice.kind, notice.name, data
    )


async def _record(tx: Tx, results: list[tuple[Notice, bool]]) -> None:
    over, again = [], []
    for notice, done in results:
        if not done and tx.now < notice.time + _GIVE_UP_AFTER:
            wait = doubled(_FIRST_BACKOFF, notice.tries, _LONGEST_BACKOFF)
            again.append(replace(notice, tries=notice.tries + 1, send_at=tx.now + wait))
            continue
        over.append(notice.id)
        if not done:
            metrics.NOTIFICATIONS.labels(notice.receiver, "dropped").inc()
    await outbox.remove(tx, over)
    await outbox.OUTBOX.update(tx, again, "tries", "send_at")
