"""A notification, and its encoding as a CloudEvent."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

CLOUD_EVENT_MEDIA_TYPE = "application/cloudevents+json"


@dataclass(frozen=True)
class Notification:
    """An event to tell a receiver about.

    `id` stays the same on each redelivery. It contains no dot, because dots separate the fields that a
    webhook signs.
    """

    id: str
    event: str
    time: datetime
    namespace: str
    kind: str
    name: str
    data: Mapping[str, Any]
    log_tails: Mapping[str, str] = field(default_factory=dict)
    """The parts of `logTail` in `data` by container, the most important first."""

    def without(self, keys: Collection[str]) -> "Notification":
        data = {key: value for key, value in self.data.items() if key not in keys}
        return replace(self, data=data, log_tails=self.log_tails if "logTail" in data else {})


def cloud_event_type(notification: Notification) -> str:
    return f"dev.rota.{notification.kind}.{notification.event}".lower()


def cloud_event(notification: Notification) -> bytes:
    """Encodes the notification as a CloudEvent 1.0 in structured mode."""
    namespace, kind, name = notification.namespace, notification.kind, notification.name
    event = {
        "specversion": "1.0",
        "id": notification.id,
        "type": cloud_event_type(notification),
        "source": f"/apis/rota.dev/v1alpha1/namespaces/{namespace}/{kind.lower()}s/{name}",
        "time": notification.time.astimezone(UTC).isoformat().replace("+00:00", "Z"),
        "datacontenttype": "application/json",
        "data": {
            **notification.data,
            "event": notification.event,
            "namespace": namespace,
            "kind": kind,
            "name": name,
        },
    }
    if run := notification.data.get("run"):
        event["subject"] = run
    return json.dumps(event, separators=(",", ":")).encode()


def cloud_event_within(notification: Notification, max_length: int) -> str:
    """Encodes the notification, and leaves out its parameters, and then its outputs, if it is too long."""
    for key in ("parameters", "outputs"):
        if len(cloud_event(notification)) > max_length:
            notification = notification.without({key})
    return cloud_event(notification).decode()


def from_cloud_event(text: str) -> Notification:
    """Raises ValueError for text that `cloud_event` has not written."""
    try:
        event = json.loads(text)
        data, time = event["data"], datetime.fromisoformat(event["time"])
        return Notification(
            event["id"], data["event"], time, data["namespace"], data["kind"], data["name"], data
        )
    except (ValueError, LookupError, TypeError):
        raise ValueError("is not one of Rota's notifications") from None
