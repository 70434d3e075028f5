"""Tests the pure decisions of prestart, on random templates and on pods as the API server would return them."""

import copy
import json
from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest

from rota.kube.cache import PodStore
from rota.model.custom_object import Why
from rota.model.prestart import Prestart, PrestartState
from rota.model.reasons import Reason
from rota.policy.fire.head_start import head_start
from rota.policy.launch.pod_builder import MESSAGE_SHARE_VARIABLE, build_pod
from rota.policy.prestart.held_pod import GateSettings, build_held_pod, variables_for_release
from rota.policy.prestart.next_tick import expected_tick, plan_pods, with_obstacle
from rota.policy.prestart.releasing import may_release_again, release_patch, with_held_pods
from rota.policy.runs.names import held_pod_name
from rota.policy.runs.retry import retry_time
from rota.policy.runs.transitions import Transition
from rota.policy.sync.claims import pod_claim
from rota.policy.track.observation import next_timeout, observe
from rota.resources.values import format_instant
from tests.support import models
from tests.support.models import NOON
from tests.support.objects import container

URL = "http://rota:8180/api/v1/report"
GATE = GateSettings("gate", URL)
MINUTE = timedelta(minutes=1)
DUE = NOON + 30 * MINUTE
EXTRAS = (
    {},
    {},
    {},
    {"command": None},
    {"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
    {"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "today"}]},
    {"volumeMounts": [{"name": "data", "mountPath": "/data"}], "workingDir": "/data/today"},
    {"envFrom": [{"secretRef": {"name": "keys"}}]},
    {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}}]},
    {"args": ["$(ROTA_LAST_SUCCESS_TIME)"]},
    {"env": [{"name": "SINCE", "value": "$(ROTA_LAST_SUCCESS_TIME)"}]},
    {"env": [{"name": "ROTA_LAST_SUCCESS_TIME", "value": "mine"}]},
    {"livenessProbe": {"exec": {"command": ["true"]}}},
    {"lifecycle": {"preStop": {"exec": {"command": ["true"]}}}},
)


def random_spec(rng):
    def containers(prefix, least):
        return [
            container("true", f"{prefix}{number}", rng.choice("ab")) | rng.choice(EXTRAS)
            for number in range(rng.randint(least, 2))
        ]

    init = containers("init", 0) if rng.random() < 0.4 else []
    return models.job_spec(pod={"containers": containers("main", 1), "initContainers": init})


def tick_of(spec, now=NOON, **job):
    schedule = models.plan(cron="30 12 * * *", prestart="30m")
    return expected_tick(models.stored_schedule(next_due_time=DUE), schedule, models.work(spec, **job), now)


def held_body(tick, digits="0000"):
    attempt = replace(tick.attempts[0], name=held_pod_name("work", tick.run.key, 0, digits))
    body = build_held_pod(tick.run, attempt, tick.spec, tick.hold_for(attempt, URL), GATE)
    body["metadata"] |= {"uid": digits, "resourceVersion": "1", "creationTimestamp": format_instant(NOON)}
    return body


def with_state(body, **state):
    status = {"containerStatuses": [{"name": "main", "state": state}], "startTime": format_instant(NOON)}
    return body | {"status": status | {"phase": "Succeeded" if "terminated" in state else "Running"}}


def chosen(tick, pods, now=DUE, **run):
    transition = Transition(replace(tick.run, **run), [replace(tick.attempts[0], create_time=now)])
    return with_held_pods(transition, pods, tick.spec, URL, now).new_attempts[0]


def without_share(containers):
    return [
        container | {"env": [entry for entry in container["env"] if entry["name"] != MESSAGE_SHARE_VARIABLE]}
        for container in containers
    ]


def test_the_gates_containers_count_for_the_share_of_termination_messages():
    containers = [{"name": f"c{index}", "image": "a", "command": ["true"]} for index in range(3)]
    tick = tick_of(models.job_spec(pod={"containers": containers}))
    first_variable = held_body(tick)["spec"]["containers"][0]["env"][0]
    assert first_variable == {"name": MESSAGE_SHARE_VARIABLE, "value": "3072"}


@pytest.mark.parametrize("seed", range(3))
def test_whatever_the_template_nothing_of_the_users_can_run_ahead_of_the_gate(seed):
    rng = Random(seed)
    for spec in (random_spec(rng) for _ in range(100)):
        template, tick = copy.deepcopy(spec.template), tick_of(spec)
        pod = held_body(tick)["spec"]
        usual = build_pod(tick.run, tick.attempts[0], spec, report_url=URL)["spec"]
        own = pod["initContainers"][: len(pod["initContainers"]) - len(template["spec"]["initContainers"])]
        if own[-1]["command"][1] == "wait":
            assert without_share(pod["containers"]) == without_share(usual["containers"])
            assert pod["initContainers"][len(own) :] == usual["initContainers"]
            users = (*usual["initContainers"], *usual["containers"])
            assert {gate["image"] for gate in own[1:]} == {user["image"] for user in users}
            early = own
        else:
            assert own == pod["initContainers"]
            for gated, plain in zip(pod["containers"], usual["containers"], strict=True):
                assert (gated["command"][1], gated["command"][8:]) == ("wait", plain["command"])
            early = [*own, *pod["containers"]]
        assert all(started["command"][0].endswith("gate") for started in early)
        assert "Probe" not in json.dumps(early) and "lifecycle" not in json.dumps(early)
        assert not any(word in json.dumps(early) for word in ("subPath", "workingDir"))
        assert '"data"' not in json.dumps(own)
        assert "secret" not in json.dumps(early[len(own) :])
        assert spec.template == template


@pytest.mark.parametrize("seed", range(3))
def test_a_changed_value_either_reaches_the_job_at_its_release_or_the_pod_is_not_used(seed):
    rng, outcomes = Random(seed), set()
    for spec in (random_spec(rng) for _ in range(100)):
        tick = tick_of(spec)
        pod = PodStore().read(body := held_body(tick))
        assert chosen(tick, [pod]).name == pod.name
        outcomes.add(used := chosen(tick, [pod], last_success_time=NOON).name == pod.name)
        if used:
            given = variables_for_release(
                replace(tick.run, last_success_time=NOON), tick.attempts[0], spec, URL
            )
            assert given["ROTA_LAST_SUCCESS_TIME"] == format_instant(NOON)
            assert "ROTA_LAST_SUCCESS_TIME" not in json.dumps(spec.template)
            assert len(body["spec"]["initContainers"]) == 1
    assert outcomes == {True, False}


def test_a_pod_proves_its_tick_only_after_its_release_even_if_it_ended_first():
    tick, store = tick_of(models.job_spec()), PodStore()
    ended = {"exitCode": 0, "startedAt": format_instant(NOON), "finishedAt": format_instant(DUE)}
    held = store.observe_body(body := with_state(held_body(tick), terminated=ended))
    assert (pod_claim(held, DUE), store.held_for("n", "uid")) == (None, [held])

    # If the database has lost the attempt, the tick takes the pod that has done its work.
    attempt = chosen(tick, [held])
    assert attempt.pod_uid == held.uid
    marks = release_patch(tick.run, attempt, tick.spec, held, {}, DUE)["metadata"]["annotations"]
    body["metadata"] |= {"annotations": body["metadata"]["annotations"] | marks, "resourceVersion": "2"}
    store.observe_body(body)
    assert (pod_claim(store.objects[held.key], DUE).scheduled_time, store.held_for("n", "uid")) == (DUE, [])


@pytest.mark.parametrize(
    "change",
    [{"delete_time": NOON}, {"eviction": ""}, {"terminal": True}, {"signalled": True}],
)
def test_a_disturbed_pod_is_replaced_and_never_released(change):
    tick = tick_of(models.job_spec())
    pod = replace(PodStore().read(held_body(tick)), **change)
    plan = plan_pods(tick, None, [pod], gate=GATE, room=1, causes_in_events={}, now=NOON)
    assert (plan.keep, len(plan.create), chosen(tick, [pod]).pod_uid) == ([], 1, None)


def test_of_two_equal_pods_the_one_that_is_kept_is_the_one_that_is_released_until_it_expires():
    tick = tick_of(models.job_spec())
    pods = [PodStore().read(held_body(tick, digits)) for digits in ("bbbb", "aaaa", "cccc")]
    (kept,) = plan_pods(tick, None, pods, gate=GATE, room=9, causes_in_events={}, now=NOON).keep
    assert chosen(tick, pods).pod_uid == kept.uid
    assert chosen(tick, pods, now=DUE + 30 * MINUTE).pod_uid is None


def test_pods_that_keep_failing_are_created_less_and_less_often():
    tick, state, creates = tick_of(models.job_spec()), None, 0
    for second in range(600):
        now = NOON + timedelta(seconds=second)
        plan = plan_pods(tick, state, [], gate=GATE, room=1, causes_in_events={}, now=now)
        state, creates = plan.state, creates + len(plan.create)
    assert creates == 15


def test_the_timeout_counts_from_the_release_and_not_from_the_gates_start():
    tick = tick_of(models.job_spec(timeout="1m"))
    held = PodStore().read(with_state(held_body(tick), running={"startedAt": format_instant(NOON)}))
    attempt = observe(chosen(tick, [held]), held, tick.spec, DUE)
    released = replace(held, is_held=False, create_time=DUE + 10 * MINUTE)
    attempt = observe(attempt, released, tick.spec, DUE + 10 * MINUTE)
    assert next_timeout(attempt, released, tick.spec) == (
        DUE + 11 * MINUTE + timedelta(seconds=2),
        Reason.TIMED_OUT,
    )


def test_nothing_is_held_too_early_or_for_a_tick_that_will_not_start():
    assert tick_of(models.job_spec(), NOON - timedelta(seconds=1)) is None
    assert tick_of(models.job_spec(), suspended=True) is None
    assert tick_of(models.job_spec(timeZone="UTC", windows=[{"from": "01:00", "to": "02:00"}])) is None
    assert tick_of(models.job_spec(parameters=[{"name": "NEEDED", "required": True}])) is None


def test_waiting_for_a_node_is_stuck_only_after_half_the_time_and_a_missing_image_at_once():
    def state(reason, minutes):
        return with_obstacle(Prestart(due_time=DUE), Why(reason), 30 * MINUTE, NOON + minutes * MINUTE).state

    assert state(Reason.UNSCHEDULABLE, 14) is PrestartState.PRESTARTING
    assert state(Reason.UNSCHEDULABLE, 15) is state(Reason.ERR_IMAGE_PULL, 0) is PrestartState.STUCK


def test_no_set_of_due_times_keeps_the_leader_ahead_for_over_a_quarter_of_a_second_in_each_second():
    for busy in (False, True):
        assert head_start(NOON, 10**6, busy=busy) == timedelta(milliseconds=250)
        assert head_start(NOON + timedelta(milliseconds=500), 1, busy=busy) == timedelta()


def test_a_single_tick_gets_the_longest_head_start_only_while_the_leader_is_busy():
    assert head_start(NOON, 1, busy=False) == timedelta(milliseconds=53)
    assert head_start(NOON, 1, busy=True) == timedelta(milliseconds=250)


def affinity(operator, system):
    term = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": operator, "values": [system]}]}
    return {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        }
    }


@pytest.mark.parametrize(
    ("placement", "is_held"),
    [
        ({"os": {"name": "windows"}}, False),
        ({"nodeSelector": {"kubernetes.io/os": "windows"}}, False),
        ({"nodeSelector": {"node.kubernetes.io/windows-build": "10.0.20348"}}, False),
        (affinity("In", "windows"), False),
        (affinity("NotIn", "linux"), False),
        (affinity("NotIn", "windows"), True),
        ({"nodeSelector": {"kubernetes.io/os": "linux", "team": "windows"}}, True),
    ],
)
def test_a_windows_pod_launches_as_usual_without_an_alarm(placement, is_held):
    tick = tick_of(models.job_spec(pod={"containers": [container("true")], **placement}))
    plan = plan_pods(tick, None, [], gate=GATE, room=1, causes_in_events={}, now=NOON)
    assert bool(plan.create) == is_held
    assert plan.state.state is (PrestartState.PRESTARTING if is_held else PrestartState.UNAVAILABLE)


@pytest.mark.parametrize("own", [{}, {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}])
def test_the_installer_asks_for_no_user_or_profile_that_the_template_does_not(own):
    tick = tick_of(models.job_spec(pod={"containers": [container("true", securityContext=own)]}))
    security = held_body(tick)["spec"]["initContainers"][0]["securityContext"]
    assert {
        field: value for field, value in security.items() if field.startswith(("runAs", "seccomp"))
    } == own


@pytest.mark.parametrize(
    ("ending", "last_state", "is_proof"),
    [
        ({"exitCode": 143, "message": "rota-gate: not released"}, {}, True),
        ({"exitCode": 137, "reason": "OOMKilled", "message": "rota-gate: not released"}, {}, True),
        ({"exitCode": 128, "reason": "StartError"}, {}, True),
        ({"exitCode": 137, "reason": "ContainerStatusUnknown"}, {}, True),
        ({"exitCode": 137, "reason": "ContainerStatusUnknown"}, {"terminated": {"exitCode": 137}}, False),
        ({"exitCode": 255, "reason": "Unknown", "message": "rota-gate: not released"}, {}, False),
        ({"exitCode": 143}, {}, False),
        (None, {}, False),
    ],
)
def test_only_proof_that_the_gate_stayed_closed_spares_the_retry(ending, last_state, is_proof):
    tick = tick_of(models.job_spec())
    attempt = chosen(tick, [PodStore().read(held_body(tick))])
    body = held_body(tick)
    body["spec"]["nodeName"] = "node"
    # Without an ending, this is a pod that a controller has failed because its node is silent.
    state = {"terminated": ending} if ending else {"waiting": {"reason": "PodInitializing"}}
    body["status"] = {
        "phase": "Failed",
        "containerStatuses": [{"name": "main", "state": state, "lastState": last_state}],
    }
    ended = observe(attempt, PodStore().read(body), tick.spec, DUE)
    assert ended.ended
    assert (ended.reason is Reason.HELD_POD_FAILED) == is_proof
    assert (retry_time([ended], tick.spec.retry) is not None) == is_proof


def test_a_pod_to_which_no_release_was_sent_is_replaced_although_it_vanished_without_a_status():
    tick = tick_of(models.job_spec())
    store = PodStore()
    body = with_state(held_body(tick), running={"startedAt": format_instant(NOON)})
    body["spec"]["nodeName"] = "node"
    pod = store.observe_body(body)
    attempt = chosen(tick, [pod])
    store.observe(pod, gone=True)
    assert observe(attempt, store.last_known(pod.key, pod.uid), tick.spec, DUE).reason is Reason.POD_LOST
    store.note_never_released(store.last_known(pod.key, pod.uid))
    assert (
        observe(attempt, store.last_known(pod.key, pod.uid), tick.spec, DUE).reason is Reason.HELD_POD_FAILED
    )


def test_a_pod_without_a_node_is_replaced_only_if_its_deletion_showed_it_so():
    tick = tick_of(models.job_spec())
    watched, missed = PodStore(), PodStore()
    pod = watched.observe_body(held_body(tick))
    missed.observe_body(held_body(tick))
    attempt = chosen(tick, [pod])

    watched.observe(pod, gone=True)
    missed.note_missing(pod)

    assert (
        observe(attempt, watched.last_known(pod.key, None), tick.spec, DUE).reason is Reason.HELD_POD_FAILED
    )
    in_doubt = observe(attempt, missed.last_known(pod.key, None), tick.spec, DUE)
    assert (in_doubt.ended, in_doubt.reason) == (False, Reason.POD_LOST)


def test_a_pod_that_has_run_is_not_replaced_although_it_names_no_node():
    tick = tick_of(models.job_spec())
    attempt = chosen(tick, [PodStore().read(held_body(tick))])
    times = {"startedAt": format_instant(DUE), "finishedAt": format_instant(DUE)}
    finished = PodStore().read(with_state(held_body(tick), terminated={"exitCode": 0, **times}))
    assert observe(attempt, replace(finished, gone=True), tick.spec, DUE).reason is Reason.COMPLETED


def test_a_release_is_not_repeated_for_a_run_that_is_being_stopped():
    tick = tick_of(models.job_spec())
    pod = PodStore().read(held_body(tick))
    attempt = chosen(tick, [pod])
    assert may_release_again(tick.run, attempt, pod)
    assert not may_release_again(replace(tick.run, stop_cause=Reason.STOP_REQUESTED), attempt, pod)
    assert not may_release_again(tick.run, attempt, replace(pod, delete_time=DUE))
