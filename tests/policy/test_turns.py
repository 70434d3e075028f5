import random
from collections import Counter

import pytest

from rota.model.run import Origin
from rota.policy.fire.admission import OtherTicks, admit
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


def ticks(names, schedule="s"):
    return [models.run(name, origin=Origin.SCHEDULE, schedule_name=schedule) for name in names]


@pytest.mark.parametrize(
    ("concurrency", "counts", "others", "admitted", "reasons", "displacing"),
    [
        ({"limit": 2}, {}, {}, "bc", {"Overlap"}, 0),
        (
            {"limit": 2},
            {"running": 2, "queued": 9, "ready": 9},
            {"unfinished": {"other": 5}},
            "bc",
            {"Overlap"},
            0,
        ),
        ({"limit": 2}, {"running": 1}, {"unfinished": {"s": 1}}, "c", {"Overlap"}, 0),
        ({"limit": 2}, {"running_batch_jobs": ("old",)}, {}, "c", {"Overlap"}, 0),
        ({"limit": 2}, {"running": 2}, {"unfinished": {"s": 2}}, "", {"Overlap"}, 0),
        ({"limit": 2}, {}, {"still_due": {"s": 1}}, "c", {"Overlap"}, 0),
        ({"limit": 0}, {}, {}, "abc", set(), 0),
        ({"policy": "Allow", "maxQueued": 1}, {"running": 500}, {}, "abc", set(), 0),
        ({"policy": "Queue", "maxQueued": 1}, {}, {}, "ab", {"QueueFull"}, 0),
        (
            {"policy": "QueueLatest", "maxQueued": 1},
            {"running": 1},
            {"unfinished": {"s": 1}},
            "abc",
            set(),
            3,
        ),
        ({"policy": "Replace"}, {"running": 1}, {"unfinished": {"other": 1}}, "abc", set(), 2),
    ],
)
def test_three_ticks_arrive(concurrency, counts, others, admitted, reasons, displacing):
    work = models.work(models.job_spec(concurrency=concurrency), **counts)
    admission = admit(work, ticks("abc"), models.NOON, OtherTicks(**others))
    assert "".join(run.name for run in admission.admitted) == admitted
    assert {result.reason for _, result in admission.refused} == reasons
    assert admission.displacing["s"] == displacing


@pytest.mark.parametrize("policy", ["Skip", "QueueLatest", "Replace"])
def test_ticks_of_different_schedules_do_not_touch_each_other(policy):
    work = models.work(models.job_spec(concurrency={"policy": policy}), running=1)
    admission = admit(work, [*ticks("a", "eu"), *ticks("b", "us")], models.NOON)
    assert [run.name for run in admission.admitted] == ["a", "b"]
    assert not admission.displacing
