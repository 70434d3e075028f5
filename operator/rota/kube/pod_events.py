"""Reads the warnings among a pod's Events. Tenants can write Events, so their text is only ever shown."""

from collections.abc import Mapping

from rota.kube.api import Api, ApiError
from rota.model.custom_object import Why
from rota.model.reasons import Reason
from rota.model.text import storable

_MOST_EVENTS = 20


async def latest_warning(api: Api, namespace: str, pod_uid: str, causes: Mapping[str, Reason]) -> Why | None:
    """Return the latest warning that has one of these reasons. Return None too if Rota may not list Events."""
    params = {"fieldSelector": f"involvedObject.uid={pod_uid},type=Warning", "limit": str(_MOST_EVENTS)}
    try:
        listed = await api.request("GET", f"/api/v1/namespaces/{namespace}/events", params=params)
    except ApiError as error:
        if error.status == 403:
            return None
        raise
    events = [event for event in listed["items"] if event.get("reason") in causes]
    # After two minutes the kubelet adds a warning that it has timed out, which does not name the cause.
    latest = max(
        events,
        key=lambda event: (
            not event.get("message", "").startswith("Unable to attach or mount volumes"),
            event.get("lastTimestamp") or "",
        ),
        default=None,
    )
    return Why(causes[latest["reason"]], storable(latest.get("message", ""))) if latest else None
