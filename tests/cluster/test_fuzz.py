"""Tests that the operator survives whatever the API server accepts, with seeded extreme objects and pods.

Set FUZZ_SEEDS to a list such as "2 3 4" to try other seeds. An error in the operator's log fails a test.
"""

import os
import random
from contextlib import suppress

import pytest

from rota.resources.kinds import CALENDAR, CYCLE, FLOW, JOB, POOL, RUN, SCHEDULE
from sandbox.client import RefusedError
from tests.cluster.test_extremes import assert_still_works
from tests.support.extremes import TIMES, extreme_pod_status, extreme_text, with_extremes
from tests.support.objects import instant, resource, run, unplaced_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("seed", os.environ.get("FUZZ_SEEDS", "1").split())

GROUPS = 8
PODS = 20


def ordinary_specs(name):
    """Return the specs of one object of each kind. They all have this name, and refer to each other."""
    parameters = [{"name": "A", "default": "a"}]
    tasks = [{"name": "a", "jobName": name, "next": ["b"]}, {"name": "b", "jobName": name}]
    return {
        CALENDAR: {"exclude": {"annual": ["02-29"]}},
        POOL: {"limit": 2, "rate": {"starts": 9, "per": "1s"}, "namespaces": [{"name": "*"}]},
        JOB: unplaced_job(
            name,
            pools=[{"name": name}],
            parameters=parameters,
            calendars=[name],
            timeZone="Pacific/Kiritimati",
        )["spec"],
        FLOW: {"tasks": tasks, "parameters": parameters},
        SCHEDULE: {"jobName": name, "every": "5s", "calendars": [name]},
        RUN: {"jobName": name},
        CYCLE: {"flowName": name, "actions": [{"task": "a", "action": "Skip"}]},
    }


def until_accepted(send):
    """Call `send` until the API server accepts what it generates, and return the answer."""
    for _ in range(100):
        try:
            return send()
        except RefusedError as error:
            if error.status not in (400, 413, 422):
                raise
    pytest.fail("The API server accepted nothing that was generated")


def create_extreme(space, chance, kind, name, spec):
    def create():
        body = resource(kind.name, name, with_extremes(chance, kind.spec, spec, chance.randint(0, 2)))
        if chance.random() < 0.15:
            pause = {"paused-until": chance.choice([*TIMES, ""]), "pause-reason": extreme_text(chance, 9000)}
            body["metadata"]["annotations"] = {f"rota.dev/{key}": text for key, text in pause.items()}
        return space.client.request("POST", space.path(kind.plural), body)

    until_accepted(create)


def write_extreme_status(space, chance, kind, name):
    if body := space.get(kind.plural, name):
        status = body["status"]
        until_accepted(
            lambda: space.patch(
                kind.plural, f"{name}/status", status=with_extremes(chance, kind.status, status, 3)
            )
        )


def assert_nothing_was_set_aside(space):
    assert [
        entry for operator in space.operators for entry in operator.entries() if "aside" in entry["event"]
    ] == []


def test_extreme_specs_get_a_status_and_extreme_statuses_do_not_stop_a_recovery(space, seed):
    chance, created = random.Random(seed), []
    for name in (f"o{number}" for number in range(GROUPS)):
        for kind, spec in ordinary_specs(name).items():
            create_extreme(space, chance, kind, name, spec)
            created.append((kind, name))

    def without_status():
        found = ((kind.name, name, space.get(kind.plural, name)) for kind, name in created)
        return [(kind, name) for kind, name, body in found if body and "status" not in body]

    eventually(lambda: not without_status(), describe=without_status)
    # An automatic pool with a limit of 0 would be right to hold up the runs below.
    for name in (name for kind, name in created if kind is POOL):
        space.patch(POOL.plural, name, spec={"automatic": False})
    space.apply(unplaced_job("work"))
    assert_still_works(space, "before")

    assert space.operator.stop() == 0
    for kind, name in created:
        write_extreme_status(space, chance, kind, name)
    space.db.drop_all_tables()
    space.start_operator()
    assert_still_works(space, "after")
    assert_nothing_was_set_aside(space)


def test_runs_end_whatever_their_pods_have_shown(space, seed):
    chance, names = random.Random(seed), [f"r{number}" for number in range(PODS)]
    space.apply(unplaced_job("work", concurrency={"policy": "Allow"}), *(run(name, "work") for name in names))
    for name in names:
        pod = space.pod_of(name)["metadata"]["name"]
        # A pod cannot leave some states, and Rota deletes a pod that cannot start.
        with suppress(RefusedError):
            space.patch("pods", f"{pod}/status", status=extreme_pod_status(chance))
            space.patch("pods", f"{pod}/status", status=extreme_pod_status(chance))
    assert_still_works(space, "before")

    assert space.operator.stop() == 0
    space.db.drop_all_tables()
    space.start_operator()
    assert_still_works(space, "after")
    for name in names:
        space.patch("jobruns", name, spec={"stop": "Force"})
    for name in names:
        assert space.finished(name)["finishTime"] <= instant(1)
    assert_nothing_was_set_aside(space)
