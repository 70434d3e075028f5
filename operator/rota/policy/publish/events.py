"""The Events that a change of status deserves. Derived from the two statuses, so they need no state."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rota.model.custom_object import CustomObject
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.runs.names import digest, label_value
from rota.policy.track.outcome import START_FAILURES
from rota.resources.base import API_VERSION, GROUP
from rota.resources.values import format_instant

Status = Mapping[str, Any]

_TROUBLE = {
    Reason.QUOTA_EXCEEDED,
    Reason.API_ERROR,
    Reason.BACKOFF,
    Reason.JOB_NOT_FOUND,
    Reason.NODE_UNREACHABLE,
    *START_FAILURES,
}
_ACTIONS_TOLD = 10
_INTENDED_SKIPS = (Reason.EXCLUDED, Reason.PAUSED, Reason.JOB_SUSPENDED)


@dataclass(frozen=True, slots=True)
class Event:
    reason: str
    message: str
    warning: bool


def events_between(old: Status, new: Status) -> Iterator[Event]:
    before, ready = _ready(old), _ready(new)
    if ready.get("status") == "False" and ready["message"] != before.get("message"):
        yield Event(ready["reason"], ready["message"], warning=True)
    if (skip := new.get("lastSkip")) and _is_news(old, new):
        message = f"Skipped {skip['count']} due time(s) in a row, the last at {skip['time']}"
        yield Event(skip["reason"], message, warning=skip["reason"] not in _INTENDED_SKIPS)
    answered = new.get("actions", ())[len(old.get("actions", ())) :]
    for one in answered[-_ACTIONS_TOLD:]:
        deed = f"{one['action']} {one['task']}: {one.get('message') or 'revision ' + str(one['revision'])}"
        yield Event(f"Action{one['outcome']}", deed, warning=one["outcome"] == "Refused")
    if "phase" in new:
        phase, reason = Phase(new["phase"]), new.get("reason")
        if phase.finished and old.get("phase") != phase:
            detail = f": {new['message']}" if "message" in new else ""
            yield Event(phase, f"{reason}{detail}", warning=phase is not Phase.SUCCEEDED)
        elif reason in _TROUBLE and reason != old.get("reason"):
            yield Event(reason, new.get("message", ""), warning=True)


def event_object(event: Event, about: CustomObject, now: datetime) -> dict[str, Any]:
    time = format_instant(now.replace(microsecond=0))
    suffix = digest(about.uid, event.reason, now.isoformat())[:16]
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{label_value(about.name)}.{suffix}", "namespace": about.namespace},
        "involvedObject": {
            "apiVersion": API_VERSION,
            "kind": about.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
        },
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": storable(event.message, 1024),
        "source": {"component": "rota"},
        "reportingComponent": f"{GROUP}/operator",
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }


def _ready(status: Status) -> Status:
    return next((one for one in status.get("conditions", ()) if one["type"] == "Ready"), {})


def _is_news(old: Status, new: Status) -> bool:
    """A series of skips gets an Event when it begins, and each time that it has grown tenfold."""
    before, skip = old.get("lastSkip"), new["lastSkip"]
    if before is None or before["reason"] != skip["reason"]:
        return True
    another_series = skip["time"] != before["time"] and skip["count"] <= before["count"]
    return another_series or len(str(skip["count"])) > len(str(before["count"]))
