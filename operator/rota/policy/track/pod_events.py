"""Decides when to read the Events of a pod that does not start, and what they mean for its attempt."""

from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.attempt import Attempt
from rota.model.custom_object import Why
from rota.model.pod import Pod
from rota.model.reasons import Reason
from rota.resources.job import JobSpec

CAUSES = {
    "FailedMount": Reason.FAILED_MOUNT,
    "FailedAttachVolume": Reason.FAILED_MOUNT,
    "FailedMapVolume": Reason.FAILED_MOUNT,
    "FailedCreatePodSandBox": Reason.FAILED_CREATE_POD_SAND_BOX,
}
"""The kubelet's reasons for Events, and the reason that a run shows for each."""

_USUAL_START = timedelta(seconds=10)
_LONGEST_INTERVAL = timedelta(minutes=2)


def with_read_time(attempt: Attempt, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    """Plan to read the Events if the pod is on a node, and its status does not say why nothing runs."""
    unexplained = pod.node and not pod.start_time and attempt.reason in (None, *CAUSES.values())
    if not unexplained or attempt.stop_cause:
        return replace(attempt, read_events_at=None) if attempt.read_events_at else attempt
    wait = min(_USUAL_START, spec.start_timeout / 2) if spec else _USUAL_START
    return attempt if attempt.read_events_at else replace(attempt, read_events_at=now + wait)


def next_read(attempt: Attempt, now: datetime) -> datetime:
    return now + min((now - attempt.create_time) / 2, _LONGEST_INTERVAL)


def known_cause(attempt: Attempt, pod: Pod) -> Why | None:
    """Return what the Events have said, as long as it can still be true."""
    if attempt.reason and attempt.reason in CAUSES.values() and not pod.start_time:
        return Why(attempt.reason, attempt.message)
    return None


def with_cause(attempt: Attempt, why: Why) -> Attempt:
    outdated = attempt.ended or attempt.stop_cause or attempt.lost_at or attempt.read_events_at is None
    return attempt if outdated else replace(attempt, reason=why.reason, message=why.message)
