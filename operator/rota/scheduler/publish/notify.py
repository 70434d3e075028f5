"""The notify loop, which delivers each notification in the outbox at least once.

Each receiver has its own limit on concurrent deliveries, so one that is down does not delay the others.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

import structlog

from rota.model.loop_names import LoopName
from rota.model.notice import Notice
from rota.policy.runs.retry import doubled
from rota.receivers import DeliveryError, Notification
from rota.scheduler.runtime.request_loop import RequestLoop
from rota.store import logs, outbox
from rota.store.leader import Tx
from rota.telemetry import metrics

log = structlog.get_logger()

_DELIVERIES_PER_RECEIVER = 8
_LOG_TAIL_BYTES = 4096
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(seconds=1), timedelta(minutes=5)
_GIVE_UP_AFTER = timedelta(hours=24)


class NotifyLoop(RequestLoop[tuple[Notice, bool]]):
    loop_name = LoopName.NOTIFY
    min_interval = 0.1
    capacity = _DELIVERIES_PER_RECEIVER

    async def record_results(self, tx: Tx, results: Sequence[tuple[Notice, bool]]) -> None:
        """Remove the notices that are done or too old, and schedule a retry for the others."""
        finished_ids, retries = [], []
        for notice, done in results:
            if not done and tx.now < notice.time + _GIVE_UP_AFTER:
                backoff = doubled(_FIRST_BACKOFF, notice.tries, _LONGEST_BACKOFF)
                retries.append(replace(notice, tries=notice.tries + 1, send_at=tx.now + backoff))
                continue
            finished_ids.append(notice.id)
            if not done:
                metrics.NOTIFICATIONS.labels(notice.receiver, "dropped").inc()
        await outbox.remove(tx, finished_ids)
        await outbox.OUTBOX.update(tx, retries, "tries", "send_at")

    async def start_requests(self, tx: Tx) -> float | None:
        if not (receivers := await outbox.receivers(tx)):
            return None
        in_progress = self.requests.count_by_owner()
        limits = {name: _DELIVERIES_PER_RECEIVER - in_progress[name] for name in receivers}
        for notice in await outbox.due(tx, limits, busy=self.requests.busy_keys):
            send = partial(self._deliver, notice, await _build_notification(tx, notice))
            self.requests.start(notice.id, notice.receiver, send)
        return tx.monotonic(tx.now + _FIRST_BACKOFF)

    async def _deliver(self, notice: Notice, notification: Notification) -> tuple[Notice, bool]:
        """Try to deliver the notification. Return the notice, and True if it needs no further try."""
        log_fields = {"receiver": notice.receiver, "namespace": notice.namespace, "name": notice.name}
        receiver = self.context.options.receivers.get(notice.receiver)
        if receiver is None or not receiver.serves(notice.namespace):
            log.warning(
                "Dropped a notification, because no such receiver serves its namespace; check the receivers file",
                **log_fields,
            )
            metrics.NOTIFICATIONS.labels("", "dropped").inc()
            return notice, True
        try:
            await receiver.deliver(notification)
        except DeliveryError as error:
            log.warning(
                "Could not deliver a notification; it is retried for up to 24 hours",
                **log_fields,
                cause=str(error),
            )
            metrics.NOTIFICATIONS.labels(notice.receiver, "failed").inc()
            return notice, False
        metrics.NOTIFICATIONS.labels(notice.receiver, "delivered").inc()
        return notice, True


async def _build_notification(tx: Tx, notice: Notice) -> Notification:
    tails = await logs.tails(tx, notice.pod_name, _LOG_TAIL_BYTES) if notice.pod_name else {}
    texts = {container: tail.decode(errors="replace") for container, tail in tails.items() if tail}
    tail = "".join(f"[{name}]\n{text}" if len(texts) > 1 else text for name, text in texts.items())
    data = notice.data | {"logTail": tail} if tail else notice.data
    return Notification(
        notice.id, notice.event, notice.time, notice.namespace, notice.kind, notice.name, data
    )
