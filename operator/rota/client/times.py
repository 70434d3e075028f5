"""Parses the times that people type, and formats times for people to read."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from rota.client.errors import InvalidError
from rota.resources.durations import format_duration, parse_duration, show_seconds
from rota.resources.values import EPOCH, FAR_FUTURE, format_instant, in_zone

_MICROSECOND = timedelta(microseconds=1)
_DAY_OFFSETS = {"today": 0, "yesterday": -1, "tomorrow": 1}
_TIME_PATTERN = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|today|yesterday|tomorrow)?[t ]*"
    r"(?:(?P<clock>\d?\d:\d\d)(?P<seconds>:\d\d(?:\.\d+)?)?"
    r" *(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?|(?P<zone>[a-z]{3,5}))?)?"
)
_FORMAT_HINT = (
    'write it like 2027-01-04T08:00:00Z, "2027-01-04 08:00", 2027-01-04, 08:00, "yesterday 08:00" or 2h'
)


@dataclass(frozen=True)
class Span:
    """The range that a typed time covers. A date means its whole day, and 02:30 its whole minute."""

    first: datetime
    last: datetime


def read_time(text: str, zone: tzinfo | None, now: datetime, *, ahead: bool = False) -> Span:
    """Parses a typed time.

    A time without an offset is read in `zone`, or in the local zone if that is None. A time of day or a
    duration means the past, unless `ahead` is set.
    """
    typed = " ".join(text.lower().split())
    with suppress(ValueError, OverflowError):
        span = _parse_relative(typed, now, ahead) or _parse_absolute(typed, zone, now, ahead)
        if EPOCH <= span.first < FAR_FUTURE:
            return span
    raise InvalidError(f'"{text}" is not a time: {_FORMAT_HINT}')


def date_of(text: str, instant: datetime, zone: tzinfo | None) -> date:
    """Returns the date for which a typed time stands in `zone`. `instant` is what `read_time` made of the text.

    Without a zone, the typed offset decides, or else the local zone. A date that is typed alone stands for itself.
    """
    parts = _TIME_PATTERN.fullmatch(" ".join(text.lower().split()))
    if parts and not parts["clock"]:
        return instant.astimezone().date()
    return instant.astimezone(zone or (_typed_offset(parts) if parts else None)).date()


def _typed_offset(parts: re.Match[str]) -> tzinfo | None:
    if not (offset := parts["offset"]) or parts["zone"]:
        return None
    return UTC if offset in ("z", "utc") else time.fromisoformat(f"00:00{offset}").tzinfo


def _parse_relative(typed: str, now: datetime, ahead: bool) -> Span | None:
    if typed == "now":
        return Span(now, now)
    try:
        distance = parse_duration(typed.removesuffix(" ago"))
    except ValueError:
        return None
    moment = now + distance if ahead and not typed.endswith(" ago") else now - distance
    return Span(moment, moment)


def _parse_absolute(typed: str, zone: tzinfo | None, now: datetime, ahead: bool) -> Span:
    if not (parts := _TIME_PATTERN.fullmatch(typed)) or not (parts["day"] or parts["clock"]):
        raise ValueError(typed)
    zone = _typed_offset(parts) or zone
    word, today = parts["day"] or "today", now.astimezone(zone).date()
    day = today + timedelta(days=_DAY_OFFSETS[word]) if word in _DAY_OFFSETS else date.fromisoformat(word)
    if not parts["clock"]:
        return Span(_to_utc(day, time(), zone), _to_utc(day + timedelta(days=1), time(), zone) - _MICROSECOND)
    clock = time.fromisoformat(parts["clock"].zfill(5) + (parts["seconds"] or ""))
    if not parts["day"] and (_to_utc(day, clock, zone) > now) != ahead:
        day += timedelta(days=1 if ahead else -1)
    first = _to_utc(day, clock, zone)
    if parts["zone"]:
        # Accept a zone abbreviation, because `show_time` prints one. It does not identify a zone by itself,
        # so it must belong to `zone`.
        occurrences = (_to_utc(day, clock.replace(fold=fold), zone) for fold in (0, 1))
        first = min(
            instant for instant in occurrences if f"{instant.astimezone(zone):%Z}".lower() == parts["zone"]
        )
    return Span(first, first if parts["seconds"] else first + timedelta(minutes=1) - _MICROSECOND)


def _to_utc(day: date, clock: time, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, clock, zone).astimezone(UTC)


def read_duration(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise InvalidError(f'"{text}" {error}') from None


def write_instant(moment: datetime | None, field: str) -> str | None:
    if moment is not None and moment.tzinfo is None:
        raise InvalidError(f"{field}: needs a time zone", field=field)
    return format_instant(moment) if moment else None


def write_duration(duration: timedelta | str | None) -> str | None:
    if isinstance(duration, timedelta) and duration < timedelta():
        raise InvalidError("a duration cannot be negative")
    return format_duration(duration) if isinstance(duration, timedelta) else duration


def show_time(moment: datetime, zone: tzinfo | None = None) -> str:
    return f"{in_zone(moment, zone):%Y-%m-%d %H:%M:%S %Z}"


def show_distance(moment: datetime, now: datetime) -> str:
    seconds = round((moment - now).total_seconds())
    return f"in {show_seconds(seconds)}" if seconds > 0 else f"{show_seconds(-seconds)} ago"
