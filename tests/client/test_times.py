"""Tests parsing the times that people type."""

from datetime import UTC, datetime

import pytest

from rota.client import InvalidError
from rota.client.times import read_time
from rota.resources.durations import show_seconds
from rota.timing import find_zone

WARSAW, NOW = find_zone("Europe/Warsaw"), datetime(2027, 3, 29, 1, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "ahead", "first", "last"),
    [
        ("2027-01-04T08:00:00Z", False, "01-04 08:00:00", "01-04 08:00:00"),
        ("2027-01-04 08:00:00-0500", False, "01-04 13:00:00", "01-04 13:00:00"),
        ("2027-01-04 08:00:00 CET", False, "01-04 07:00:00", "01-04 07:00:00"),
        (" 2027-01-04  8:00 UTC ", False, "01-04 08:00:00", "01-04 08:00:59"),
        ("2027-01-04 08:00", False, "01-04 07:00:00", "01-04 07:00:59"),
        ("2027-03-28", False, "03-27 23:00:00", "03-28 21:59:59"),
        ("Yesterday 12:00", False, "03-28 10:00:00", "03-28 10:00:59"),
        ("2:30", False, "03-29 00:30:00", "03-29 00:30:59"),
        ("04:00", False, "03-28 02:00:00", "03-28 02:00:59"),
        ("02:30", True, "03-30 00:30:00", "03-30 00:30:59"),
        ("1h30m", False, "03-28 23:30:00", "03-28 23:30:00"),
        ("2h", True, "03-29 03:00:00", "03-29 03:00:00"),
        ("2h ago", True, "03-28 23:00:00", "03-28 23:00:00"),
    ],
)
def test_what_a_typed_time_covers(text, ahead, first, last):
    span = read_time(text, WARSAW, NOW, ahead=ahead)
    assert (f"{span.first:%m-%d %H:%M:%S}", f"{span.last:%m-%d %H:%M:%S}") == (first, last)


@pytest.mark.parametrize(
    "text",
    ["", "t", "01/02/2027", "2027-02-30", "25:00", "3pm", "2027", "0001-01-01", "9999-12-31", "08:00 EST"],
)
def test_what_is_ambiguous_or_impossible_is_refused(text):
    with pytest.raises(InvalidError, match="is not a time"):
        read_time(text, WARSAW, NOW)


def test_durations_show_their_two_largest_units():
    assert list(map(show_seconds, [0, 1.26, 59.6, 3725, 90061, 86405])) == [
        "0s",
        "1.3s",
        "1m",
        "1h2m",
        "1d1h",
        "1d",
    ]
