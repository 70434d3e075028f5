"""Tests the steps of a run under random results, holds and stops."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from rota.model.phases import Phase, worst
from rota.model.reasons import Reason
from rota.model.run import Result
from rota.policy.runs.retry import retry_time
from rota.policy.runs.transitions import mark_stopping, next_transition
from rota.policy.track.observation import end
from rota.resources.job import Retry
from tests.support import models
from tests.support.models import NOON

ERROR, EVICTED = Result(Phase.FAILED, Reason.ERROR), Result(Phase.FAILED, Reason.EVICTED)
RESULTS = [
    Result(Phase.SUCCEEDED, Reason.COMPLETED),
    Result(Phase.WARNING, Reason.WARNING_EXIT_CODE),
    ERROR,
    EVICTED,
]


@pytest.mark.parametrize("seed", range(300))
def test_a_run_keeps_its_bounds_and_comes_to_an_end(seed):
    chance = random.Random(seed)
    shards = {"count": chance.randint(1, 5), "parallelism": chance.randint(1, 5)}
    retry = {
        "limit": chance.randrange(3),
        "disruptionLimit": chance.randrange(2),
        "backoff": chance.choice(["0s", "3s"]),
    }
    work, run, attempts, now = (
        models.work(models.job_spec(shards=shards, retry=retry)),
        models.run(),
        {},
        NOON,
    )
    for _ in range(1000):
        now += timedelta(seconds=1)
        live = [attempt for attempt in attempts.values() if not attempt.ended]
        if live and chance.random() < 0.5:
            chosen = chance.choice(live)
            attempts[chosen.name] = end(chosen, chance.choice(RESULTS), now)
        if run.phase.holds_slot and chance.random() < 0.01:
            run = mark_stopping(run, Reason.STOP_REQUESTED)
        may_start = chance.choice([True, None, False])
        step = next_transition(run, list(attempts.values()), work, now, may_start)
        assert not step.new_attempts or (may_start is True and not run.stop_cause)
        assert not attempts.keys() & {attempt.name for attempt in step.new_attempts}
        run, attempts = step.run, attempts | {attempt.name: attempt for attempt in step.new_attempts}
        live = [attempt.shard for attempt in attempts.values() if not attempt.ended]
        assert len(set(live)) == len(live) <= shards["parallelism"]
        assert not live or (run.phase.holds_slot and not step.result)
        if step.result:
            break
        assert run.phase is not Phase.QUEUED or run.reason

    last = {attempt.shard: attempt for attempt in attempts.values()}
    assert max(attempt.number for attempt in last.values()) <= 1 + retry["limit"] + retry["disruptionLimit"]
    if not run.stop_cause:
        assert (len(last), step.result.phase) == (
            shards["count"],
            worst(attempt.phase for attempt in last.values()),
        )
        assert all(
            attempt.number > retry["limit"] for attempt in last.values() if attempt.phase is Phase.FAILED
        )
    assert step.result


@pytest.mark.parametrize(
    ("results", "retry", "wait"),
    [
        ([ERROR], {}, None),
        ([ERROR] * 3, {"limit": 3}, 40),
        ([ERROR] * 4, {"limit": 3}, None),
        ([ERROR] * 900, {"limit": 1000}, 600),
        ([EVICTED], {"limit": 1}, 10),
        ([EVICTED, ERROR], {"limit": 1, "disruption_limit": 1}, 20),
        ([ERROR], {"disruption_limit": 5}, None),
        ([ERROR], {"limit": 1, "except_exit_codes": (1,)}, None),
        ([EVICTED], {"limit": 1, "except_exit_codes": (1,)}, 10),
        ([Result(Phase.FAILED, Reason.POD_REJECTED)], {"limit": 1}, None),
    ],
)
def test_retries(results, retry, wait):
    made = [end(models.attempt(number=n + 1, exit_code=1), result, NOON) for n, result in enumerate(results)]
    assert retry_time(made, Retry(**retry)) == (wait and NOON + timedelta(seconds=wait))


def test_work_that_ended_before_the_stop_reached_it_keeps_its_result():
    run = mark_stopping(replace(models.run(), attempt=1), Reason.STOP_REQUESTED)
    done = end(models.attempt(), RESULTS[0], NOON)
    assert next_transition(run, [done], models.work(), NOON, may_start=None).result.phase is Phase.SUCCEEDED


@pytest.mark.parametrize(
    ("known", "reason"),
    [
        ({}, Reason.POD_LOST),
        ({"exit_code": 137}, Reason.KILLED),
        ({"exit_code": 143}, Reason.STOPPED_BY_SIGNAL),
        ({"stop_cause": Reason.RUN_DELETED}, Reason.KILLED),
    ],
)
def test_a_stopped_run_whose_pod_vanished_is_not_said_to_be_killed(known, reason):
    run = mark_stopping(replace(models.run(), attempt=1), Reason.RUN_DELETED)
    lost = end(models.attempt(start_time=NOON, **known), Result(Phase.FAILED, Reason.POD_LOST), NOON)
    result = next_transition(run, [lost], models.work(), NOON, may_start=None).result
    assert (result.phase, result.reason) == (Phase.STOPPED, reason)


@pytest.mark.parametrize(
    ("runs_with_a_slot", "phase", "pods"), [(1, Phase.STARTING, 2), (2, Phase.QUEUED, 0)]
)
def test_a_run_without_a_live_pod_starts_no_shard_while_its_job_is_over_the_limit(
    runs_with_a_slot, phase, pods
):
    spec = models.job_spec(shards={"count": 3}, concurrency={"limit": 1})
    adopted = models.run(phase=Phase.STARTING, shards=3, attempt=1, start_time=NOON)
    finished_shard = end(models.attempt(), RESULTS[0], NOON)

    step = next_transition(adopted, [finished_shard], models.work(spec, running=runs_with_a_slot), NOON, True)

    assert (step.run.phase, len(step.new_attempts)) == (phase, pods)
