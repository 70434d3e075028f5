"""Loads time zones, and divides time into stretches during which a zone's UTC offset is constant.

Zones come from the `tzdata` package and never from the system, so that every replica agrees.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from enum import Enum
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rota.resources.errors import SpecError
from rota.timing.clock import DAY, SECOND
from rota.timing.names import suggestion

# Any two UTC offsets differ by less than this, even across the date line.
MAX_SHIFT = 2 * DAY
_BLOCK = 256 * DAY
# No zone changes its offset twice within this long.
SAMPLE_INTERVAL = 4 * DAY


class _PackagedZone(ZoneInfo):
    def __reduce__(self) -> tuple[object, tuple[str]]:
        # A zone that was read from a file cannot be pickled by default, and neither could a datetime that
        # uses it.
        return find_zone, (self.key,)


def find_zone(name: str, *, field: str = "timeZone") -> ZoneInfo:
    """Returns the IANA zone of that name, in any letter case."""
    names = _zone_names()
    key = names.get(name.strip().lower())
    if key is None:
        cities = {lower.rpartition("/")[2]: known for lower, known in names.items()}
        hint = suggestion(name, cities | names) or "; use a name such as Europe/Warsaw or UTC"
        if any(sign in name for sign in "+-") and any(map(str.isdigit, name)):
            # The nearest name would be Etc/GMT+2, whose sign is the opposite of what people expect.
            hint = "; name a place, such as Europe/Warsaw, instead of an offset"
        raise SpecError(field, f"{name!r} is not an IANA time zone{hint}")
    return _load_zone(key)


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text("ascii").split()}


@cache
def _load_zone(key: str) -> ZoneInfo:
    with files("tzdata").joinpath(f"zoneinfo/{key}").open("rb") as file:
        return _PackagedZone.from_file(file, key=key)


class Occurrence(Enum):
    """Says which occurrence of its wall times a stretch is. They occur twice when the clocks go back."""

    ONLY = "Only"
    FIRST = "First"
    SECOND = "Second"


class Stretch(NamedTuple):
    """The instants from `start` up to, but not including, `end`, which all have the same UTC offset."""

    start: int
    end: int
    offset: int
    occurrence: Occurrence
    # This is how many seconds of wall time the clock jumped over at `start`.
    gap: int


def stretch_at(zone: ZoneInfo, instant: int) -> Stretch:
    for stretch in _block_stretches(zone, instant // _BLOCK):
        if instant < stretch.end:
            break
    return stretch


def stretches_between(zone: ZoneInfo, start: int, end: int) -> Iterator[Stretch]:
    while start < end:
        stretch = stretch_at(zone, start)
        yield stretch
        start = stretch.end


def wall_time(zone: ZoneInfo, instant: int) -> int:
    return instant + stretch_at(zone, instant).offset


def when_clock_reaches(zone: ZoneInfo, wall: int, start: int) -> int:
    """Returns the first instant at or after `start` at which the clock shows `wall` or later."""
    instant = max(start, wall - MAX_SHIFT)
    while True:
        stretch = stretch_at(zone, instant)
        if wall - stretch.offset < stretch.end:
            return max(instant, wall - stretch.offset)
        instant = stretch.end


@lru_cache(maxsize=8192)
def _block_stretches(zone: ZoneInfo, block: int) -> tuple[Stretch, ...]:
    start, end = block * _BLOCK, (block + 1) * _BLOCK
    jumps = dict(_find_jumps(zone, start - MAX_SHIFT, end + MAX_SHIFT))
    repeats = [(at + jump, at, at - jump) for at, jump in jumps.items() if jump < 0]
    edges = {start, end, *jumps, *(edge for repeat in repeats for edge in repeat)}
    return tuple(
        Stretch(low, high, _offset(zone, low), _occurrence_at(low, repeats), max(jumps.get(low, 0), 0))
        for low, high in pairwise(sorted(edge for edge in edges if start <= edge <= end))
    )


def _occurrence_at(instant: int, repeats: list[tuple[int, int, int]]) -> Occurrence:
    for first_start, second_start, end in repeats:
        if first_start <= instant < end:
            return Occurrence.FIRST if instant < second_start else Occurrence.SECOND
    return Occurrence.ONLY


def _find_jumps(zone: ZoneInfo, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yields when the offset changes, and by how much.

    ZoneInfo does not list its transitions, so this samples the offset.
    """
    samples = [(instant, _offset(zone, instant)) for instant in range(start, end + 1, SAMPLE_INTERVAL)]
    for (low, before), (high, after) in pairwise(samples):
        if before != after:
            yield _first_with_offset(zone, after, range(low, high + 1)), after - before


def _first_with_offset(zone: ZoneInfo, offset: int, instants: range) -> int:
    return instants[bisect_left(instants, True, key=lambda instant: _offset(zone, instant) == offset)]


def _offset(zone: ZoneInfo, instant: int) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    assert offset is not None
    return offset // SECOND
