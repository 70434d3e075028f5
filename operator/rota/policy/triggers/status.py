"""Collects the outcomes of a trigger's events, and adds them to its status."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from rota.model.text import storable
from rota.resources.values import format_instant

Json = dict[str, Any]

_MAX_COUNT = 2**62


class Outcome(StrEnum):
    STARTED = "Started"
    REPEATED = "Repeated"
    IGNORED = "Ignored"
    REFUSED = "Refused"


@dataclass
class Tally:
    """What has happened to one trigger since its status was last written."""

    counts: Counter[str] = field(default_factory=Counter)
    latest: Json = field(default_factory=dict)

    def add(self, outcome: Outcome, now: datetime, detail: str | None, *, is_event: bool = True) -> None:
        """`detail` is the run's name, or the cause of a refusal."""
        time = format_instant(now.replace(microsecond=0))
        self.counts[outcome.lower()] += 1
        if outcome is Outcome.REFUSED:
            self.latest["lastRefusal"] = {"time": time, "message": storable(detail or "", 1024)}
        if is_event:
            run = {"run": detail} if detail and outcome is not Outcome.REFUSED else {}
            self.latest["lastEvent"] = {"time": time, "outcome": outcome, **run}

    def followed_by(self, later: "Tally") -> "Tally":
        return Tally(self.counts + later.counts, self.latest | later.latest)

    def added_to(self, status: Mapping[str, Any]) -> Json:
        """Return the new version of a status that other processes write too."""
        known = status.get("counts", {})
        counts = {name: min(_MAX_COUNT, known.get(name, 0) + count) for name, count in self.counts.items()}
        newer = {
            name: entry
            for name, entry in self.latest.items()
            if entry["time"] >= status.get(name, {}).get("time", "")
        }
        return {**status, **newer, "counts": known | counts}
