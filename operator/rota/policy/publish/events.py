"""Decides which Kubernetes Events to record when a status changes.

The Events follow from the old and the new status alone, so nothing has to be stored for them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rota.model.custom_object import CustomObject
from rota.model.phases import Phase
from rota.model.prestart import PrestartState
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.runs.names import digest, label_value
from rota.policy.track.outcome import START_FAILURES
from rota.resources.base import API_VERSION, GROUP
from rota.resources.values import format_instant

Status = Mapping[str, Any]

_WARNING_REASONS = {
    Reason.QUOTA_EXCEEDED,
    Reason.API_ERROR,
    Reason.BACKOFF,
    Reason.JOB_NOT_FOUND,
    Reason.NODE_UNREACHABLE,
    Reason.CONTAINER_FAILED,
    Reason.WAITING_FOR_VOLUME,
    *START_FAILURES,
}
_MAX_ACTION_EVENTS = 10
_INTENDED_SKIPS = (Reason.EXCLUDED, Reason.PAUSED, Reason.JOB_SUSPENDED, Reason.SCHEDULE_SUSPENDED)


@dataclass(frozen=True, slots=True)
class Event:
    reason: str
    message: str
    warning: bool


def events_between(old: Status, new: Status) -> Iterator[Event]:
    ready_before = ready_condition(old)
    ready = ready_condition(new)
    if ready.get("status") == "False" and ready["message"] != ready_before.get("message"):
        yield Event(ready["reason"], ready["message"], warning=True)
    if (skip := new.get("lastSkip")) and _skip_needs_event(old, new):
        message = f"Skipped {skip['count']} due time(s) in a row, the last at {skip['time']}"
        yield Event(skip["reason"], message, warning=skip["reason"] not in _INTENDED_SKIPS)
    prestart = new.get("prestart", {})
    if prestart.get("state") == PrestartState.STUCK != old.get("prestart", {}).get("state"):
        cause = f"({prestart['reason']}): {prestart['message']}"
        message = f"The prestarted pod for {prestart['dueTime']} cannot start {cause}"
        yield Event(PrestartState.STUCK, message, warning=True)
    new_actions = new.get("actions", ())[len(old.get("actions", ())) :]
    for action in new_actions[-_MAX_ACTION_EVENTS:]:
        detail = action.get("message") or (
            f"revision {action['revision']}" if "revision" in action else "done"
        )
        summary = f"{action['action']} {action['task'] or 'the cycle'}: {detail}"
        yield Event(f"Action{action['outcome']}", summary, warning=action["outcome"] == "Refused")
    for task in _newly_awaiting_approval(old, new)[:_MAX_ACTION_EVENTS]:
        yield Event(Reason.AWAITING_APPROVAL, task.get("message", ""), warning=False)
    if new.get("atRisk") and not old.get("atRisk") and "finishTime" not in new:
        when = f"at {new['expectedFinishTime']}, which is" if "expectedFinishTime" in new else "only"
        yield Event(
            "AtRisk", f"It is expected to finish {when} after its finishBy or finishWithin", warning=True
        )
    if "phase" in new:
        phase = Phase(new["phase"])
        reason = new.get("reason")
        if phase.finished and old.get("phase") != phase:
            detail = f": {new['message']}" if "message" in new else ""
            yield Event(phase, f"{reason}{detail}", warning=phase is not Phase.SUCCEEDED)
        elif reason in _WARNING_REASONS and reason != old.get("reason"):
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


def ready_condition(status: Status) -> Status:
    return next((condition for condition in status.get("conditions", ()) if condition["type"] == "Ready"), {})


def _newly_awaiting_approval(old: Status, new: Status) -> list[Status]:
    def awaiting(status: Status) -> dict[tuple[str, int], Status]:
        return {
            (task["name"], task["revision"]): task
            for task in status.get("tasks", ())
            if (task["phase"], task.get("reason")) == ("Waiting", Reason.AWAITING_APPROVAL)
        }

    known = awaiting(old)
    return [task for key, task in awaiting(new).items() if key not in known]


def _skip_needs_event(old: Status, new: Status) -> bool:
    """Whether the latest series of skips has just begun or has grown tenfold.

    Only then does it get an Event.
    """
    previous = old.get("lastSkip")
    skip = new["lastSkip"]
    if previous is None or previous["reason"] != skip["reason"]:
        return True
    another_series = skip["time"] != previous["time"] and skip["count"] <= previous["count"]
    return another_series or len(str(skip["count"])) > len(str(previous["count"]))
