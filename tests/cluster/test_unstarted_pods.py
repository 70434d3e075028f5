"""A pod that is evicted before it has started is replaced without a retry, but only with proof of that."""

import pytest

from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.runs.retry import retry_time
from rota.resources.job import Retry
from tests.support import models
from tests.support.objects import container, job, run, unplaced_job
from tests.support.waiting import eventually


def evict(space, pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    space.client.request("POST", f"{space.path('pods', name)}/eviction", eviction)


def test_a_pod_that_was_never_bound_is_replaced_and_spends_no_retry(space):
    space.apply(unplaced_job("work", retry={"limit": 1, "backoff": "0s"}), run("r", "work"))
    evict(space, space.pod_of("r"))
    space.end_pod(space.pod_of("r", attempt=2), 1)
    space.end_pod(space.pod_of("r", attempt=3))

    assert space.finished("r")["phase"] == "Succeeded"
    assert space.db.attempt_reasons("r") == ["Evicted", "Error", "Completed"]


@pytest.mark.node
def test_a_pod_whose_kubelet_shows_no_start_is_replaced(space):
    main = container("true", envFrom=[{"configMapRef": {"name": "later"}}])
    space.apply(job("work", pod={"containers": [main]}), run("r", "work"))
    space.wait("jobruns", "r", reason="CreateContainerConfigError")
    evict(space, space.pod_of("r"))

    space.pod_of("r", attempt=2)
    assert space.db.attempt_reasons("r")[0] == "Evicted"


def test_a_silent_node_proves_nothing(space):
    silent = {"nodeName": "silent", "terminationGracePeriodSeconds": 1}
    space.apply(job("work", pod=silent, lostNodeTimeout="0s"), run("r", "work"))
    pod = space.pod_of("r")
    evict(space, pod)
    space.patch("pods", f"{pod['metadata']['name']}/status", status={"phase": "Failed"})

    assert space.finished("r")["phase"] == "Failed"
    assert eventually(lambda: space.db.attempt_reasons("r")) == ["Evicted"]


@pytest.mark.parametrize(
    ("evictions", "retry", "retried"), [(5, {}, True), (6, {}, False), (6, {"limit": 1}, True)]
)
def test_only_five_pods_are_replaced_for_free(evictions, retry, retried):
    evicted = {"phase": Phase.FAILED, "reason": Reason.EVICTED, "finish_time": models.NOON}
    attempts = [
        models.attempt(number=number, evicted_before_start=True, **evicted)
        for number in range(1, evictions + 1)
    ]
    assert (retry_time(attempts, Retry(**retry)) is not None) == retried
