"""Upgrades, uninstalls and reinstalls one release, in that order."""

from datetime import datetime, timedelta
from itertools import pairwise

from sandbox.client import path_of
from tests.chart.installed.shared import HOME, MARKS, may
from tests.chart.release import Release
from tests.support.objects import core, instant, job, resource, run, schedule, unplaced_job
from tests.support.space import Space
from tests.support.waiting import eventually

pytestmark = MARKS


def test_an_upgrade_during_an_every_second_schedule_loses_and_doubles_nothing(release, space, tmp_path):
    def uids(component):
        return {pod["metadata"]["uid"] for pod in release.pods(component)}

    def password():
        return release.kubectl("get", "secret/rota-postgresql", "-o=jsonpath={.data.password}").stdout

    watch = space.watch_pods(end_at_once=True)
    space.apply(unplaced_job("clock", concurrency={"policy": "Allow"}), schedule("tick", "clock", every="1s"))
    eventually(lambda: watch.created)
    operators, database = uids("operator"), (uids("postgresql"), password())
    # kubectl now owns the number of replicas, which Helm 4 would report as a conflict.
    release.kubectl("scale", "deployment/rota", "--replicas=1")

    release.install(podAnnotations={"example.com/revision": "2"})
    upgraded = instant(1)
    eventually(lambda: max(watch.values("ROTA_SCHEDULED_TIME")) > upgraded)
    space.patch("jobschedules", "tick", spec={"suspend": True})
    last = space.wait("jobschedules", "tick", observedGeneration=2)["lastScheduleTime"]
    space.wait("jobs", "clock", lambda _: last in watch.values("ROTA_SCHEDULED_TIME"), running=0, queued=0)

    times = sorted(map(datetime.fromisoformat, watch.values("ROTA_SCHEDULED_TIME")))
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(seconds=1)}
    assert not operators & uids("operator")
    assert len(uids("operator")) == 1
    assert (uids("postgresql"), password()) == database


def test_after_uninstall_the_objects_stay_and_their_namespace_deletes(box, release, tmp_path):
    space = Space(box, tmp_path)
    space.apply(unplaced_job("report"), schedule("daily", "report", cron="@daily"), run("open", "report"))
    space.apply(resource("JobCalendar", "days", {}))
    space.pod_of("open")

    release.uninstall()

    assert space.get("jobs", "report")
    assert "rota" not in box.kubectl("get", "clusterroles,validatingadmissionpolicies", "-o=name").stdout
    box.kubectl("delete", "namespace", space.name, "--timeout=120s")
    assert space.client.get(path_of("namespaces", name=space.name)) is None


def test_two_namespaced_releases_each_serve_only_their_own(box, shared_release, tmp_path):
    """One release reuses the volume of an uninstalled release, which knows other namespaces.

    The other has an external database.
    """
    if shared_release.installed:
        shared_release.uninstall()
    first, second, unserved = (Space(box, tmp_path) for _ in range(3))
    shared_release.install(watchNamespaces=[first.name], replicaCount=1, gateway={"enabled": False})
    url = box.postgres.create_database(host=box.host_address)
    second.apply(core("Secret", "database", stringData={"uri": url}))
    tenant = Release(box, tmp_path, second.name, externalDatabase={"existingSecret": "database"})
    tenant.install(
        watchNamespaces=[second.name],
        replicaCount=1,
        crds={"enabled": False},
        admissionPolicy={"enabled": False},
        rbac={"userRoles": False, "reviews": False},
    )

    hardened = {"runAsUser": 1000, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    for space in (unserved, first, second):
        body = job("report", pod={"securityContext": hardened})
        confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        body["spec"]["template"]["spec"]["containers"][0]["securityContext"] = confined
        space.apply(body, run("once", "report"))
    assert [space.finished("once")["phase"] for space in (first, second)] == ["Succeeded"] * 2
    assert (len(first.pods()), len(second.pods()), unserved.status("jobruns", "once")) == (1, 1, {})
    operator = f"system:serviceaccount:{HOME}:rota"
    assert not may(unserved, operator, "list", "pods")
    for space, code in ((first, 0), (unserved, 1)):
        assert (
            space.kubectl("get", "namespace", space.name, f"--as={operator}", check=False).returncode == code
        )
    for log in (tenant.log(), shared_release.log()):
        assert "Leading" in log, "the operator's log could not be read"
        assert "forbidden" not in log
    for installed in (tenant, shared_release):
        installed.uninstall()
