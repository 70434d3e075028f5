"""Tests when a standby stops waiting for a leader that does not renew its Lease."""

import random

import pytest

from rota.policy.takeover import TakeoverTimer

LEASE = 5


@pytest.mark.parametrize("seed", range(50))
def test_only_time_in_which_the_api_server_answered_counts(seed):
    chance = random.Random(seed)
    silence, now, healthy_seconds = TakeoverTimer(LEASE, 0), 0.0, 0.0
    while not silence.is_long_enough:
        if chance.random() < 0.1:
            now += chance.uniform(1, 15)
            silence.request_failed()
        elif silence.wants_write_test:
            now += chance.uniform(0, 15)
            silence.write_succeeded(now)
        else:
            now, healthy_seconds = now + 0.2, healthy_seconds + 0.2
            silence.nothing_changed(now)
        assert healthy_seconds < 3 * LEASE
    assert healthy_seconds >= LEASE - 0.001


def test_a_slow_answer_counts_for_little():
    silence = TakeoverTimer(LEASE, 0)
    silence.nothing_changed(15)
    assert not (silence.wants_write_test or silence.is_long_enough)


def test_no_takeover_while_only_reads_work():
    silence = TakeoverTimer(LEASE, 0)
    for step in range(1, 1000):
        silence.nothing_changed(step / 5)
    assert silence.wants_write_test
    assert not silence.is_long_enough
