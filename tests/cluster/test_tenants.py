"""Tests that one tenant's problems do not affect other namespaces. `python -m chaos tenants` measures the delays."""

import threading
from contextlib import ExitStack

from chaos import tenants
from chaos.namespace import Namespace
from tests.support.objects import container, run, schedule, unplaced_job
from tests.support.waiting import eventually
from tests.support.webhook import injecting

RUNS = 30


def reasons(tenant):
    return {job_run.get("status", {}).get("reason") for job_run in tenant.items("jobruns")}


def test_every_tick_launches_beside_tenants_in_trouble(bare):
    noisy = {make_noise: Namespace(bare.box) for make_noise in tenants.NOISY_TENANTS}
    with ExitStack() as stack:
        for tenant in noisy.values():
            stack.callback(tenant.clear)
        bare.start_operator(
            watch_namespaces=",".join([bare.name, *(tenant.name for tenant in noisy.values())])
        )
        pods = bare.watch_pods(end_at_once=True)
        bare.apply(
            unplaced_job("work", concurrency={"policy": "Allow"}), schedule("often", "work", every="1s")
        )
        for make_noise, tenant in noisy.items():
            make_noise(tenant, RUNS)

        eventually(lambda: len(noisy[tenants.huge_template].items("pods")) == RUNS // 10)
        eventually(lambda: len(noisy[tenants.flood].items("pods")) == RUNS)
        eventually(lambda: "QuotaExceeded" in reasons(noisy[tenants.full_quota]))
        eventually(lambda: "PodRejected" in reasons(noisy[tenants.failing_policy]))
        seen = len(pods.created)
        eventually(lambda: len(pods.created) >= seen + 3)

        assert bare.db.skips() == []
        assert bare.db.runs(namespace=bare.name, phase="Failed") == []
        assert bare.db.jobs(namespace=bare.name, refused=True) == []
        assert noisy[tenants.full_quota].items("pods") == noisy[tenants.failing_policy].items("pods") == []


def test_a_flood_does_not_keep_the_installations_slots_from_another_tenant(bare):
    flooder = Namespace(bare.box)
    with ExitStack() as stack:
        stack.callback(flooder.clear)
        bare.start_operator(watch_namespaces=f"{bare.name},{flooder.name}", max_running=1)
        tenants.flood(flooder, RUNS)
        (first,) = eventually(lambda: flooder.items("pods"))
        bare.apply(unplaced_job("work"), run("mine", "work"))
        bare.wait("jobruns", "mine", phase="Queued")

        flooder.request("DELETE", "pods", first["metadata"]["name"])

        bare.pod_of("mine")
        assert flooder.items("pods") == []


def test_a_burst_larger_than_a_namespaces_launch_queue_is_launched_whole(space):
    count = 450
    space.apply(unplaced_job("work", concurrency={"limit": 0}))
    space.apply(*(run(f"run-{number}", "work") for number in range(count)))
    space.wait("jobs", "work", queued=count)

    space.patch("jobs", "work", spec={"concurrency": {"limit": count}})

    eventually(lambda: len(space.db.attempts(state="Created")) == count)
    assert len(space.pods()) == count


def test_a_namespaces_large_pods_are_created_one_at_a_time_and_its_others_pass_them(space):
    count, arrived, answer = 3, [], threading.Event()

    def hold(pod):
        arrived.append(pod["metadata"]["ownerReferences"][0]["name"])
        answer.wait()

    def ask(name, padding):
        work = unplaced_job(name, concurrency={"policy": "Allow"})
        work["spec"]["template"]["metadata"] = {"annotations": {"padding": "x" * padding}}
        space.apply(work, *(run(f"{name}-{number}", name) for number in range(count)))

    with injecting(space, container("true", name="mesh"), hold), ExitStack() as stack:
        stack.callback(answer.set)
        ask("large", 32 * 1024)
        eventually(lambda: len(space.db.attempts()) == count)
        ask("small", 31 * 1024)

        eventually(lambda: arrived.count("small") == count)
        assert arrived.count("large") == 1
        answer.set()
        eventually(lambda: len(space.pods()) == 2 * count)
