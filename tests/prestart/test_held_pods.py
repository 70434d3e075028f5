"""Tests when pods are held, released, replaced and deleted. No node takes these pods."""

import json
import time

import pytest

from tests.prestart.holding import (
    held_names,
    held_pods,
    prestarted,
    the_tick,
    wait_for_held,
    wait_for_state,
    wait_until,
)
from tests.support.objects import core, instant, resource, run, schedule, unplaced_job
from tests.support.waiting import eventually

FAR = 3000
SOON = 12


@pytest.fixture
def start(bare):
    return lambda **settings: bare.start_operator(**{"gate_image": "gate", **settings})


@pytest.fixture
def space(bare, start):
    start()
    return bare


def wait_for_release(space, name):
    pod = eventually(
        lambda: "rota.dev/held" not in (pod := space.get("pods", name))["metadata"]["labels"] and pod
    )
    assert space.wait("jobruns", the_tick(space), podName=name)["attempt"] == 1
    return pod


def test_a_held_pod_is_no_attempt_until_its_run_gets_a_slot(space):
    space.apply(
        unplaced_job("work", concurrency={"limit": 1, "policy": "Queue"}, pod={"activeDeadlineSeconds": 60})
    )
    prestarted(space, SOON)
    (name,) = wait_for_held(space)
    assert space.get("pods", name)["spec"]["activeDeadlineSeconds"] > 3660
    space.apply(run("first", "work"))
    first = space.pod_of("first")
    space.wait("jobruns", the_tick(space), reason="WaitingForSlot")
    assert (held_names(space), len(space.db.attempts())) == ([name], 1)

    space.end_pod(first)
    pod = wait_for_release(space, name)
    assert pod["spec"]["activeDeadlineSeconds"] == 62
    space.end_pod(pod)
    assert space.finished(the_tick(space))["phase"] == "Succeeded"
    assert (len(space.pods()), space.operator.metric('rota_held_pods_ended_total{outcome="released"}')) == (
        2,
        1,
    )


def test_the_pod_of_a_run_that_queues_too_long_is_deleted_and_the_run_launches_as_usual(space):
    space.apply(unplaced_job("work", concurrency={"limit": 1, "policy": "Queue"}), run("first", "work"))
    first = space.pod_of("first")
    due = prestarted(space, 9, prestart="6s")
    wait_for_held(space)
    eventually(lambda: not held_pods(space))
    assert time.time() >= due + 6
    space.end_pod(first)
    assert space.pod_of(the_tick(space))["metadata"]["name"].endswith("-0-1")


def test_the_pod_of_a_skipped_tick_is_deleted(space):
    space.apply(unplaced_job("work"), schedule("work", "work", at=instant()))
    eventually(space.pods)
    prestarted(space, SOON)
    wait_for_held(space)
    assert "prestart" not in space.wait("jobschedules", "work", lambda status: "lastSkip" in status)
    eventually(lambda: len(space.pods()) == 1)
    assert len(space.db.attempts()) == 1


def test_held_pods_follow_the_schedule_and_its_job(space):
    space.apply(unplaced_job("work", shards={"count": 5, "parallelism": 2}))
    prestarted(space, FAR)
    seen = wait_for_held(space, 2)
    assert wait_for_state(space, pods=2)["state"] == "Prestarting"

    def replaced():
        seen.extend(wait_for_held(space, 2, other_than=seen))

    space.patch("jobschedules", "work", spec={"priority": 3})
    replaced()
    space.apply(unplaced_job("work", shards={"count": 5, "parallelism": 2}, pod={"hostname": "other"}))
    replaced()
    for plural in ("jobschedules", "jobs"):
        space.annotate(plural, "work", {"rota.dev/paused-until": instant(2 * FAR)})
        eventually(lambda: not held_pods(space))
        space.annotate(plural, "work", {"rota.dev/paused-until": None})
        replaced()
    for name in held_names(space):
        space.delete("pods", name)
    replaced()
    space.patch("jobschedules", "work", spec={"suspend": True})
    eventually(lambda: not held_pods(space))
    space.wait("jobschedules", "work", lambda status: "prestart" not in status)
    space.patch("jobschedules", "work", spec={"suspend": False})
    replaced()
    space.delete("jobschedules", "work")
    eventually(lambda: not space.pods())
    assert space.db.runs() == []


@pytest.mark.parametrize("emptied", [False, True])
def test_a_pod_stays_held_while_rota_is_down_and_the_next_leader_releases_it(space, start, emptied):
    space.apply(unplaced_job("work"))
    due = prestarted(space, SOON)
    (name,) = wait_for_held(space)
    space.operator.kill()
    if emptied:
        space.db.drop_all_tables()
    wait_until(due + 1)
    assert held_names(space) == [name]
    start()
    wait_for_release(space, name)

    space.operator.kill()
    space.delete("jobruns", the_tick(space))
    space.db.drop_all_tables()
    start()
    assert [attempt["pod_uid"] for attempt in space.db.attempts()] == [
        space.get("pods", name)["metadata"]["uid"]
    ]
    assert len(space.pods()) == 1


def test_a_release_that_was_committed_but_never_written_is_completed_by_the_next_leader(space, start):
    space.apply(unplaced_job("work"))
    prestarted(space, SOON)
    (name,) = wait_for_held(space)
    wait_for_release(space, name)
    space.operator.kill()
    marks = {
        "labels": {"rota.dev/held": "true"},
        "annotations": {"rota.dev/release": None, "rota.dev/identity": None},
    }
    space.patch("pods", name, metadata=marks)
    start()
    assert "rota.dev/identity" in wait_for_release(space, name)["metadata"]["annotations"]
    assert len(space.pods()) == 1


def test_past_the_namespaces_limit_a_tick_launches_as_usual(bare, start):
    start(max_held_pods=1)
    bare.apply(unplaced_job("work"))
    prestarted(bare, FAR, name="earlier")
    held = wait_for_held(bare)
    prestarted(bare, 8)
    assert wait_for_state(bare, reason="HeldPodLimit")["state"] == "Unavailable"
    assert bare.pod_of(the_tick(bare))["metadata"]["name"].endswith("-0-1")
    assert (held_names(bare), bare.operator.metric("rota_held_pods")) == (held, 1)


def test_without_a_gate_image_the_status_says_why_nothing_is_held(bare):
    bare.start_operator()
    bare.apply(unplaced_job("work"))
    prestarted(bare, FAR)
    assert wait_for_state(bare, reason="NoGateImage")["state"] == "Unavailable"


def test_a_pod_that_the_api_server_refuses_is_stuck_until_it_is_accepted(space):
    space.apply(unplaced_job("work", pod={"serviceAccountName": "later"}))
    prestarted(space, 1000)
    assert "later" in wait_for_state(space, state="Stuck", reason="ApiError")["message"]
    space.apply(core("ServiceAccount", "later"))
    assert "reason" not in wait_for_state(space, state="Prestarting", pods=1)


def test_prestart_is_refused_for_a_flow_and_beyond_an_hour(space):
    space.apply(resource("JobSchedule", "flow", {"flowName": "any", "every": "1h", "prestart": "1m"}))
    space.apply(schedule("long", "work", every="2h", prestart="61m"))
    assert space.ready("jobschedules", "flow", "InvalidSpec")["message"].startswith(
        "prestart: works only with jobName"
    )
    assert space.ready("jobschedules", "long", "InvalidSpec")["message"] == "prestart: must be at most 1h"


def test_a_forged_hold_is_deleted_and_starts_no_run(space):
    space.apply(unplaced_job("work"))
    prestarted(space, FAR)
    (name,) = wait_for_held(space)
    original = space.get("pods", name)
    hold = json.loads(original["metadata"]["annotations"]["rota.dev/hold"])
    changes = ({}, {"scheduleUid": "other"}, {"dueTime": instant(-60)}, {"dueTime": "9999-12-31T00:00:00Z"})
    for number, change in enumerate(changes):
        metadata = {
            "name": f"zzz-h000{number}",
            "labels": original["metadata"]["labels"],
            "annotations": {"rota.dev/hold": json.dumps(hold | change)},
        }
        space.apply(
            core("Pod", "", spec=unplaced_job("any")["spec"]["template"]["spec"]) | {"metadata": metadata}
        )
    assert (wait_for_held(space), space.db.runs()) == ([name], [])
