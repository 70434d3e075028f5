"""Decides whether a Job has become clearly slower."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from rota.policy.runs.estimates import MIN_SAMPLES

FACTOR = 1.5
MIN_INCREASE_SECONDS = 5

_SHARE_OF_USUAL_RUNS = 0.9


class Slowdown(NamedTuple):
    usual_seconds: float
    recent_seconds: float


def slowdown(recent: Sequence[float], week_before: Sequence[float]) -> Slowdown | None:
    """Compare the medians. A Job whose durations always vary must also have left their usual range."""
    if not recent or len(week_before) < MIN_SAMPLES:
        return None
    usual = median(week_before)
    now = median(recent)
    top_of_range = sorted(week_before)[int(_SHARE_OF_USUAL_RUNS * len(week_before))]
    is_clear = now >= max(FACTOR * usual, usual + MIN_INCREASE_SECONDS) and now > top_of_range
    return Slowdown(usual, now) if is_clear else None
