"""Parses and formats durations such as `90s`, `1h30m` and `30d`."""

import re
from datetime import timedelta

DURATION_PATTERN = r"^ *([0-9]+([.][0-9]+)? *(ms|s|m|h|d) *)+$"
DURATION_HINT = "must be a duration such as 90s, 1h30m or 30d (units: ms, s, m, h, d)"
MAX_DURATION_LENGTH = 32
LONGEST = timedelta(days=36500)

_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def parse_duration(text: object) -> timedelta:
    if isinstance(text, timedelta):
        return text
    if (
        not isinstance(text, str)
        or len(text) > MAX_DURATION_LENGTH
        or not re.fullmatch(DURATION_PATTERN, text)
    ):
        raise ValueError(DURATION_HINT)
    parts = re.findall(r"([0-9.]+) *(ms|s|m|h|d)", text)
    milliseconds = sum(float(amount) * _MILLISECONDS[unit] for amount, unit in parts)
    if milliseconds > LONGEST / timedelta(milliseconds=1):
        raise ValueError(f"must be at most {LONGEST.days}d")
    return timedelta(milliseconds=round(milliseconds))


def format_duration(duration: timedelta) -> str:
    remaining = round(duration / timedelta(milliseconds=1))
    text = ""
    for unit, size in _MILLISECONDS.items():
        amount, remaining = divmod(remaining, size)
        text += f"{amount}{unit}" if amount else ""
    return text or "0s"


def show_seconds(seconds: float) -> str:
    """Format a duration in its two largest units, such as 1h30m."""
    if seconds < 10:
        return f"{round(max(seconds, 0), 1):g}s"
    whole = round(seconds)
    unit = 3600 if whole >= 86400 else 60 if whole >= 3600 else 1
    return format_duration(timedelta(seconds=whole - whole % unit))
