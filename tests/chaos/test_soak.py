"""Tests the soak's verdict on made-up samples, of which an hour has 120."""

import pytest

from chaos.soak import report


def samples(count=120, *, pods=lambda _: 200, rows=lambda _: 600):
    return [{"new pods": pods(number), "runs, rows": rows(number)} for number in range(count)]


@pytest.mark.parametrize("offset", range(0, 20, 5))
def test_a_table_that_is_purged_every_ten_minutes_passes(offset):
    assert report(samples(rows=lambda number: 20 + 3 * ((number + offset) % 20)), terms=1)


def test_growth_while_warming_up_passes():
    assert report(samples(rows=lambda number: 15 * min(number, 40)), terms=1)


@pytest.mark.parametrize(
    ("given", "terms", "unmet"),
    [
        (samples(rows=lambda number: 600 + 3 * number), 1, "Grew: runs, rows"),
        (samples(pods=lambda number: 200 if number < 100 else 0), 1, "The work was steady"),
        (samples(pods=lambda _: 0), 1, "The work was steady"),
        (samples(), 2, "Changes of leader: 1"),
        (samples(59), 1, "The soak lasted"),
    ],
    ids=["a leak", "work that stops", "no work", "a second term", "too short"],
)
def test_each_requirement_can_fail_alone(given, terms, unmet, capsys):
    assert not report(given, terms)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("UNMET"))
    assert unmet in line
