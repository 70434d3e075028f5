"""Reads from a CronJob and its batch/v1 Jobs how far it has got."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from rota.client import InvalidError
from rota.kube.api import Json
from rota.model.handover import HANDOVER, HANDOVER_TIME, HandoverState
from rota.resources.values import EPOCH, format_instant, read_timestamp
from rota.timing import Timetable

_SCHEDULED_TIME = "batch.kubernetes.io/cronjob-scheduled-timestamp"
# The controller starts about 10 Jobs a second with its default settings, so it can be this far behind.
_USUAL_CONTROLLER_DELAY = timedelta(seconds=45)
_MARGIN_BEFORE_A_TICK = timedelta(seconds=3)


class Handover(NamedTuple):
    state: HandoverState
    time: datetime

    def as_metadata(self) -> Json:
        return {"annotations": {HANDOVER: self.state, HANDOVER_TIME: format_instant(self.time)}}


NO_HANDOVER: Json = {"annotations": {HANDOVER: None, HANDOVER_TIME: None}}


def handover_of(cronjob: Json) -> Handover | None:
    """Returns the recorded handover. It no longer counts if someone has resumed the CronJob."""
    annotations = cronjob["metadata"].get("annotations", {})
    if HANDOVER not in annotations or not cronjob["spec"].get("suspend"):
        return None
    time = read_timestamp(annotations.get(HANDOVER_TIME))
    if time is None or annotations[HANDOVER] not in list(HandoverState):
        raise InvalidError(f"its annotations {HANDOVER} and {HANDOVER_TIME} cannot be read; correct them")
    return Handover(HandoverState(annotations[HANDOVER]), time)


def forbids_overlap(cronjob: Json) -> bool:
    return cronjob["spec"].get("concurrencyPolicy") in ("Forbid", "Replace")


def owned_by(cronjob: Json, batch_jobs: Iterable[Json]) -> list[Json]:
    uid = cronjob["metadata"]["uid"]
    return [
        batch_job
        for batch_job in batch_jobs
        if any(owner["uid"] == uid for owner in batch_job["metadata"].get("ownerReferences", ()))
    ]


def last_started_due_time(cronjob: Json, batch_jobs: Iterable[Json] = ()) -> datetime:
    """Returns the latest due time that the CronJob has started, or else when it was created.

    Its Jobs count too, because the controller cannot write the status if the CronJob was edited meanwhile.
    """
    texts = [
        cronjob.get("status", {}).get("lastScheduleTime") or cronjob["metadata"]["creationTimestamp"],
        *(batch_job["metadata"].get("annotations", {}).get(_SCHEDULED_TIME) for batch_job in batch_jobs),
    ]
    return max(filter(None, map(read_timestamp, texts)), default=EPOCH)


def handover_time(cronjob: Json, timetable: Timetable, now: datetime) -> datetime | None:
    """Returns the time after which the due times are Rota's, if the CronJob is suspended now.

    Returns None while the controller is about to start a Job, because it may do that despite the suspension.
    """
    if (
        timetable.first(now, now + _MARGIN_BEFORE_A_TICK)
        and timetable.count(now, now + timedelta(minutes=1)) <= 2
    ):
        return None
    # Of the due times that it has not started, a CronJob makes up only the latest, and only until its deadline.
    unstarted = timetable.latest(last_started_due_time(cronjob), now, 1)
    deadline = cronjob["spec"].get("startingDeadlineSeconds")
    if not unstarted or (deadline is not None and (now - unstarted[0]).total_seconds() > deadline):
        return now.replace(microsecond=0)
    blocked = cronjob["spec"].get("concurrencyPolicy") == "Forbid" and cronjob.get("status", {}).get("active")
    first_unstarted = timetable.first(last_started_due_time(cronjob), now) or now
    if not blocked and now - first_unstarted < _USUAL_CONTROLLER_DELAY:
        return None
    return unstarted[0] - timedelta(seconds=1)
