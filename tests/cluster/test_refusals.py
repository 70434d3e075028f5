"""Tests what happens to a run and its Job when the API server refuses a pod."""

import pytest

from chaos import tenants
from chaos.namespace import resource
from sandbox.client import RefusedError, path_of
from tests.support.objects import container, core, run, unplaced_job, variables
from tests.support.space import MERGE
from tests.support.waiting import eventually
from tests.support.webhook import denying

TWO_RETRIES = {"limit": 2, "backoff": "1s"}


def wait_until_refused(space, words, **pod):
    trial = core("Pod", "trial", spec={"containers": [container("true")], **pod})

    def is_refused():
        try:
            space.client.request("POST", f"{space.path('pods')}?dryRun=All", trial)
        except RefusedError as error:
            return words in str(error)

    eventually(is_refused)


def enforce_baseline(space):
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    space.client.request(
        "PATCH", path_of("namespaces", None, space.name), {"metadata": {"labels": labels}}, MERGE
    )
    wait_until_refused(space, "violates PodSecurity", hostNetwork=True)


def test_a_webhooks_denial_uses_the_jobs_retries_whatever_its_status(space):
    statuses = (400, 403, 409, 422, 500)

    def deny_first_attempts(pod):
        return int(variables(pod)["ROTA_RUN"][-3:]) if variables(pod)["ROTA_ATTEMPT"] == "1" else None

    with denying(space, deny_first_attempts):
        space.apply(unplaced_job("work", retry=TWO_RETRIES, concurrency={"policy": "Allow"}))
        space.apply(*(run(f"denied-{status}", "work") for status in statuses))
        space.apply(run("no-retries-400", "work", retry={"limit": 0}))
        for status in statuses:
            space.end_pod(space.pod_of(f"denied-{status}", attempt=2))
            assert space.finished(f"denied-{status}")["phase"] == "Succeeded"
            assert space.db.attempt_reasons(f"denied-{status}") == ["PodRejected", "Completed"]
        failed = space.finished("no-retries-400")
    assert (failed["reason"], "a change freeze" in failed["message"]) == ("PodRejected", True)


@pytest.mark.parametrize(
    ("field", "kind", "api_version", "fields"),
    [
        ("priorityClassName", "PriorityClass", "scheduling.k8s.io/v1", {"value": 1}),
        ("runtimeClassName", "RuntimeClass", "node.k8s.io/v1", {"handler": "runc"}),
    ],
)
def test_a_missing_class_uses_the_jobs_retries(space, field, kind, api_version, fields):
    space.apply(
        unplaced_job(
            "work", pod={field: space.name}, retry={"limit": 20, "backoff": "2s", "maxBackoff": "2s"}
        )
    )
    space.apply(run("r", "work"))
    assert space.name in space.wait("jobruns", "r", phase="Queued", reason="Backoff")["message"]
    space.client.apply(resource(kind, space.name, api_version, **fields))
    space.end_pod(eventually(lambda: space.pods("r"))[0])
    assert space.finished("r")["phase"] == "Succeeded"


def test_an_admission_policys_denial_uses_the_jobs_retries(space):
    space.apply(unplaced_job("work", retry=TWO_RETRIES))
    space.ready("jobs", "work")
    tenants.deny_pods_by_policy(space.client, space.name)
    wait_until_refused(space, "ValidatingAdmissionPolicy")
    space.apply(run("r", "work"))
    assert space.finished("r")["reason"] == "PodRejected"
    assert space.db.attempt_reasons("r") == ["PodRejected"] * 3


def test_a_template_that_is_no_valid_pod_is_not_retried(space):
    space.apply(unplaced_job("work", pod={"dnsPolicy": "Sometimes"}, retry=TWO_RETRIES), run("r", "work"))
    assert space.finished("r")["reason"] == "PodRejected"
    assert space.db.attempt_reasons("r") == ["PodRejected"]


def test_an_edit_that_pod_security_refuses_leaves_the_last_valid_version_running(space):
    enforce_baseline(space)
    space.apply(unplaced_job("work"))
    space.ready("jobs", "work")
    space.apply(unplaced_job("work", pod={"hostNetwork": True}), run("r", "work"))

    ready = space.ready("jobs", "work", "InvalidTemplate")
    assert (ready["status"], "violates PodSecurity" in ready["message"]) == ("False", True)
    assert "hostNetwork" not in space.pod_of("r")["spec"]


def test_a_job_is_not_ready_once_pod_security_refuses_the_template_that_it_had_accepted(space):
    space.apply(unplaced_job("work", pod={"hostNetwork": True}))
    space.ready("jobs", "work")
    enforce_baseline(space)
    space.apply(run("r", "work"))

    assert space.finished("r")["reason"] == "PodRejected"
    assert "last valid version" not in space.ready("jobs", "work", "InvalidTemplate")["message"]


def test_a_run_whose_pod_was_certainly_refused_is_queued_and_says_so(space):
    space.apply(unplaced_job("work", pod={"serviceAccountName": "later"}), run("r", "work"))
    status = space.wait("jobruns", "r", phase="Queued", reason="ApiError")
    assert status["message"].startswith("No pod was created")
    space.apply(core("ServiceAccount", "later"))
    space.pod_of("r", attempt=1)


def test_a_wide_run_at_a_full_quota_does_not_send_every_shard_to_the_api_server(space):
    space.apply(core("ResourceQuota", "pods", spec={"hard": {"pods": "2"}}))
    space.wait("resourcequotas", "pods", hard={"pods": "2"})
    space.apply(unplaced_job("wide", shards={"count": 1000}), run("wide", "wide"))

    eventually(lambda: space.db.jobs(name="wide")[0]["refusals"] >= 4 if space.db.jobs(name="wide") else None)

    assert len(space.pods()) == 2
    assert space.operator.metric('rota_api_requests_total{code="403",method="POST"}') < 150
