import random
from collections import Counter

import pytest

from rota.model.run import Origin
from rota.policy.fire.admission import admit
from rota.policy.round_robin import round_robin
from tests.policy.planning import Job, World
from tests.support import models


def test_groups_take_turns():
    assert "".join(round_robin(["AAAAAA", "BB", "CC"])) == "ABCABCAAAA"


@pytest.mark.parametrize("seed", range(50))
def test_no_namespace_gets_two_more_slots_than_one_that_still_wants_some(seed):
    chance = random.Random(seed)
    demand = [(chance.choice("xyz"), job, chance.randrange(8)) for job in range(8)]
    world = World(
        *(Job(job, namespace) for namespace, job, _ in demand), max_running=(slots := chance.randrange(30))
    )
    for _, job, slots_wanted in demand:
        for _ in range(slots_wanted):
            world.add(job)
    granted = Counter(start.job_id for start in world.plan().starts)
    got, wanted = Counter(), Counter()
    for namespace, job, slots_wanted in demand:
        assert granted[job] <= slots_wanted
        got[namespace] += granted[job]
        wanted[namespace] += slots_wanted
    assert got.total() == min(slots, wanted.total())
    assert all(
        max(got.values()) <= got[namespace] + 1 for namespace in got if got[namespace] < wanted[namespace]
    )


@pytest.mark.parametrize(
    ("concurrency", "counts", "reasons", "displacing"),
    [
        ({"limit": 2}, {}, ["Overlap"], 0),
        ({"limit": 2}, {"queued": 9, "ready": 9}, ["Overlap"], 0),
        ({"limit": 2}, {"running": 1, "queued": 1, "ready": 1, "waiting_ticks": 1}, ["Overlap"] * 3, 0),
        ({"limit": 0}, {}, [], 0),
        ({"policy": "Allow", "maxQueued": 1}, {"running": 500}, [], 0),
        ({"policy": "Queue", "maxQueued": 1}, {}, ["QueueFull"], 0),
        ({"policy": "QueueLatest", "maxQueued": 1}, {"running": 1}, [], 3),
        ({"policy": "Replace"}, {}, [], 2),
    ],
)
def test_three_ticks_arrive(concurrency, counts, reasons, displacing):
    work = models.work(models.job_spec(concurrency=concurrency), **counts)
    admission = admit(work, [models.run(name, origin=Origin.SCHEDULE) for name in "abc"], models.NOON)
    assert ([result.reason for _, result in admission.refused], admission.displacing) == (reasons, displacing)
    assert len(admission.admitted) == 3 - len(reasons)
