"""Tests how Rota reads the pod states that a real node produces only rarely."""

from datetime import timedelta

import pytest

from rota.model.attempt import StopStage
from rota.model.pod import Container
from rota.model.reasons import Reason
from rota.policy.launch.refusals import RefusalKind, classify_refusal
from rota.policy.runs.transitions import mark_stopping
from rota.policy.track.observation import next_timeout, observe
from rota.policy.track.stopping import review, stage_to_send
from tests.support import models
from tests.support.models import NOON, pod

MINUTE = timedelta(minutes=1)
SPEC = models.job_spec()
RUNNING = Container(name="main", start_time=NOON)


def exited(code, name="main", **fields):
    return Container(
        **{"name": name, "start_time": NOON, "finish_time": NOON + MINUTE, "exit_code": code} | fields
    )


@pytest.mark.parametrize(
    ("seen", "reason", "exit_code"),
    [
        (pod(exited(0), delete_time=NOON + 2 * MINUTE, gone=True), "Completed", 0),
        (pod(exited(0), delete_time=NOON + MINUTE), "PodLost", 0),
        (pod(exited(0), eviction="drain", evict_time=NOON), "Evicted", 0),
        (pod(exited(137), terminal=True, eviction="low on memory"), "Evicted", 137),
        (pod(exited(137, reason="ContainerStatusUnknown"), terminal=True), "PodLost", None),
        (pod(exited(137, reason="OOMKilled"), terminal=True), "OOMKilled", 137),
        (pod(exited(128, reason="StartError", start_time=None), terminal=True), "Error", 128),
        (pod(exited(0), terminal=True, reason="DeadlineExceeded"), "TimedOut", 0),
        (pod(terminal=True, reason="OutOfcpu", refused_by_node=True), "NodeRefused", None),
        (pod(RUNNING, terminal=True, eviction="node removed", gone=True), "Evicted", None),
        (pod(exited(143, "mesh", role="sidecar"), exited(0), terminal=True), "Completed", 0),
        (pod(node=None, gone=True), "PodLost", None),
    ],
)
def test_how_an_attempt_ended(seen, reason, exit_code):
    attempt = observe(models.attempt(), seen, SPEC, NOON + 5 * MINUTE)
    assert (attempt.ended, attempt.reason, attempt.exit_code) == (True, reason, exit_code)


def test_a_final_phase_waits_a_moment_for_the_exit_code():
    signalled = models.attempt(stop_cause=Reason.STOP_REQUESTED, stop_stage=StopStage.SIGNAL)
    early = pod(RUNNING, terminal=True, reason="DeadlineExceeded")
    attempt = observe(signalled, early, SPEC, NOON)
    assert not review(attempt, models.run(), early, SPEC, NOON + MINUTE / 60).ended

    complete = observe(attempt, pod(exited(0), terminal=True, reason="DeadlineExceeded"), SPEC, NOON)
    assert (complete.reason, complete.exit_code) == ("StoppedBySignal", 0)
    assert review(attempt, models.run(), early, SPEC, attempt.check_at).ended


def test_a_pod_on_an_unreachable_node_keeps_its_slot_if_the_timeout_is_never():
    spec = models.job_spec(lostNodeTimeout=" never ")
    stuck = pod(RUNNING, delete_time=NOON, delete_deadline=NOON + MINUTE, eviction="taint")
    attempt = observe(models.attempt(), stuck, spec, NOON + 600 * MINUTE)
    assert not review(attempt, models.run(), stuck, spec, NOON + 900 * MINUTE).ended


def test_time_in_init_containers_is_not_time_spent_waiting_to_start():
    waiting, attempt = Container(name="main"), models.attempt()
    assert (
        next_timeout(attempt, pod(Container(name="i", role="init", start_time=NOON), waiting), SPEC) is None
    )
    assert next_timeout(attempt, pod(exited(0, "i", role="init"), waiting), SPEC) == (
        NOON + 16 * MINUTE,
        "StartTimedOut",
    )


def test_a_pending_pod_that_starts_before_its_deletion_lands_gets_a_proper_stop():
    spec, run = (
        models.job_spec(stopPolicy={"mode": "SafePoint"}),
        mark_stopping(models.run(), Reason.STOP_REQUESTED),
    )
    attempt = review(models.attempt(), run, pod(), spec, NOON)
    assert stage_to_send(attempt, pod(), NOON) is StopStage.CANCEL
    attempt = review(attempt, run, pod(RUNNING), spec, NOON)
    assert stage_to_send(attempt, pod(RUNNING), NOON) is StopStage.SAFE_POINT
    assert stage_to_send(attempt, pod(RUNNING, safe_point_requested=True), NOON) is None


@pytest.mark.parametrize(
    ("status", "message", "verdict"),
    [
        (403, 'pods "p" is forbidden: exceeded quota: q', RefusalKind.QUOTA),
        (403, 'pods "p" is forbidden: failed quota: q: must specify cpu', RefusalKind.FORBIDDEN),
        (403, 'pods "p" is forbidden: violates PodSecurity "restricted:latest"', RefusalKind.POD_SECURITY),
        (403, 'pods "p" is forbidden: no PriorityClass with name high was found', RefusalKind.FORBIDDEN),
        (
            403,
            'pods "p" is forbidden: maximum cpu usage per Container is 1, but limit is 2',
            RefusalKind.FORBIDDEN,
        ),
        (400, 'admission webhook "w" denied the request: a change freeze', RefusalKind.DENIED),
        (500, 'admission webhook "w" denied the request: exceeded quota', RefusalKind.DENIED),
        (
            422,
            "pods \"p\" is forbidden: ValidatingAdmissionPolicy 'a' with binding 'b' denied request",
            RefusalKind.DENIED,
        ),
        (422, 'Pod "p" is invalid: spec.containers[0].image: Required value', RefusalKind.INVALID),
        (
            500,
            'Internal error occurred: admission plugin "P" failed to complete mutation in 13s',
            RefusalKind.TEMPORARY,
        ),
        (403, 'pods "p" is forbidden: error looking up service account n/default', RefusalKind.TEMPORARY),
        (409, 'Operation cannot be fulfilled on resourcequotas "q"', RefusalKind.TEMPORARY),
        (409, 'pods "p" already exists', RefusalKind.UNKNOWN),
        (500, 'Internal error occurred: failed calling webhook "w"', RefusalKind.TEMPORARY),
        (504, "Timeout", RefusalKind.UNKNOWN),
        (0, "no answer", RefusalKind.UNKNOWN),
    ],
)
def test_refusals(status, message, verdict):
    assert classify_refusal(status, message) is verdict
