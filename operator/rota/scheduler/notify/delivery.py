"""The notify loop, which delivers each notification in the outbox at least once.

Each receiver has its own limit on concurrent deliveries, so one that is down does not delay the others. The
namespaces that share a receiver take turns.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

import structlog

from rota.model.links import console_link
from rota.model.loop_names import LoopName
from rota.model.outbox_entry import OutboxEntry
from rota.policy.runs.retry import exponential_backoff
from rota.receivers import DeliveryError, Notification
from rota.scheduler.runtime.batches import Batch
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import load_attempt_specs
from rota.scheduler.runtime.request_loop import RequestLoop
from rota.store import attempts, logs, outbox, unpublished
from rota.store.leader import Tx
from rota.telemetry import metrics

log = structlog.get_logger()

_DELIVERIES_PER_RECEIVER = 8
_LOG_TAIL_BYTES = 4096
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(seconds=1), timedelta(minutes=5)
_GIVE_UP_AFTER = timedelta(hours=24)
_MAX_WAITING_PER_NAMESPACE = 10_000
_TRIM_INTERVAL_SECONDS, _DROPPED_PER_TRIM = 10, 5000


class NotifyLoop(RequestLoop[tuple[OutboxEntry, bool]]):
    loop_name = LoopName.NOTIFY
    min_interval = 0.1
    capacity = _DELIVERIES_PER_RECEIVER
    _trim_at = 0.0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._published_availability = context.options.receivers.availability

    async def record_results(self, tx: Tx, results: Sequence[tuple[OutboxEntry, bool]]) -> None:
        """Remove the outbox entries that are done or too old, and schedule a retry for the others."""
        finished_ids, retries = [], []
        for entry, done in results:
            if not done and tx.now < entry.time + _GIVE_UP_AFTER:
                backoff = exponential_backoff(_FIRST_BACKOFF, entry.tries, _LONGEST_BACKOFF)
                retries.append(replace(entry, tries=entry.tries + 1, send_at=tx.now + backoff))
                continue
            finished_ids.append(entry.id)
            if not done:
                metrics.NOTIFICATIONS.labels(entry.receiver, "dropped").inc()
        await outbox.remove(tx, finished_ids)
        await outbox.OUTBOX.update(tx, retries, "tries", "send_at")

    async def start_requests(self, batch: Batch) -> float | None:
        tx = batch.tx
        await self._republish_if_receivers_changed(tx)
        if not (receivers := await outbox.receivers(tx)):
            return None
        await self._trim_outbox(tx)
        in_progress, scope = self.requests.count_by_owner(), batch.scope_without(self.requests.busy_items)
        for receiver in receivers:
            limit = _DELIVERIES_PER_RECEIVER - in_progress[receiver]
            due = {
                item.key: item
                for item in batch.take(await outbox.due(receiver).find(tx, scope, limit), limit)
            }
            for entry in await outbox.OUTBOX.get_in_order(tx, list(due)):
                send = partial(
                    self._deliver,
                    entry,
                    await _build_notification(tx, entry, self.context.options.gateway_url),
                )
                self.start_after_commit(tx, due[entry.id], send, owner=receiver)
        return tx.monotonic(tx.now + _FIRST_BACKOFF)

    async def _republish_if_receivers_changed(self, tx: Tx) -> None:
        availability = self.context.options.receivers.availability
        if availability != self._published_availability:
            await unpublished.mark_all(tx)
            tx.after_commit(partial(setattr, self, "_published_availability", availability))

    async def _trim_outbox(self, tx: Tx) -> None:
        """Drop the oldest notifications of a namespace that has too many waiting for one receiver."""
        if time.monotonic() < self._trim_at:
            return
        dropped = await outbox.drop_oldest(tx, keep=_MAX_WAITING_PER_NAMESPACE, limit=_DROPPED_PER_TRIM)
        for receiver in dropped:
            known = receiver in self.context.options.receivers
            tx.after_commit(metrics.NOTIFICATIONS.labels(receiver if known else "", "dropped").inc)
        self._trim_at = time.monotonic() + (
            0 if len(dropped) == _DROPPED_PER_TRIM else _TRIM_INTERVAL_SECONDS
        )

    async def _deliver(self, entry: OutboxEntry, notification: Notification) -> tuple[OutboxEntry, bool]:
        """Try to deliver the notification. Return its entry, and True if it needs no further try."""
        log_fields = {"receiver": entry.receiver, "namespace": entry.namespace, "name": entry.name}
        receiver = self.context.options.receivers.get(entry.receiver)
        if receiver is None or not receiver.serves(entry.namespace):
            log.warning(
                "Dropped a notification, because no such receiver serves its namespace; check the receivers file",
                **log_fields,
            )
            metrics.NOTIFICATIONS.labels("", "dropped").inc()
            return entry, True
        try:
            await receiver.deliver(notification)
        except DeliveryError as error:
            log.warning(
                "Could not deliver a notification; it is retried for up to 24 hours",
                **log_fields,
                cause=str(error),
            )
            metrics.NOTIFICATIONS.labels(entry.receiver, "failed").inc()
            return entry, False
        metrics.NOTIFICATIONS.labels(entry.receiver, "delivered").inc()
        return entry, True


async def _build_notification(tx: Tx, entry: OutboxEntry, gateway_url: str | None) -> Notification:
    tails = await _log_tails(tx, entry.pod_name) if entry.pod_name else {}
    parts = [f"[{name}]\n{text}" if len(tails) > 1 else text for name, text in tails.items()]
    data = entry.data | {"logTail": "".join(parts)} if tails else entry.data
    if gateway_url and entry.kind in ("Job", "JobFlow"):
        data = data | {
            "url": console_link(gateway_url, entry.namespace, entry.kind, entry.name, data.get("run"))
        }
    return Notification(
        entry.id, entry.event, entry.time, entry.namespace, entry.kind, entry.name, data, tails
    )


async def _log_tails(tx: Tx, pod_name: str) -> dict[str, str]:
    """Return the end of each container's log, with that of the container that decided the result first."""
    tails = await logs.tails(tx, pod_name, _LOG_TAIL_BYTES)
    texts = {container: tail.decode(errors="replace") for container, tail in tails.items() if tail}
    if len(texts) < 2:
        return texts
    (attempt,) = await attempts.ATTEMPTS.get_in_order(tx, [pod_name])
    spec = (await load_attempt_specs(tx, [attempt])).get(attempt.spec)
    deciding = spec.deciding_containers if spec else ()
    order = sorted(
        texts, key=lambda name: (f"Container {name} " not in attempt.message, name not in deciding)
    )
    return {name: texts[name] if texts[name].endswith("\n") else f"{texts[name]}\n" for name in order}
