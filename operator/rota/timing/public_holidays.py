"""Looks up public holidays in the `holidays` package.

The package is imported on first use, because that is slow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

from rota.resources.errors import SpecError
from rota.timing.clock import Month
from rota.timing.names import suggestion


@dataclass(frozen=True, slots=True)
class Region:
    country: str
    subdivision: str | None

    def holidays_in(self, month: Month) -> int:
        return _holidays_by_month(self.country, self.subdivision, month.year)[month.number - 1]


def find_region(country: str, subdivision: str | None) -> Region:
    """Finds a country and its subdivision by code or by name, in any letter case."""
    code = _look_up(country, _country_codes())
    if code is None:
        hint = suggestion(country, _country_codes()) or "; use an ISO 3166 code such as PL"
        raise SpecError("exclude.country", f"no public holidays are known for {country!r}{hint}")
    if not subdivision:
        return Region(code, None)
    known = _subdivision_codes(code)
    part = _look_up(subdivision.strip().upper().removeprefix(f"{code}-"), known)
    if part is None:
        listed = f"; it has {', '.join(sorted(set(known.values())))}" if known else "; it has none"
        hint = suggestion(subdivision, known) or listed
        raise SpecError("exclude.subdivision", f"{code} has no subdivision {subdivision!r}{hint}")
    return Region(code, part)


def _look_up(name: str, codes: Mapping[str, str]) -> str | None:
    return codes.get(_normalize(name))


def _normalize(name: str) -> str:
    return "".join(name.upper().lower().split())


@cache
def _country_codes() -> dict[str, str]:
    from holidays.registry import COUNTRIES

    return {_normalize(spelling): spellings[1] for spellings in COUNTRIES.values() for spelling in spellings}


@cache
def _subdivision_codes(country: str) -> dict[str, str]:
    from holidays import country_holidays

    rules = country_holidays(country)
    spellings = {**rules.subdivisions_aliases, **{code: code for code in rules.subdivisions}}
    return {_normalize(spelling): code for spelling, code in spellings.items()}


@lru_cache(maxsize=4096)
def _holidays_by_month(country: str, subdivision: str | None, year: int) -> tuple[int, ...]:
    from holidays import country_holidays

    masks = [0] * 12
    for day in country_holidays(country, subdiv=subdivision, years=year):
        if day.year == year:
            masks[day.month - 1] |= 1 << (day.day - 1)
    return tuple(masks)
