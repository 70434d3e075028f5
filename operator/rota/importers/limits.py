"""Clamps Kubernetes' numbers to Rota's narrower ranges, and warns when that changes a value."""

from datetime import timedelta

from rota.importers.conversion import Warn
from rota.resources.durations import LONGEST, format_duration

# The same limit applies to retries, shards and kept runs.
MAX_COUNT = 1000


def count(number: int, field: str, warn: Warn) -> int:
    if number > MAX_COUNT:
        warn(f"{field} is lowered to {MAX_COUNT}, the most that Rota takes")
    return min(number, MAX_COUNT)


def duration(seconds: int | None, field: str, warn: Warn) -> str | None:
    if seconds is None:
        return None
    fitted = min(max(seconds, 1), int(LONGEST.total_seconds()))
    text = format_duration(timedelta(seconds=fitted))
    if fitted != seconds:
        warn(f"{field} becomes {text}, the nearest that Rota takes")
    return text
