"""A notification, and its encoding as a CloudEvent."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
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
