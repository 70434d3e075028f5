"""The pure decisions behind the report, the estimates and the search of logs."""

import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from rota.model.failure import Failure
from rota.model.job import WAITING_FOR_GROUP
from rota.model.on_call_records import JobName
from rota.policy.differences import differences
from rota.policy.on_call.causes import cause_of
from rota.policy.on_call.log_search import LogPattern
from rota.policy.on_call.slowness import slowdown
from rota.policy.runs import estimates
from rota.resources.quantities import bytes_in, format_bytes
from tests.support import models

NOW = datetime(2027, 1, 4, tzinfo=UTC)
EXITED = "Container main exited with code 1"


def cause(last_line=None, *, reason="Error", message=EXITED, node="n1"):
    unused = dict.fromkeys(
        ("cycle_key", "requested_by", "repeated_as", "is_given_up", "is_superseded", "is_rerun")
    )
    job = JobName(namespace="a", kind="Job", name="j")
    fixed = {"key": "k", "name": "r", "attempt_name": "j-k-0-1", "exit_code": 1, "job_takes_runs": True}
    return cause_of(
        Failure(
            job=job,
            finish_time=NOW,
            reason=reason,
            message=message,
            node=node,
            last_line=last_line,
            **fixed,
            **unused,
        )
    ).id


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2027-01-04T02:00:01.500Z refused", "2027-01-05T13:10:59.404Z refused"),
        ("[02:00:01] refused", "refused"),
        ("timeout after 30.2s on 10.0.0.4:5432", "timeout after 7s on 10.3.0.19:5432"),
        ("no order abcdefab-1111-4222-a333-444455556666", "no order 0bcdefab-aaaa-4222-a333-44445555666f"),
        ("\x1b[31mfailed\x1b[0m", "failed"),
    ],
)
def test_times_ids_and_amounts_do_not_make_another_cause(first, second):
    assert cause(first) == cause(second)


def test_other_words_statuses_and_nodes_do():
    lost = {"reason": "NodeLost", "message": "gone"}
    different = [
        cause(),
        cause("HTTP 404"),
        cause("HTTP 500"),
        cause("refused"),
        cause(**lost),
        cause(**lost, node="n2"),
    ]
    assert len(set(different)) == len(different)
    assert cause(**lost) == cause(reason="Evicted", message="drained")
    assert cause("noise", message=f"{EXITED}. refused") == cause("refused")


def test_a_search_finds_the_lines_that_a_search_of_each_line_finds():
    generator = random.Random(3)
    for _ in range(150):
        widths = [generator.choice([0, 1, 3, 3, 6, 30_000]) for _ in range(generator.randrange(1, 12))]
        lines = ["".join(generator.choices("ab ", k=min(width, 6))).rjust(width, "-") for width in widths]
        text = "\n".join(lines) + generator.choice(["", "\n"])
        pattern = generator.choice(["a", "^a", "b$", "^$", r"a\sb", "[^-]b", "x*", "^ab? *$"])
        found = [line for _, line in LogPattern(pattern).steps(text.encode()) if line is not None]
        expected = [line for line in text.splitlines() if re.search(pattern, line)]
        assert len(found) == len(expected), (pattern, [line[-9:] for line in lines])
        assert all(shown.strip("…") in line for shown, line in zip(found, expected, strict=True))


def test_a_queue_is_estimated_as_it_would_run():
    generator = random.Random(5)
    for _ in range(200):
        limit = generator.randint(1, 5)
        ends = [
            NOW + timedelta(seconds=generator.uniform(0, 60)) for _ in range(generator.randint(0, limit + 2))
        ]
        history = {
            "recent_seconds": (60.0,) * 3,
            "average_duration": timedelta(minutes=1),
            "running": len(ends),
        }
        loaded_job = models.work(models.job_spec(concurrency={"limit": limit}), **history)
        queued = [models.run(f"r{place}", key=f"k{place}") for place in range(generator.randint(1, 12))]
        expected = estimates.of_queued(
            loaded_job, queued, {run.key: n for n, run in enumerate(queued)}, ends, NOW
        )

        now = NOW
        in_progress = sorted(ends)
        for run in queued:
            while len(in_progress) >= limit:
                now = in_progress.pop(0)
            in_progress.append(now + timedelta(minutes=1))
            assert expected[run.key] == in_progress[-1]


def test_a_run_that_waits_for_others_has_no_estimate_but_can_be_at_risk():
    history = {"recent_seconds": (60.0,) * 3, "average_duration": timedelta(minutes=1)}
    loaded_job = models.work(waiting_reason=WAITING_FOR_GROUP, **history)
    run = models.run(late_at=NOW + timedelta(seconds=50))
    assert estimates.of_queued(loaded_job, [run], {run.key: 0}, [], NOW) == {run.key: None}
    assert estimates.with_estimate(run, None, estimates.if_started_at(NOW, loaded_job.job), NOW).at_risk


@pytest.mark.parametrize(("elapsed", "total"), [(0, 600), (601, 660), (661, 662), (2100, 3540)])
def test_a_slight_overrun_stays_slight_and_a_hang_shows(elapsed, total):
    now = NOW + timedelta(seconds=elapsed)
    assert estimates.finish_of(NOW, [540, 600, 660], now) == NOW + timedelta(seconds=total)
    assert estimates.finish_of(NOW, [540, 600], now) is None


@pytest.mark.parametrize(
    ("recent", "before", "is_slower"),
    [
        ([95], [60, 61, 59], True),
        ([80], [60, 61, 59], False),
        ([4], [1, 1, 1], False),
        ([95], [60, 61], False),
        ([95], [10, 60, 50, 120], False),
        ([60, 300, 61], [60, 61, 59], False),
    ],
)
def test_only_a_clear_slowdown_counts(recent, before, is_slower):
    assert bool(slowdown(recent, before)) == is_slower


def test_entries_are_matched_by_name_and_their_order_counts():
    first, second = {"name": "a", "value": 1}, {"name": "b"}
    assert list(differences({"env": [first, second]}, {"env": [second, first | {"value": True}]})) == [
        ("env[a].value", 1, True),
        ("the order of env", ["a", "b"], ["b", "a"]),
    ]


def test_a_size_is_written_as_it_is_read():
    generator = random.Random(7)
    for _ in range(200):
        size = generator.randint(1, 5000) * generator.choice([1, 1000, 2**20, 10**9, 2**30])
        assert bytes_in(format_bytes(size)) == size
    assert [format_bytes(2**33), bytes_in("1e999"), bytes_in(None)] == ["8Gi", None, None]
